"""The log on disk: an SQLite file, and the JSON inside it."""
