"""Three questions at once, of the server that OPENAI_BASE_URL and OPENAI_API_KEY describe."""

import asyncio
import os

import ail


async def main() -> None:
    agent = ail.agents.OpenAIAgent(os.environ.get("MODEL", "gpt-6-luna"))
    async with ail.AsyncRuntime(agent) as ai, ai.timeout("2m"):
        async with ai.parallel() as p:
            answers = [
                p.ask("What is the capital of {country}?", country=country)
                for country in ("France", "Japan", "Peru")
            ]
        print("\n".join(answers))


asyncio.run(main())
