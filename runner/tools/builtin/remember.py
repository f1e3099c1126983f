"""`remember`: keep a lesson for later runs."""

from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

from runner.blocking import run_in_thread
from runner.json_data import Json
from runner.language.builtins import Remember
from runner.tools.builtin.lessons import delete_isolated_lessons, open_collection
from runner.tools.protocol import Scope, ToolContext
from runner.tools.templating import rejection_error


async def open_call(spec: Remember, context: ToolContext, scope: Scope) -> Callable[[Scope], Awaitable[Json]]:
    collection = await open_collection(spec, context, scope)

    async def call(scope: Scope) -> Json:
        topic = scope["args"].get("topic", "")
        lesson = scope["args"]["lesson"]
        if not lesson.strip():
            raise rejection_error("the lesson is blank; say what to do differently next time")
        await run_in_thread(lambda: collection.add(topic, lesson))
        return "The lesson is kept."

    return call


def delete_run_data(home: Path, runs: Sequence[str]) -> None:
    delete_isolated_lessons(home, runs)
