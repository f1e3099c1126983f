"""`remember`: keeps a lesson for later runs."""

from collections.abc import Awaitable, Callable

from runner.blocking import run_in_thread
from runner.json_data import Json
from runner.language.builtins import Remember
from runner.tools.builtin.lessons import open_collection
from runner.tools.protocol import Scope, ToolContext
from runner.tools.templating import rejection


async def open_call(spec: Remember, host: ToolContext, scope: Scope) -> Callable[[Scope], Awaitable[Json]]:
    collection = await open_collection(spec, host, scope)

    async def call(scope: Scope) -> Json:
        args = scope["args"]
        if not args["lesson"].strip():
            raise rejection("the lesson is blank; say what to do differently next time")
        await run_in_thread(lambda: collection.add(args.get("topic", ""), args["lesson"]))
        return "The lesson is kept."

    return call
