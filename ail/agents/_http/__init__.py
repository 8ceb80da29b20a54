"""An HTTP endpoint, and the clients that can reach it."""
