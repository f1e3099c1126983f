"""`recall`: return the latest lessons that runs have kept."""

from collections.abc import Awaitable, Callable

from runner.blocking import run_in_thread
from runner.json_data import Json
from runner.language.builtins import Recall
from runner.tools.builtin.lessons import open_collection
from runner.tools.protocol import Scope, ToolContext


async def open_call(spec: Recall, context: ToolContext, scope: Scope) -> Callable[[Scope], Awaitable[Json]]:
    collection = await open_collection(spec, context, scope)

    async def call(scope: Scope) -> Json:
        topic = scope["args"].get("topic", "")
        return await run_in_thread(lambda: collection.latest(topic, spec.with_.last))

    return call
