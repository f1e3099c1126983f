"""The lower bound: the requests, and nothing else."""

import asyncio
import os
import sys

import aiohttp

URL = f"{os.environ['OPENAI_BASE_URL']}/chat/completions"
HEADERS = {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"}


async def main(workload: str, count: int) -> str:
    async with aiohttp.ClientSession(headers=HEADERS, connector=aiohttp.TCPConnector(limit=0)) as session:

        async def ask(prompt: str) -> str:
            body = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": prompt}]}
            async with session.post(URL, json=body) as response:
                return (await response.json())["choices"][0]["message"]["content"]

        if workload == "one":
            return await ask("Say hello.")
        if workload == "fan":
            return " ".join(await asyncio.gather(*(ask(f"Describe item {item}.") for item in range(count))))
        text = "start"
        for _ in range(count):
            text = await ask(f"Go on from {text}.")
        return text


print(asyncio.run(main(sys.argv[1], int(sys.argv[2]))))
