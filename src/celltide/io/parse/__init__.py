"""What a table's header, columns, times and numbers mean."""
