"""What surrounds every call: traces, journals, hooks, budgets and rate limits."""
