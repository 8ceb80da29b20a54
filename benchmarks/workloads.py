"""What every library is asked to do in speed.py, and what must come back."""

MODEL, KEY = "gpt-5.2", "unused"
ASK, ANSWER = "Say hello.", "Hello from the stand-in."
EXTRACT = "Describe this query: find two papers about retrieval."
FIELDS = {"intent": "search", "keywords": ["papers", "retrieval"], "multi_step": False}
TOOL, TOOL_ANSWER = "Use add to compute 2 + 3.", "The sum is 5"
STREAM, PIECES = "Write a LONG_STORY.", [f"w{n}." for n in range(200)]

CHECKS = {
    "ask": ANSWER.__eq__,
    "ask_sync": ANSWER.__eq__,
    "extract": lambda result: dict(result) == FIELDS,
    "tool": TOOL_ANSWER.__eq__,
    "stream": lambda pieces: len(pieces) > 1 and "".join(pieces) == "".join(PIECES),
    "in_process": ANSWER.__eq__,
    "in_process_sync": ANSWER.__eq__,
}


async def add(a: int, b: int) -> int:
    """Add two integers."""
    return a + b


def query_model() -> type:
    from pydantic import create_model

    return create_model(
        "Query", intent=(str, ...), keywords=(list[str], ...), multi_step=(bool, ...)
    )
