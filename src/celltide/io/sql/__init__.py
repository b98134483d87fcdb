"""SQL databases, through Arrow (ADBC): SQLite and PostgreSQL."""
