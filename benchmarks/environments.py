"""A virtual environment for each library that is measured, since their requirements clash."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ENVIRONMENTS = ROOT / ".cache" / "peers"
PACKAGES = {
    "ail": [str(ROOT)],
    "dspy": ["dspy"],
    "instructor": ["instructor"],
    "agno": ["agno", "openai"],
    "langchain": ["langchain", "langchain-openai"],
    "openai_agents": ["openai-agents"],
    "pydantic_ai": ["pydantic-ai-slim[openai]"],
}
QUIET = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "PYDANTIC_AI_NO_BANNER": "1",
    "AGNO_TELEMETRY": "false",
    "DO_NOT_TRACK": "1",
}


def install(folder: Path, row: str, *beside: str) -> Path:
    python = folder / row / "bin" / "python"
    if not python.exists():
        subprocess.run(["uv", "venv", "-q", "-p", sys.executable, folder / row], check=True)
    command = ["uv", "pip", "install", "-q", "--compile-bytecode", "--reinstall-package", "ail-sdk"]
    packages = [package for name in (row, *beside) for package in PACKAGES[name]]
    subprocess.run([*command, "-p", python, *packages], check=True)
    return python
