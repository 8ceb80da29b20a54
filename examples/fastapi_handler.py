"""One runtime for every request. Run it with: uvicorn examples.fastapi_handler:app"""

import os
from typing import Annotated

from fastapi import Body, FastAPI, HTTPException

import ail

ai = ail.AsyncRuntime(ail.agents.OpenAIAgent(os.environ.get("MODEL", "gpt-6-luna")))
app = FastAPI()


@app.post("/route")
async def route(message: Annotated[str, Body(embed=True, max_length=10_000)]) -> dict[str, str]:
    try:
        async with ai.timeout("30s"):
            teams = ["sales", "refunds", "jobs"]
            return {"team": await ai.pick("Which team should read this? {m}", teams, m=message)}
    except ail.AIError as error:
        raise HTTPException(502, "The model gave no answer.") from error
