"""Tools, as a file writes them."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, get_args

from pydantic import BeforeValidator, Field, PrivateAttr, WithJsonSchema

from runner.json_data import Json, digest
from runner.language.diagnostics import Diagnostic
from runner.language.fields import Arguments, Data, Expression, Fields, Label, Names, OtherFile, Seconds, Text
from runner.language.jinja_ast import Chain, fields_read
from runner.language.python_source import code_of, modules_beside
from runner.language.risk import Approval, Risk, has_side_effects
from runner.language.settings import Positive, Retry
from runner.language.signatures import Signature, signature_of
from runner.language.spec import ParseContext, Spec
from runner.language.templates import Template
from runner.language.validation import Schema

_HANDLING = (
    "description",
    "approval",
    "only_if",
    "ask_if",
    "timeout",
    "retry",
    "fallback",
    "max_repeats",
    "max_output",
)


class Tool(Spec):
    """What every kind of tool takes. On its own it stands in for a tool that could not be read."""

    kind: ClassVar[str] = ""
    writes_internally: ClassVar[bool] = False
    """Whether it writes only to the runner's own storage, so that a calling workflow's `ask` does not apply to it."""

    description: Label | None = None
    """What the tool does, for the model."""
    params: Fields | None = None
    """The arguments, with their types."""
    bind: Arguments | None = None
    """Fixed arguments, which the model neither sees nor sets."""
    risk: Risk = "write"
    """How much harm a call can do. From `write` on, a person is asked by default."""
    approval: Approval | None = None
    """Overrides the file's answer for this tool's risk."""
    only_if: Expression | None = None
    """A call that fails this condition is denied without asking."""
    ask_if: Expression | None = None
    """A call that meets this condition asks a person, whatever else allows it."""
    idempotent: bool = False
    """Whether a call can be repeated without harm."""
    timeout: Seconds = 60.0
    """How long one attempt may take."""
    retry: Retry | None = None
    """How a failed call is tried again."""
    fallback: str | None = None
    """Another tool with the same params, called when this one fails."""
    max_repeats: Positive = 2
    """How often in a row an agent may make the same call."""
    max_output: Positive = 20_000
    """How many characters of the result a model sees."""

    @cached_property
    def definition(self) -> str:
        """A fingerprint of what a call does. Mending a time-out or a gate leaves it alone."""
        return digest(self.written(without=_HANDLING))

    @property
    def known_params(self) -> Schema | None:
        """The arguments, where they are known without running anything."""
        return self.params or (NO_PARAMS if self.kind and not self.faulty else None)

    @property
    def known_result(self) -> Json:
        """The JSON Schema of the result, where it is known without running anything."""
        return None

    @property
    def bound(self) -> dict[str, Any]:
        return self.bind.root if self.bind and isinstance(self.bind.root, dict) else {}

    @cached_property
    def _acting(self) -> list[Template]:
        return [template for template in self.templates() if template not in (self.only_if, self.ask_if)]

    @cached_property
    def _input_chains(self) -> set[Chain]:
        return {chain[1:2] for template in self._acting for chain in template.chains if chain[0] == "inputs"}

    def inputs_read(self, inputs: dict[str, Json]) -> dict[str, Json]:
        """The inputs that shape a call besides its arguments, as those in a URL do."""
        return {key: value for key, value in inputs.items() if {(), (key,)} & self._input_chains}

    @cached_property
    def variables_read(self) -> list[str]:
        """The environment variables that do so."""
        return sorted({name for template in self._acting for name in fields_read(template.tree, "env")})

    def modules(self) -> dict[str, str]:
        """A fingerprint of each module of the user's that it imports. A run may write those, so they define nothing."""
        return {}

    def risks_of(self, name: str) -> set[Risk]:
        """The risks that the name `TOOL` or `TOOL.PART` stands for."""
        return {self.risk}

    def check_itself(self, reading: ParseContext) -> Iterator[Diagnostic]:
        if "critical" in self.risks_of("") and self.approval == "allow":
            yield Diagnostic(self.at("approval"), "a `critical` tool always asks; delete `approval: allow`")
        if (
            self.retry
            and self.retry.attempts > 1
            and not self.idempotent
            and all(map(has_side_effects, self.risks_of("")))
        ):
            message = "a write is tried again only where it certainly did not start"
            yield Diagnostic(
                self.at("retry", key=True), f"{message}; if a repeat does no harm, add `idempotent: true`", True
            )
        if self.bind and not isinstance(self.bind.root, dict):
            yield Diagnostic(self.at("bind"), "`bind` names each argument, as in `{customer: ...}`")


NO_PARAMS = Schema({"type": "object", "properties": {}, "required": [], "additionalProperties": False})


class PythonTool(Tool):
    """A Python function. Its signature and docstring give the params and the description."""

    kind = "python"

    python: str
    """`./FILE.py:FUNCTION`, or `MODULE:FUNCTION` of an installed package."""

    _signature: Signature = PrivateAttr(Signature())
    _folder: Path = PrivateAttr()

    @cached_property
    def _code(self) -> str:
        file, _, name = self.python.rpartition(":")
        return code_of(name, self._signature.content) if self._signature.content else f"import {file}"

    @cached_property
    def definition(self) -> str:
        return digest(self.written(without=_HANDLING), self._code)

    def modules(self) -> dict[str, str]:
        file = self.python.rpartition(":")[0]
        folder = (self._folder / file).resolve().parent if file.endswith(".py") else self._folder.resolve()
        return modules_beside(folder, self._code)

    @property
    def known_params(self) -> Schema | None:
        return self.params or self._signature.params

    def check_itself(self, reading: ParseContext) -> Iterator[Diagnostic]:
        yield from super().check_itself(reading)
        self._folder = reading.path.parent
        try:
            self._signature = signature_of(self.python, self._folder)
        except ValueError as error:
            yield Diagnostic(self.at("python"), str(error))


_Method = Literal["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD"]
_SPELLINGS = [*get_args(_Method), *map(str.lower, get_args(_Method))]


def _upper(raw: Any) -> Any:
    return raw.upper() if isinstance(raw, str) else raw


class HttpRequest(Spec):
    """An HTTP request, or just its URL."""

    short = "url"

    url: Text
    """The address. Arguments in it are escaped."""
    method: Annotated[_Method, BeforeValidator(_upper), WithJsonSchema({"enum": _SPELLINGS})] = "GET"
    """The HTTP method."""
    headers: Arguments | None = None
    """Headers to send."""
    query: Arguments | None = None
    """Parameters added to the URL. A null is left out."""
    json_: Data | None = Field(None, alias="json")
    """A body, sent as JSON."""
    form: Arguments | None = None
    """A body, sent as a form."""
    body: Text | None = None
    """A body, sent as it is."""

    def check_itself(self, reading: ParseContext) -> Iterator[Diagnostic]:
        if len(bodies := [key for key in ("json", "form", "body") if self.has(key)]) > 1:
            yield Diagnostic(
                self.at(bodies[1], key=True), f"a request has one body; delete `{bodies[0]}` or `{bodies[1]}`"
            )


class HttpTool(Tool):
    """An HTTP request. It gives the parsed JSON, or else the text."""

    kind = "http"

    http: HttpRequest
    """The request to make."""


def _words(raw: Any) -> Any:
    if not isinstance(raw, list) or not raw:
        raise ValueError("expected a list of words, such as `[ls, -l]`, since no shell is run")
    return raw


Words = Annotated[list[Text], BeforeValidator(_words)]


class CommandTool(Tool):
    """A program, run without a shell. It gives its standard output."""

    kind = "command"

    command: Words
    """The program and its arguments, one word each."""
    stdin: Text | None = None
    """Text for its standard input."""
    cwd: Text | None = None
    """Where it runs. By default the file's folder."""
    ok_codes: list[int] = Field(default_factory=lambda: [0])
    """The exit codes that count as success."""


class SqlTool(Tool):
    """An SQL statement. It gives a list of rows, each a mapping."""

    kind = "sql"

    sql: str
    """One statement, with each argument as `:NAME`."""
    database: Text
    """The path of an SQLite file, or a URL such as `postgresql://...`."""

    def check_itself(self, reading: ParseContext) -> Iterator[Diagnostic]:
        yield from super().check_itself(reading)
        if "{{ " in self.sql or "{{args" in self.sql:
            yield Diagnostic(
                self.at("sql"), "`sql` is no template, so that arguments stay data; write `:NAME` for each"
            )


class McpServer(Spec):
    """An MCP server: a program to start, or an address."""

    command: Words | None = None
    """The program and its arguments, for a server on standard input and output."""
    env: Arguments | None = None
    """Environment variables for that program."""
    url: Text | None = None
    """The address of a server that speaks streamable HTTP."""
    headers: Arguments | None = None
    """Headers for that address."""

    def check_itself(self, reading: ParseContext) -> Iterator[Diagnostic]:
        if self.has("command") == self.has("url"):
            yield Diagnostic(self.at(), "an MCP server has either `command` or `url`")


class McpTool(Tool):
    """The tools of an MCP server: `NAME` stands for all of them, and `NAME.TOOL` for one."""

    kind = "mcp"

    mcp: McpServer
    """How to reach the server."""
    only: Names | None = None
    """The server's tools to use. By default all."""
    risks: dict[str, Risk] = Field(default_factory=dict)
    """The risk of single tools. The others have this tool's `risk`."""

    @property
    def known_params(self) -> Schema | None:
        return self.params

    def risks_of(self, name: str) -> set[Risk]:
        parts = [name.partition(".")[2]] if "." in name else self.only or [*self.risks, ""]
        return {self.risks.get(part, self.risk) for part in parts}


class WorkflowTool(Tool):
    """Another workflow as a tool. It is not gated itself: each call inside it is."""

    kind = "workflow"

    workflow: OtherFile
    """The path of the other file."""

    @cached_property
    def definition(self) -> str:
        return digest(self.written(without=_HANDLING), self.workflow.workflow.definition)

    @property
    def known_params(self) -> Schema | None:
        return self.params or self.workflow.workflow.inputs

    def risks_of(self, name: str) -> set[Risk]:
        return {"safe"}

    def check_itself(self, reading: ParseContext) -> Iterator[Diagnostic]:
        yield from super().check_itself(reading)
        for key in ("risk", "idempotent", "retry"):
            if self.has(key):
                yield Diagnostic(
                    self.at(key, key=True), f"`{key}` has no effect here: the tools inside keep their own", True
                )
