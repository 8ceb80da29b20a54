"""Conversations and memories in SQLite or PostgreSQL. It needs the extra `store`."""
