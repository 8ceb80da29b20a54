"""Seeing every call: as data, on the terminal, as a page, and in OpenTelemetry."""
