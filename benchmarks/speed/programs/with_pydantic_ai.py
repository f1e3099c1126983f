"""Pydantic AI: one agent, and plain Python around it. It records nothing."""

import asyncio
import sys

from pydantic_ai import Agent

agent = Agent("openai-chat:gpt-4o-mini")


async def main(workload: str, count: int) -> str:
    if workload == "one":
        return (await agent.run("Say hello.")).output
    if workload == "fan":
        results = await asyncio.gather(*(agent.run(f"Describe item {item}.") for item in range(count)))
        return " ".join(result.output for result in results)
    text = "start"
    for _ in range(count):
        text = (await agent.run(f"Go on from {text}.")).output
    return text


print(asyncio.run(main(sys.argv[1], int(sys.argv[2]))))
