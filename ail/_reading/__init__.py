"""Readers of model replies. Each returns the one meaning of a reply, or raises UnreadableError."""
