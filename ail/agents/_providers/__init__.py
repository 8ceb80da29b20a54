"""The hosted APIs: their agents, wire formats and differences."""
