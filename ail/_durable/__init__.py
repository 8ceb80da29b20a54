"""Runs and jobs that survive their process."""
