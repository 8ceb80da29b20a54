"""Spans, and their outputs."""
