"""Test doubles for code that uses the SDK."""

from ail.testing._cassette import Cassette
from ail.testing._scripted import Call, ScriptedAgent, ScriptedUI

__all__ = ["Call", "Cassette", "ScriptedAgent", "ScriptedUI"]
