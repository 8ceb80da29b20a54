"""`Runtime(cache=...)`: replies that are paid for once."""
