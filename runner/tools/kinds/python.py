"""`python` tools: a function, called in this process as trusted code, with its result converted to JSON."""

import asyncio
import dataclasses
import inspect
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping, Set, Sized, ValuesView
from functools import cache
from types import SimpleNamespace
from typing import Any

from pydantic import BaseModel, PydanticUndefinedAnnotation, PydanticUserError, ValidationError
from pydantic_core import PydanticSerializationError, to_jsonable_python

from runner.blocking import TOOL_ABANDONED, run_in_thread
from runner.errors import InvalidError
from runner.json_data import Json, check_integer, replace_surrogates, to_text
from runner.language.risk import has_side_effects
from runner.language.tools import PythonTool
from runner.tools.kinds.python_errors import describe_exception, to_tool_error
from runner.tools.kinds.python_signature import ToolSignature
from runner.tools.kinds.result_size import MAX_RESULT_DEPTH, ResultRefused, check_size, measure_result
from runner.tools.output_limits import sanitize_json
from runner.tools.protocol import Action, Scope, ToolContext, ToolError
from runner.tools.python_loader import load_function
from runner.tools.templating import rejection_error

_RETURN_DATA_HINT = "return data, such as a dict, a dataclass or text"


async def open_tools(name: str, spec: PythonTool, context: ToolContext, scope: Scope) -> list[Action]:
    try:
        function = load_function(spec.python, context.folder)
    except (Exception, SystemExit) as error:
        raise InvalidError(
            f"{spec.locate('python')}: cannot load `{spec.python}`: {describe_exception(error)}"
        ) from error
    try:
        signature = ToolSignature(function, has_declared_params=spec.params is not None)
        params = None if spec.params else signature.params_schema()
    except Exception as error:
        problem = _explain_signature_error(error)
        raise InvalidError(f"{spec.locate('python')}: cannot use `{spec.python}`: {problem}") from error
    is_write = any(has_side_effects(risk) for risk in spec.get_risks(name))
    tool = _FunctionTool(name, function, signature, is_write, context.notify)
    return [Action(name, tool.call, signature.description, params, signature.result_schema())]


def _explain_signature_error(error: Exception) -> str:
    if isinstance(error, PydanticUndefinedAnnotation):
        return f"its annotations need `{error.name}`, which is not defined; define or import it where it is used"
    code = error.code if isinstance(error, PydanticUserError) else None
    if code == "typed-dict-version":
        return "before Python 3.12, `typing.TypedDict` cannot be read; use `from typing_extensions import TypedDict`"
    if code in ("schema-for-unknown-type", "invalid-for-json-schema"):
        return "its annotations are not all JSON types; give the tool `params`"
    first_line = describe_exception(error).splitlines()[0]
    return f"its signature cannot be read ({first_line}); annotate it with simpler types"


@dataclasses.dataclass(frozen=True)
class _FunctionTool:
    name: str
    function: Callable[..., Any]
    signature: ToolSignature
    is_write: bool
    notify: Callable[[str], None]

    async def call(self, scope: Scope) -> Json:
        args, kwargs = self._convert_arguments(scope["args"])
        converter = _ResultConverter()
        try:
            result = await run_in_thread(lambda: self._call_blocking(args, kwargs, converter))
            if inspect.isawaitable(result):
                future = asyncio.run_coroutine_threadsafe(_await_result(result, converter), _get_tool_loop())
                result = await asyncio.wrap_future(future)
        except asyncio.CancelledError:
            TOOL_ABANDONED.set()
            raise
        except ResultRefused as error:
            if not self.is_write:
                raise ToolError(f"its result {error}", transient=False) from error
            self.notify(f"the tool `{self.name}` did run, but null replaces its result, which {error}")
            return None

        if converter.unsupported_types:
            problem = f"returned a value of type `{converter.unsupported_types[0].__name__}`, which is not JSON"
            if not self.is_write:
                raise ToolError(f"it {problem}; {_RETURN_DATA_HINT}", transient=False)
            # The write has already happened, so the call must not fail.
            self.notify(f"the tool `{self.name}` did run, but {problem}, so null replaces it; {_RETURN_DATA_HINT}")
        return result

    def _convert_arguments(self, arguments: Json) -> tuple[list[Any], dict[str, Any]]:
        try:
            return self.signature.bind(arguments)
        except ValidationError as error:
            raise rejection_error(f"the arguments do not fit: {_describe_validation_error(error)}") from error
        except Exception as error:  # Raised by the user's own validator.
            raise rejection_error(f"the arguments do not fit: {describe_exception(error)}") from error

    def _call_blocking(self, args: list[Any], kwargs: dict[str, Any], converter: "_ResultConverter") -> Any:
        """Call the function. Return its result as JSON, or an awaitable if the function is async."""
        try:
            result = self.function(*args, **kwargs)
            if inspect.isgenerator(result):
                result = _collect_generated_items(result)
        except ResultRefused as error:
            raise _cut_off_error(error) from error
        except BaseException as error:
            raise to_tool_error(error) from error
        if isinstance(result, AsyncIterator):
            return _collect_items(result)
        if inspect.isawaitable(result):
            return result
        return converter.convert(result)


def _describe_validation_error(error: ValidationError) -> str:
    problems = []
    for detail in error.errors():
        path = ".".join(map(str, detail["loc"]))
        problems.append(f"`{path}`: {detail['msg']}")
    return "; ".join(problems)


def _collect_generated_items(items: Iterator[Any]) -> list[Any]:
    collected = []
    size = 0
    for item in items:
        size += measure_result(item)
        check_size(size)
        collected.append(item)
    return collected


async def _collect_items(items: AsyncIterator[Any]) -> list[Any]:
    collected = []
    size = 0
    async for item in items:
        size += measure_result(item)
        check_size(size)
        collected.append(item)
    return collected


def _cut_off_error(error: ResultRefused) -> ToolError:
    """Return the error for an iterator that was not read to its end, and so may have done only part of its work."""
    return ToolError(f"it was stopped, because its result {error}", in_doubt=True, transient=False)


async def _await_result(awaitable: Awaitable[Any], converter: "_ResultConverter") -> Json:
    try:
        result = await awaitable
    except ResultRefused as error:
        raise _cut_off_error(error) from error
    except BaseException as error:
        task = asyncio.current_task()
        if task and task.cancelling():  # Otherwise even a `CancelledError` is the tool's own failure.
            raise
        raise to_tool_error(error) from error
    return converter.convert(result)


@cache
def _get_tool_loop() -> asyncio.AbstractEventLoop:
    """Return the separate event loop that async tools share, so one that blocks cannot delay a timeout or Ctrl-C."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


class _ResultConverter:
    """Converts the result of one call to JSON."""

    def __init__(self) -> None:
        self.unsupported_types: list[type] = []
        """The types of the parts that became null, because they are not data and have no `__str__` of their own."""
        self._size = 0
        """Counts what `measure_result` cannot see in advance, such as the items of an iterator."""
        self._has_read_iterator = False

    def convert(self, result: Any) -> Json:
        try:
            measure_result(result)
            return self._convert(result, depth=0)
        except ResultRefused as error:
            if self._has_read_iterator:
                raise _cut_off_error(error) from error
            raise
        except BaseException as error:
            # The function has returned, so a failure here, such as a closed cursor, does not mean nothing happened.
            message = f"it ran, but its result cannot be read: {describe_exception(error)}"
            raise ToolError(message, in_doubt=True) from error

    def _convert(self, value: Any, depth: int) -> Json:
        self._size += len(value) if type(value) is str else 1
        check_size(self._size)
        if depth > MAX_RESULT_DEPTH:
            return "…"
        if type(value) is str:
            return replace_surrogates(value)
        if type(value) is int:
            return check_integer(value)
        if isinstance(value, Iterator):
            self._has_read_iterator = True
        if isinstance(value, Mapping):
            return {
                to_text(self._convert(key, depth + 1)): self._convert(item, depth + 1) for key, item in value.items()
            }
        if isinstance(value, list | tuple | range | Set | ValuesView | Iterator):
            return [self._convert(item, depth + 1) for item in value]
        try:
            return sanitize_json(to_jsonable_python(value, fallback=lambda part: self._convert_object(part, depth)))
        except (UnicodeError, PydanticSerializationError):  # For example, it contains bytes that are not text.
            return self._convert_object(value, depth)

    def _convert_object(self, value: Any, depth: int) -> Json:
        """Convert an object that pydantic cannot serialize."""
        content = _extract_content(value)
        if content is NotImplemented:
            self.unsupported_types.append(type(value))
            return None
        return self._convert(content, depth + 1)


def _extract_content(value: Any) -> Any:
    """Return the object's content in simpler types, or `NotImplemented`."""
    cls: Any = type(value)
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="backslashreplace")
    if isinstance(value, BaseModel):
        return value.model_dump()
    if dataclasses.is_dataclass(cls):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(cls)}
    if isinstance(value, SimpleNamespace):
        return vars(value)
    if hasattr(cls, "tolist"):  # Such as a NumPy array.
        return value.tolist()
    if hasattr(cls, "_asdict"):  # Such as an SQLAlchemy row.
        return value._asdict()
    if all(hasattr(cls, name) for name in ("keys", "__getitem__", "__iter__")):  # Such as `sqlite3.Row`.
        return dict(value)
    if cls.__str__ is not object.__str__:
        return str(value)
    if isinstance(value, Sized) and isinstance(value, Iterable):
        return list(value)
    return NotImplemented
