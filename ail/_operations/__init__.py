"""One file an operation: its prompt frame, its reply schema and how its reply is read."""
