"""The store: one log of decisions and events, in SQLite or PostgreSQL."""
