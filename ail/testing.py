"""Test doubles for code that uses the SDK."""

from ail._testing.cassette import Cassette
from ail._testing.scripted import Call, ScriptedAgent, ScriptedUI

__all__ = ["Call", "Cassette", "ScriptedAgent", "ScriptedUI"]
