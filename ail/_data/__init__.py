"""Plain values: errors, messages, transcripts and results, and their stored forms."""
