"""What model calls may spend, and how fast."""
