"""The synchronous face of `ail`: a loop thread and typed forwarding, with no logic of its own."""

import ail  # noqa: F401 (its __init__ imports this package's modules, and must run first)
from ail_sync._runtime import Conversation, Runtime

__all__ = ["Conversation", "Runtime"]
