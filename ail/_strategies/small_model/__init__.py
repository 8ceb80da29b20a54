"""Help for a model too small to follow the plain prompts, from an agent that scores any text."""
