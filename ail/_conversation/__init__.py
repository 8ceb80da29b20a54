"""Conversations, the runtime state that they belong to, and people."""
