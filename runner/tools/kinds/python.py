"""A Python function as a tool. It is trusted code, run in this process."""

import asyncio
import inspect
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

from pydantic import PydanticUndefinedAnnotation, PydanticUserError, ValidationError

from runner.blocking import run_in_thread
from runner.errors import InvalidError
from runner.json_data import Json
from runner.language.risk import has_side_effects
from runner.language.tools import PythonTool
from runner.tools.kinds.python_errors import described, failure
from runner.tools.kinds.python_results import as_json
from runner.tools.kinds.python_signature import Signature
from runner.tools.protocol import Action, Scope, ToolContext, ToolError
from runner.tools.python_loader import load_function

_MEND = "return data, such as a dict, a dataclass or text"


async def open_tools(name: str, spec: PythonTool, host: ToolContext, scope: Scope) -> list[Action]:
    try:
        function = load_function(spec.python, host.folder)
    except (Exception, SystemExit) as error:
        raise InvalidError(f"{spec.at('python')}: cannot load `{spec.python}`: {described(error)}") from None
    try:
        signature = Signature(function, declared=spec.params is not None)
        params = None if spec.params else signature.schema()
    except Exception as error:
        raise InvalidError(f"{spec.at('python')}: cannot use `{spec.python}`: {_unusable(error)}") from None
    tool = _Function(name, function, signature, any(map(has_side_effects, spec.risks_of(name))), host.notify)
    return [Action(name, tool.call, signature.description, params, signature.result_schema())]


def _unusable(error: Exception) -> str:
    if isinstance(error, PydanticUndefinedAnnotation):
        return f"its annotations need `{error.name}`, which is not defined; define or import it where it is named"
    code = error.code if isinstance(error, PydanticUserError) else None
    if code == "typed-dict-version":
        return "before Python 3.12, `typing.TypedDict` cannot be read; use `from typing_extensions import TypedDict`"
    if code in ("schema-for-unknown-type", "invalid-for-json-schema"):
        return "its annotations are not all JSON types; give the tool `params`"
    return f"its signature cannot be read ({described(error).splitlines()[0]}); annotate it with plainer types"


@dataclass(frozen=True)
class _Function:
    name: str
    function: Callable[..., Any]
    signature: Signature
    writes: bool
    notify: Callable[[str], None]

    async def call(self, scope: Scope) -> Json:
        positional, named = self._arguments(scope["args"])
        unreadable: list[type] = []

        def called() -> Any:
            try:
                result = self.function(*positional, **named)
                result = list(result) if inspect.isgenerator(result) else result
            except BaseException as error:
                raise failure(error) from None
            result = _collected(result) if isinstance(result, AsyncIterator) else result
            return result if inspect.isawaitable(result) else _read(result, unreadable)

        result = await run_in_thread(called)
        if inspect.isawaitable(result):
            awaited = _awaited(result, unreadable)
            result = await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(awaited, _tool_loop()))
        if unreadable:
            what = f"returned a value of type `{unreadable[0].__name__}`, which is no JSON"
            if not self.writes:
                raise ToolError(f"it {what}; {_MEND}", transient=False)
            self.notify(f"the tool `{self.name}` did run, but {what}, so null stands for it; {_MEND}")
        return result

    def _arguments(self, args: Json) -> tuple[list[Any], dict[str, Any]]:
        try:
            return self.signature.arguments(args)
        except ValidationError as error:
            faults = "; ".join(f"`{'.'.join(map(str, fault['loc']))}`: {fault['msg']}" for fault in error.errors())
        except Exception as error:  # of the user's own validator
            faults = described(error)
        raise ToolError(f"the arguments do not fit: {faults}", started=False, transient=False)


async def _collected(items: AsyncIterator[Any]) -> list[Any]:
    return [item async for item in items]


async def _awaited(pending: Awaitable[Any], unreadable: list[type]) -> Json:
    try:
        result = await pending
    except BaseException as error:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise failure(error) from None
    return _read(result, unreadable)


def _read(result: Any, unreadable: list[type]) -> Json:
    """The function has returned, so a failure here, as of a closed cursor, does not say that nothing happened."""
    try:
        return as_json(result, unreadable.append)
    except BaseException as error:
        raise ToolError(f"it ran, but its result cannot be read: {described(error)}", in_doubt=True) from None


@cache
def _tool_loop() -> asyncio.AbstractEventLoop:
    """Async tools share a loop of their own, so that one that blocks cannot hold up a time-out or Ctrl-C."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop
