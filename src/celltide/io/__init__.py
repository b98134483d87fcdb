"""Reading traffic from files, frames and databases, and writing results."""
