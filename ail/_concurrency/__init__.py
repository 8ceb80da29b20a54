"""Where code runs and how it waits, on an event loop or on the caller's thread."""
