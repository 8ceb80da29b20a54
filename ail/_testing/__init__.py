"""The parts of `ail.testing`."""
