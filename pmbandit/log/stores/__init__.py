"""What keeps a log: memory, an SQLite file or a PostgreSQL server."""
