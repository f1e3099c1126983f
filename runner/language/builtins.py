"""The tools that come with the runner: their settings, and what they take and give."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from runner.json_data import Json
from runner.language.fields import Names, Text
from runner.language.risk import Approval, Risk
from runner.language.settings import Positive
from runner.language.spec import Spec
from runner.language.tools import Tool
from runner.language.validation import Schema

_TEXT, _MAYBE_TEXT = {"type": "string"}, {"type": ["string", "null"]}
_BOOLEAN, _INTEGER = {"type": "boolean"}, {"type": "integer"}


def _record(**fields: Json) -> dict[str, Json]:
    required = [name for name, field in fields.items() if "default" not in field]
    return {"type": "object", "properties": fields, "required": required, "additionalProperties": False}


def _list(item: Json) -> dict[str, Json]:
    return {"type": "array", "items": item}


def _text(description: str) -> dict[str, Json]:
    return {"type": "string", "minLength": 1, "description": description}


_PASSAGES = _list(_record(title=_TEXT, source=_TEXT, text=_TEXT))
_TOPIC = {"type": "string", "default": "", "description": "What the lesson is about."}


class BuiltinTool(Tool):
    kind = "builtin"
    about: ClassVar[str]
    """The description that a model sees, unless the file gives one."""
    takes: ClassVar[dict[str, Json]]
    gives: ClassVar[dict[str, Json]]
    per_run: ClassVar[bool] = False
    """Whether it keeps data between runs. An isolated run, as in an evaluation, then gets an instance of its own."""

    builtin: str
    """The built-in tool's name."""

    @property
    def known_params(self) -> Schema:
        return self.params or Schema(self.takes)

    @property
    def known_result(self) -> Json:
        return self.gives


class WebSearchSettings(Spec):
    """Where to search."""

    provider: Text | None = None
    """A search provider of LiteLLM, such as `tavily`, `brave` or `searxng`. By default RUNNER_SEARCH."""
    api_key: Text | None = None
    """By default the provider's usual variable."""
    base_url: Text | None = None
    """The provider's address, where it is not the usual one."""
    max_results: Positive = 5
    """The most results of one search."""
    offline: Text | None = None
    """A folder of documents to search instead, with a notice, where no provider is set."""


class WebSearch(BuiltinTool):
    """Searches the web through a provider."""

    about = "Search the web. Gives passages with their sources."
    takes, gives = _record(query=_text("What to search for.")), _PASSAGES

    builtin: Literal["web_search"]
    with_: WebSearchSettings = Field(default_factory=WebSearchSettings.model_construct, alias="with")
    """Where to search."""
    risk: Risk = "safe"


class FetchUrlSettings(Spec):
    """Which hosts may be read."""

    hosts: Names | None = None
    """Only these hosts, which may then also be private ones. `*.example.com` covers its subdomains."""


class FetchUrl(BuiltinTool):
    """Reads a page as text. By default only public addresses."""

    about = "Read a web page as text."
    takes, gives = _record(url=_text("The page's address.")), _TEXT

    builtin: Literal["fetch_url"]
    with_: FetchUrlSettings = Field(default_factory=FetchUrlSettings.model_construct, alias="with")
    """Which hosts may be read."""
    risk: Risk = "read"


class SearchDocsSettings(Spec):
    """Which documents to search."""

    folder: Text
    """A folder of text, Markdown, HTML and PDF files."""
    max_results: Positive = 5
    """The most passages of one search."""


class SearchDocs(BuiltinTool):
    """Finds ranked passages in a folder of documents."""

    about = "Search the documents. Gives passages with their sources, best first."
    takes, gives = _record(query=_text("The words to look for.")), _PASSAGES

    builtin: Literal["search_docs"]
    with_: SearchDocsSettings = Field(alias="with")
    """The documents to search, as in `with: {folder: ./docs}`."""
    risk: Risk = "read"


class SandboxSettings(Spec):
    """The limits of sandboxed code."""

    seconds: Annotated[float, Field(gt=0)] = 10
    """How long the code may run. Running out of time is a result, not an error."""
    memory_mb: Annotated[int, Field(ge=64)] = 512
    """How much memory it may take."""
    sandbox: Literal["auto", "bubblewrap", "portable"] = "auto"
    """By default bubblewrap where it works, and else the portable sandbox, which runs a subset of Python."""


class Sandboxed(BuiltinTool):
    with_: SandboxSettings = Field(default_factory=SandboxSettings.model_construct, alias="with")
    """The limits of the code."""
    risk: Risk = "safe"


class RunPython(Sandboxed):
    """Runs Python code in a sandbox."""

    about = "Run Python code, with no network and no files. Gives what it prints."
    takes, gives = _record(code=_text("The program.")), _record(ok=_BOOLEAN, output=_TEXT, error=_MAYBE_TEXT)

    builtin: Literal["run_python"]


class RunTests(Sandboxed):
    """Runs tests of Python code in a sandbox."""

    about = "Run tests of Python code. Gives each test's expected and actual value."
    takes = _record(
        code=_text("The code under test."),
        tests=_list(_text("One test, such as `assert add(1, 2) == 3`.")) | {"minItems": 1},
    )
    gives = _record(
        passed=_BOOLEAN,
        passes=_INTEGER,
        failures=_INTEGER,
        results=_list(
            _record(test=_TEXT, passed=_BOOLEAN, expected=_MAYBE_TEXT, actual=_MAYBE_TEXT, error=_MAYBE_TEXT)
        ),
    )

    builtin: Literal["run_tests"]


class LessonSettings(Spec):
    """Which lessons."""

    collection: Text | None = None
    """Tools with the same collection share their lessons. By default the workflow's name."""
    last: Positive = 3
    """How many lessons `recall` gives."""


class Lessons(BuiltinTool):
    per_run = True

    with_: LessonSettings = Field(default_factory=LessonSettings.model_construct, alias="with")
    """Which lessons."""


class Recall(Lessons):
    """Gives the last lessons that earlier runs kept."""

    about = "Recall the latest lessons from earlier runs, oldest first."
    takes, gives = _record(topic=_TOPIC), _list(_TEXT)

    builtin: Literal["recall"]
    risk: Risk = "read"


class Remember(Lessons):
    """Keeps a lesson for later runs."""

    about = "Keep a lesson for later runs."
    writes_internally = True
    takes, gives = _record(lesson=_text("What to do differently next time."), topic=_TOPIC), _TEXT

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
