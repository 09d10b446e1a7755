"""The journal: every event, committed before anyone hears of it, on SQLite or PostgreSQL."""
