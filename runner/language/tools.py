"""The specs of tools. Their docstrings are also the help that editors show."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, get_args

from pydantic import BeforeValidator, Field, PrivateAttr, WithJsonSchema

from runner.json_data import Json, digest
from runner.language.diagnostics import Diagnostic
from runner.language.fields import Arguments, Data, Expression, Fields, Label, Names, Seconds, Text, WorkflowFile
from runner.language.jinja_ast import Chain, find_fields_read
from runner.language.python_source import StaticSignature, extract_code, fingerprint_local_modules, read_signature
from runner.language.risk import Approval, Risk, has_side_effects
from runner.language.settings import PositiveInt, Retry
from runner.language.spec import ParseContext, Spec
from runner.language.templates import Template
from runner.language.validation import Schema

_POLICY_KEYS = (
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
"""These keys control whether and how a call is made, but not what it does."""

NO_PARAMS = Schema({"type": "object", "properties": {}, "required": [], "additionalProperties": False})


class Tool(Spec):
    """The keys that all kinds of tool have in common. A plain `Tool` replaces one that could not be parsed."""

    kind: ClassVar[str] = ""
    writes_internally: ClassVar[bool] = False
    """Whether it writes only to the runner's own storage, so that a calling workflow's `ask` does not apply to it."""

    description: Label | None = None
    """What the tool does, for the model."""
    params: Fields | None = None
    """The arguments, with their types."""
    bind: Arguments | None = None
    """Fixed arguments, which the model cannot see or set."""
    risk: Risk = "write"
    """How much harm a call can do. By default, `write` and higher levels need a person's approval."""
    approval: Approval | None = None
    """Overrides the workflow's approval policy for this tool."""
    only_if: Expression | None = None
    """If this condition is false, the call is denied without asking anyone."""
    ask_if: Expression | None = None
    """If this condition is true, the call needs a person's approval, even if another setting allows it."""
    idempotent: bool = False
    """Whether a call is safe to repeat."""
    timeout: Seconds = 60.0
    """How long one attempt may take."""
    retry: Retry | None = None
    """How a failed call is retried."""
    fallback: str | None = None
    """Another tool with the same params, called when this one fails."""
    max_repeats: PositiveInt = 2
    """How many times in a row an agent may make the same call."""
    max_output: PositiveInt = 20_000
    """The maximum number of characters of the result that a model sees."""

    @cached_property
    def definition(self) -> str:
        """A fingerprint of what a call does. Editing a timeout or an approval rule does not change it."""
        return digest(self.to_raw(without=_POLICY_KEYS))

    @property
    def known_params(self) -> Schema | None:
        """The schema of the arguments, if it is known without running anything."""
        if self.params:
            return self.params
        is_valid = bool(self.kind) and not self.has_errors
        return NO_PARAMS if is_valid else None

    @property
    def known_result(self) -> Json:
        """The JSON Schema of the result, if it is known without running anything."""
        return None

    @property
    def bound(self) -> dict[str, Any]:
        """The arguments in `bind`, not yet evaluated."""
        return self.bind.root if self.bind and isinstance(self.bind.root, dict) else {}

    @cached_property
    def _call_templates(self) -> list[Template]:
        """The templates that affect what a call does, as opposed to whether it is allowed."""
        return [template for template in self.templates() if template not in (self.only_if, self.ask_if)]

    @cached_property
    def _input_chains(self) -> set[Chain]:
        """`("inputs", NAME)` for each input that a call reads, and `("inputs",)` if it may read any."""
        return {chain[:2] for template in self._call_templates for chain in template.chains if chain[0] == "inputs"}

    def select_inputs_read(self, inputs: dict[str, Json]) -> dict[str, Json]:
        """Return the workflow inputs that affect a call other than through its arguments, such as those in a URL."""
        if ("inputs",) in self._input_chains:
            return dict(inputs)
        return {name: value for name, value in inputs.items() if ("inputs", name) in self._input_chains}

    @cached_property
    def env_vars_read(self) -> list[str]:
        """The environment variables that affect a call."""
        return sorted({name for template in self._call_templates for name in find_fields_read(template.tree, "env")})

    def modules(self) -> dict[str, str]:
        """Return a fingerprint of each of the user's modules that the tool imports.

        A run may write to those modules, so they are not part of `definition`.
        """
        return {}

    def get_risks(self, name: str) -> set[Risk]:
        """Return the risk levels of the calls that `TOOL` or `TOOL.PART` refers to."""
        return {self.risk}

    def check_rules(self, context: ParseContext) -> Iterator[Diagnostic]:
        risks = self.get_risks("")
        if "critical" in risks and self.approval == "allow":
            yield Diagnostic(
                self.locate("approval"), "a `critical` tool always asks a person; delete `approval: allow`"
            )
        has_retries = self.retry is not None and self.retry.attempts > 1
        if has_retries and not self.idempotent and all(has_side_effects(risk) for risk in risks):
            message = (
                "a write is retried only if it certainly did not start; if it is safe to repeat, add `idempotent: true`"
            )
            yield Diagnostic(self.locate("retry", key=True), message, warning=True)
        if self.bind and not isinstance(self.bind.root, dict):
            yield Diagnostic(self.locate("bind"), "`bind` must name each argument, as in `{customer: ...}`")


class PythonTool(Tool):
    """A Python function. The params and the description come from its signature and docstring."""

    kind = "python"

    python: str
    """`./FILE.py:FUNCTION`, or `MODULE:FUNCTION` for an installed package."""

    _signature: StaticSignature = PrivateAttr(StaticSignature())
    _folder: Path = PrivateAttr()

    @cached_property
    def _code(self) -> str:
        """The source code that the tool depends on."""
        module, _, name = self.python.rpartition(":")
        if self._signature.file_content:
            return extract_code(name, self._signature.file_content)
        return f"import {module}"

    @cached_property
    def definition(self) -> str:
        return digest(self.to_raw(without=_POLICY_KEYS), self._code)

    def modules(self) -> dict[str, str]:
        file = self.python.rpartition(":")[0]
        folder = (self._folder / file).resolve().parent if file.endswith(".py") else self._folder.resolve()
        return fingerprint_local_modules(folder, self._code)

    @property
    def known_params(self) -> Schema | None:
        return self.params or self._signature.params

    def check_rules(self, context: ParseContext) -> Iterator[Diagnostic]:
        yield from super().check_rules(context)
        self._folder = context.path.parent
        try:
            self._signature = read_signature(self.python, self._folder)
        except ValueError as error:
            yield Diagnostic(self.locate("python"), str(error))


_Method = Literal["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD"]
_METHOD_SPELLINGS = [*get_args(_Method), *map(str.lower, get_args(_Method))]


def _to_upper_case(raw: Any) -> Any:
    return raw.upper() if isinstance(raw, str) else raw


class HttpRequest(Spec):
    """An HTTP request, or just its URL."""

    short = "url"

    url: Text
    """The URL. Arguments that are inserted into it are escaped."""
    method: Annotated[_Method, BeforeValidator(_to_upper_case), WithJsonSchema({"enum": _METHOD_SPELLINGS})] = "GET"
    """The HTTP method."""
    headers: Arguments | None = None
    """Headers to send."""
    query: Arguments | None = None
    """Query parameters to add to the URL. Null values are omitted."""
    json_: Data | None = Field(None, alias="json")
    """A body, sent as JSON."""
    form: Arguments | None = None
    """A body, sent as a form."""
    body: Text | None = None
    """A body, sent unchanged."""

    def check_rules(self, context: ParseContext) -> Iterator[Diagnostic]:
        body_keys = [key for key in ("json", "form", "body") if self.has(key)]
        if len(body_keys) > 1:
            first, second = body_keys[:2]
            message = f"a request can have only one body; delete `{first}` or `{second}`"
            yield Diagnostic(self.locate(second, key=True), message)


class HttpTool(Tool):
    """An HTTP request. Returns the response as parsed JSON, or else as text."""

    kind = "http"

    http: HttpRequest
    """The request to make."""


def _check_command_line(raw: Any) -> Any:
    if not isinstance(raw, list) or not raw:
        raise ValueError(
            "expected the program and its arguments as a list, such as `[ls, -l]`, because no shell is used"
        )
    return raw


CommandLine = Annotated[list[Text], BeforeValidator(_check_command_line)]


class CommandTool(Tool):
    """A program, run without a shell. Returns its standard output."""

    kind = "command"

    command: CommandLine
    """The program and its arguments, as a list."""
    stdin: Text | None = None
    """Text for its standard input."""
    cwd: Text | None = None
    """The working directory. Defaults to the workflow's folder."""
    ok_codes: list[int] = Field(default_factory=lambda: [0])
    """The exit codes that count as success."""


class SqlTool(Tool):
    """An SQL statement. Returns a list of rows, each as a mapping."""

    kind = "sql"

    sql: str
    """One statement, with each argument as `:NAME`."""
    database: Text
    """The path of an SQLite file, or a URL such as `postgresql://...`."""

    def check_rules(self, context: ParseContext) -> Iterator[Diagnostic]:
        yield from super().check_rules(context)
        if "{{ " in self.sql or "{{args" in self.sql:
            message = "`sql` is not a template, which prevents SQL injection; write each argument as `:NAME`"
            yield Diagnostic(self.locate("sql"), message)


class McpServer(Spec):
    """An MCP server: a program to start, or a URL."""

    command: CommandLine | None = None
    """The program and its arguments, for a server that uses standard input and output."""
    env: Arguments | None = None
    """Environment variables for that program."""
    url: Text | None = None
    """The URL of a server that uses streamable HTTP."""
    headers: Arguments | None = None
    """Headers to send to that URL."""

    def check_rules(self, context: ParseContext) -> Iterator[Diagnostic]:
        if self.has("command") == self.has("url"):
            yield Diagnostic(self.locate(), "an MCP server must have exactly one of `command` and `url`")


class McpTool(Tool):
    """The tools of an MCP server. `NAME` refers to all of them, and `NAME.TOOL` to one."""

    kind = "mcp"

    mcp: McpServer
    """How to connect to the server."""
    only: Names | None = None
    """Which of the server's tools to use. Defaults to all."""
    risks: dict[str, Risk] = Field(default_factory=dict)
    """The risk levels of individual tools. The others use `risk`."""

    @property
    def known_params(self) -> Schema | None:
        return self.params

    def get_risks(self, name: str) -> set[Risk]:
        if "." in name:
            server_tools = [name.partition(".")[2]]
        elif self.only:
            server_tools = self.only
        else:
            server_tools = [*self.risks, ""]  # The empty name stands for the tools that `risks` does not list.
        return {self.risks.get(server_tool, self.risk) for server_tool in server_tools}


class WorkflowTool(Tool):
    """Another workflow, used as a tool. Approval applies to each tool call inside it, not to the workflow itself."""

    kind = "workflow"

    workflow: WorkflowFile
    """The path of the workflow file."""

    @cached_property
    def definition(self) -> str:
        return digest(self.to_raw(without=_POLICY_KEYS), self.workflow.workflow.definition)

    @property
    def known_params(self) -> Schema | None:
        return self.params or self.workflow.workflow.inputs

    def get_risks(self, name: str) -> set[Risk]:
        return {"safe"}

    def check_rules(self, context: ParseContext) -> Iterator[Diagnostic]:
        yield from super().check_rules(context)
        for key in ("risk", "idempotent", "retry"):
            if self.has(key):
                message = f"`{key}` has no effect here, because the tools inside the workflow use their own; delete it"
                yield Diagnostic(self.locate(key, key=True), message, warning=True)
