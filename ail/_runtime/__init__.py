"""Assembles the layers into `AsyncRuntime`."""
