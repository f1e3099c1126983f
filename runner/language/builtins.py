"""The specs of the built-in tools: their settings, arguments and results.

The docstrings are the help that editors show. The descriptions and schemas are sent to models, so rewording them
changes request fingerprints.
"""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from runner.json_data import Json
from runner.language.fields import Names, Text
from runner.language.risk import Approval, Risk
from runner.language.settings import PositiveInt
from runner.language.spec import Spec
from runner.language.tools import Tool
from runner.language.type_syntax import object_schema
from runner.language.validation import Schema

_STRING = {"type": "string"}
_OPTIONAL_STRING = {"type": ["string", "null"]}
_BOOLEAN = {"type": "boolean"}
_INTEGER = {"type": "integer"}


def _object(**fields: Json) -> dict[str, Json]:
    return object_schema(fields)


def _array(item: Json) -> dict[str, Json]:
    return {"type": "array", "items": item}


def _non_empty_string(description: str) -> dict[str, Json]:
    return {"type": "string", "minLength": 1, "description": description}


_PASSAGES = _array(_object(title=_STRING, source=_STRING, text=_STRING))
_TOPIC = {"type": "string", "default": "", "description": "What the lesson is about."}


class BuiltinTool(Tool):
    kind = "builtin"
    default_description: ClassVar[str]
    """The description that a model sees, unless the workflow sets one."""
    params_schema: ClassVar[dict[str, Json]]
    """The JSON Schema of the arguments."""
    result_schema: ClassVar[dict[str, Json]]
    """The JSON Schema of the result."""
    per_run: ClassVar[bool] = False
    """Whether it keeps data between runs. An isolated run, as in an evaluation, then gets an instance of its own."""

    builtin: str
    """The built-in tool's name."""

    @property
    def known_params(self) -> Schema:
        return self.params or Schema(self.params_schema)

    @property
    def known_result(self) -> Json:
        return self.result_schema


class WebSearchSettings(Spec):
    """Where to search."""

    provider: Text | None = None
    """A LiteLLM search provider, such as `tavily`, `brave` or `searxng`. Defaults to RUNNER_SEARCH."""
    api_key: Text | None = None
    """The API key. Defaults to the provider's usual environment variable."""
    base_url: Text | None = None
    """The provider's URL, if it is not the default."""
    max_results: PositiveInt = 5
    """The maximum number of results per search."""
    offline: Text | None = None
    """A folder of documents to search instead if no provider is set. The run then shows a notice."""


class WebSearch(BuiltinTool):
    """Searches the web through a provider."""

    default_description = "Search the web. Gives passages with their sources."
    params_schema = _object(query=_non_empty_string("What to search for."))
    result_schema = _PASSAGES

    builtin: Literal["web_search"]
    with_: WebSearchSettings = Field(default_factory=WebSearchSettings.model_construct, alias="with")
    """Where to search."""
    risk: Risk = "safe"


class FetchUrlSettings(Spec):
    """Which hosts may be read."""

    hosts: Names | None = None
    """Allows only these hosts, which may be private. `*.example.com` matches its subdomains."""


class FetchUrl(BuiltinTool):
    """Reads a web page as text. By default, only public addresses are allowed."""

    default_description = "Read a web page as text."
    params_schema = _object(url=_non_empty_string("The page's address."))
    result_schema = _STRING

    builtin: Literal["fetch_url"]
    with_: FetchUrlSettings = Field(default_factory=FetchUrlSettings.model_construct, alias="with")
    """Which hosts may be read."""
    risk: Risk = "read"


class SearchDocsSettings(Spec):
    """Which documents to search."""

    folder: Text
    """A folder of text, Markdown, HTML and PDF files."""
    max_results: PositiveInt = 5
    """The maximum number of passages per search."""


class SearchDocs(BuiltinTool):
    """Finds ranked passages in a folder of documents."""

    default_description = "Search the documents. Gives passages with their sources, best first."
    params_schema = _object(query=_non_empty_string("The words to look for."))
    result_schema = _PASSAGES

    builtin: Literal["search_docs"]
    with_: SearchDocsSettings = Field(alias="with")
    """The documents to search, as in `with: {folder: ./docs}`."""
    risk: Risk = "read"


class SandboxSettings(Spec):
    """Limits for sandboxed code."""

    seconds: Annotated[float, Field(gt=0)] = 10
    """How long the code may run. Running out of time is a result, not an error."""
    memory_mb: Annotated[int, Field(ge=64)] = 512
    """How much memory the code may use, in megabytes."""
    sandbox: Literal["auto", "bubblewrap", "portable"] = "auto"
    """Defaults to bubblewrap if it works, and otherwise to the portable sandbox, which runs a subset of Python."""


class SandboxedTool(BuiltinTool):
    with_: SandboxSettings = Field(default_factory=SandboxSettings.model_construct, alias="with")
    """Limits for the code."""
    risk: Risk = "safe"


class RunPython(SandboxedTool):
    """Runs Python code in a sandbox."""

    default_description = "Run Python code, with no network and no files. Gives what it prints."
    params_schema = _object(code=_non_empty_string("The program."))
    result_schema = _object(ok=_BOOLEAN, output=_STRING, error=_OPTIONAL_STRING)

    builtin: Literal["run_python"]


class RunTests(SandboxedTool):
    """Runs tests of Python code in a sandbox."""

    default_description = "Run tests of Python code. Gives each test's expected and actual value."
    params_schema = _object(
        code=_non_empty_string("The code under test."),
        tests=_array(_non_empty_string("One test, such as `assert add(1, 2) == 3`.")) | {"minItems": 1},
    )
    result_schema = _object(
        passed=_BOOLEAN,
        passes=_INTEGER,
        failures=_INTEGER,
        results=_array(
            _object(
                test=_STRING,
                passed=_BOOLEAN,
                expected=_OPTIONAL_STRING,
                actual=_OPTIONAL_STRING,
                error=_OPTIONAL_STRING,
            )
        ),
    )

    builtin: Literal["run_tests"]


class LessonSettings(Spec):
    """Which lessons to use."""

    collection: Text | None = None
    """Tools with the same collection share their lessons. Defaults to the workflow's name."""
    last: PositiveInt = 3
    """How many lessons `recall` returns."""


class Lessons(BuiltinTool):
    per_run = True

    with_: LessonSettings = Field(default_factory=LessonSettings.model_construct, alias="with")
    """Which lessons to use."""


class Recall(Lessons):
    """Returns the latest lessons that earlier runs saved."""

    default_description = "Recall the latest lessons from earlier runs, oldest first."
    params_schema = _object(topic=_TOPIC)
    result_schema = _array(_STRING)

    builtin: Literal["recall"]
    risk: Risk = "read"


class Remember(Lessons):
    """Saves a lesson for later runs."""

    default_description = "Keep a lesson for later runs."
    writes_internally = True
    params_schema = _object(lesson=_non_empty_string("What to do differently next time."), topic=_TOPIC)
    result_schema = _STRING

    builtin: Literal["remember"]
    approval: Approval | None = "allow"
    idempotent: bool = True


BUILTINS: dict[str, type[BuiltinTool]] = {
    "web_search": WebSearch,
    "fetch_url": FetchUrl,
    "search_docs": SearchDocs,
    "run_python": RunPython,
    "run_tests": RunTests,
    "recall": Recall,
    "remember": Remember,
}
