"""Prompts out and values in. A reader gives a reply's one meaning, or why it has none."""
