"""A Python function as a tool. It is trusted code, run in this process."""

import asyncio
import inspect
import threading
import traceback
import typing
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Set, ValuesView
from functools import cache
from typing import Annotated, Any

import docstring_parser
from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, TypeAdapter, ValidationError, create_model
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import PydanticSerializationError, to_jsonable_python

from runner.data import MAX_NESTING, Json, from_json, to_json, to_text, well_formed
from runner.errors import InvalidError
from runner.language.tools import PythonTool
from runner.threads import in_thread
from runner.tools.importing import imported
from runner.tools.outside import plain
from runner.tools.protocol import Action, Host, Scope, ToolError


async def open_tools(name: str, spec: PythonTool, host: Host, scope: Scope) -> list[Action]:
    try:
        function = imported(spec.python, host.folder)
        tool = _Function(function, declared=spec.params is not None)
        params = None if spec.params else tool.schema()
    except PydanticUserError:
        message = "its annotations are not all JSON types; give the tool `params`"
        raise InvalidError(f"{spec.at('python')}: cannot use `{spec.python}`: {message}") from None
    except (Exception, SystemExit) as error:
        raise InvalidError(f"{spec.at('python')}: cannot load `{spec.python}`: {_described(error)}") from None
    return [Action(name, tool.call, tool.description, params, tool.result_schema())]


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class _Function:
    def __init__(self, function: Callable[..., Any], *, declared: bool) -> None:
        self.function = function
        doc = docstring_parser.parse(inspect.getdoc(function) or "")
        self.description = "\n\n".join(part for part in (doc.short_description, doc.long_description) if part)
        self.signature = _signature(function)
        named = [p for p in self.signature.parameters.values() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        self.open = any(p.kind is p.VAR_KEYWORD for p in self.signature.parameters.values())
        self.names = {f"field_{index}": parameter.name for index, parameter in enumerate(named)}
        notes = {param.arg_name: param.description for param in doc.params}
        fields: dict[str, Any] = {
            field: _field(p, notes.get(p.name)) for field, p in zip(self.names, named, strict=True)
        }
        config = ConfigDict(extra="allow" if self.open else "forbid", arbitrary_types_allowed=declared)
        self.arguments: type[BaseModel] = create_model("Arguments", __config__=config, **fields)

    def schema(self) -> dict[str, Json]:
        schema = self.arguments.model_json_schema(schema_generator=_Untitled)
        del schema["title"]
        return {"required": [], **_inlined(schema)}

    def result_schema(self) -> dict[str, Json] | None:
        try:
            return _inlined(TypeAdapter(self.signature.return_annotation).json_schema(mode="serialization"))
        except Exception:  # it only makes mock runs more lifelike
            return None

    async def call(self, scope: Scope) -> Json:
        try:
            parsed = self.arguments.model_validate(from_json(to_json(scope["args"])))  # a copy: it may change them
        except ValidationError as error:
            faults = "; ".join(f"`{'.'.join(map(str, fault['loc']))}`: {fault['msg']}" for fault in error.errors())
            raise ToolError(f"the arguments do not fit: {faults}", started=False, transient=False) from None
        named = {name: getattr(parsed, field) for field, name in self.names.items()} | (parsed.model_extra or {})
        positional = [named.pop(p.name) for p in self.signature.parameters.values() if p.kind is p.POSITIONAL_ONLY]

        def called() -> Any:
            try:
                result = self.function(*positional, **named)
                result = _collected(result) if isinstance(result, AsyncIterator) else result
                return result if inspect.isawaitable(result) else _as_json(result)
            except BaseException as error:
                raise _failure(error) from None

        result = await in_thread(called)
        if inspect.isawaitable(result):
            return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(_awaited(result), _tool_loop()))
        return result


async def _collected(items: AsyncIterator[Any]) -> list[Any]:
    return [item async for item in items]


async def _awaited(result: typing.Awaitable[Any]) -> Json:
    try:
        return _as_json(await result)
    except BaseException as error:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise _failure(error) from None


@cache
def _tool_loop() -> asyncio.AbstractEventLoop:
    """Async tools share a loop of their own, so that one that blocks cannot hold up a time-out or Ctrl-C."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


def _signature(function: Callable[..., Any]) -> inspect.Signature:
    """With annotations evaluated. One that only type checkers can resolve counts as any."""
    names = getattr(inspect.unwrap(getattr(function, "func", function)), "__globals__", {})

    def resolved(annotation: Any) -> Any:
        try:
            return eval(annotation, names) if isinstance(annotation, str) else annotation
        except (NameError, AttributeError):
            return Any

    signature = inspect.signature(function)
    parameters = [p.replace(annotation=resolved(p.annotation)) for p in signature.parameters.values()]
    return signature.replace(parameters=parameters, return_annotation=resolved(signature.return_annotation))


def _field(parameter: inspect.Parameter, note: str | None) -> Any:
    kind: Any = Any if parameter.annotation is parameter.empty else parameter.annotation
    own = Field(alias=parameter.name, description=note) if note else Field(alias=parameter.name)
    if isinstance(parameter.default, FieldInfo):
        return Annotated[kind, own, parameter.default]
    default = ... if parameter.default is parameter.empty else parameter.default
    return Annotated[kind | None if default is None else kind, own], default


def _inlined(schema: dict[str, Json]) -> dict[str, Json]:
    """Without `$ref`, which some providers refuse. Inside itself, a type counts as any."""
    named = schema.pop("$defs", {})

    def resolved(part: Json, inside: frozenset[str]) -> Json:
        if isinstance(part, list):
            return [resolved(item, inside) for item in part]
        if not isinstance(part, dict):
            return part
        if isinstance(part.get("$ref"), str):
            name, rest = part["$ref"].rpartition("/")[2], {k: v for k, v in part.items() if k != "$ref"}
            return rest if name in inside else resolved(named[name] | rest, inside | {name})
        return {key: resolved(item, inside) for key, item in part.items()}

    return dict(resolved(schema, frozenset()))


def _as_json(value: Any, depth: int = 0) -> Json:
    """The call did happen, so an odd part is shown as text and is no failure. A generator's own error is one."""
    if depth > MAX_NESTING // 2:
        return "…"
    if isinstance(value, Mapping):
        return {to_text(_as_json(key, depth + 1)): _as_json(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple | range | Set | ValuesView | Iterator):
        return [_as_json(item, depth + 1) for item in value]
    try:
        return plain(
            to_jsonable_python(value, fallback=lambda odd: odd.tolist() if hasattr(odd, "tolist") else str(odd))
        )
    except (PydanticSerializationError, ValueError):
        return well_formed(value if isinstance(value, str) else repr(value))


def _failure(error: BaseException) -> ToolError:
    timed_out = any("Timeout" in kind.__name__ for kind in type(error).__mro__)
    return ToolError(_described(error), in_doubt=timed_out)


def _described(error: BaseException) -> str:
    """With the last line of the user's own code that it passed."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [f for f in frames if not any(part in f.filename for part in ("runner/tools", "/lib/python", "<frozen"))]
    where = f" ({own[-1].filename.rpartition('/')[2]}:{own[-1].lineno})" if own else ""
    return f"{type(error).__name__}: {error}".removesuffix(": ") + where
