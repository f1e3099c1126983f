"""Templates and expressions, compiled once, that know where they were written."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from jinja2 import TemplateSyntaxError, nodes
from jinja2.parser import Parser

from runner.errors import NodeError, suggest
from runner.json_data import Json, abbreviate, replace_surrogates, to_text
from runner.language.diagnostics import Diagnostic, FileError, SourceLocation
from runner.language.jinja_ast import Chain, Rewriter, chain_of, chains_in, names_in
from runner.language.jinja_env import ENVIRONMENT, Escape, Rendering
from runner.language.template_output import MOCK_TEXT, holds_made_up, settle, within_limit

Scope = Mapping[str, Any]
_RESULT = "the_value_of_the_expression"


class Template:
    """One `{{ expression }}`, white space aside, keeps its type. Anything else gives text."""

    def __init__(self, text: str, place: SourceLocation, *, expression: bool = False) -> None:
        self.text = str(text)
        self.location = place
        self.tree: nodes.Node | None = None
        """The expression or the whole template, rewritten. None for plain text."""
        self.names: frozenset[str] = frozenset()
        self.chains: set[Chain] = set()
        self.functions: dict[str, Any] = {}
        """The language's own, such as `range`, that it calls."""
        if expression or "{{" in text or "{%" in text or "{#" in text:
            self._compile(bare=expression and not text.lstrip().startswith(("{{", "{%")))

    @property
    def is_expression(self) -> bool:
        return isinstance(self.tree, nodes.Expr)

    @property
    def free_names(self) -> frozenset[str]:
        """Those that it reads, and that neither it nor the language defines."""
        found = self.tree.find_all(nodes.Name) if self.tree else ()
        return self.names - {name.name for name in found if name.ctx != "load"} - {"loop", *ENVIRONMENT.globals}

    def _compile(self, bare: bool) -> None:
        try:
            parsed = _parse_expression(self.text) if bare else _sole_expression(ENVIRONMENT.parse(self.text))
            self._check_vocabulary(parsed)
            self.tree = whole = Rewriter().visit(parsed)
            if isinstance(whole, nodes.Expr):
                whole = nodes.Template([nodes.Assign(nodes.Name(_RESULT, "store"), whole, lineno=1)])
            self.names, self.chains = names_in(self.tree), chains_in(self.tree)
            called = {
                chain_of(call.node)
                for call in (self.tree, *self.tree.find_all(nodes.Call))
                if isinstance(call, nodes.Call)
            }
            self.functions = {name: known for name, known in ENVIRONMENT.globals.items() if (name,) in called}
            self._compiled = ENVIRONMENT.from_string(whole.set_environment(ENVIRONMENT).set_lineno(1))
        except TemplateSyntaxError as error:
            line = min(
                self.location.line + self._lines_down(error.lineno), max(self.location.line, self.location.last_line)
            )
            place = self.location if line == self.location.line else SourceLocation(self.location.source, line)
            message = f"this template cannot be read: {(error.message or '').rstrip('.')}; {self._mend(bare)}"
            raise FileError([Diagnostic(place, message)]) from None
        except (RecursionError, SyntaxError, ValueError):
            raise FileError([Diagnostic(self.location, "this template is too deep or too large; split it")]) from None

    def _mend(self, bare: bool) -> str:
        if bare and "{{" in self.text:
            return "this is an expression already, so write it without braces"
        if bare:
            return "write one expression, with `and`, `or`, `not` and `==`"
        return "close each `{{` and `{%`, and put braces that are meant as text inside `{% raw %}...{% endraw %}`"

    def _check_vocabulary(self, tree: nodes.Node) -> None:
        for node in (tree, *tree.find_all(nodes.Node)):
            if isinstance(node, nodes.Include | nodes.Import | nodes.FromImport | nodes.Extends):
                raise FileError(
                    [Diagnostic(self.location, "templates cannot load files; share text through `prompts`")]
                )
            if isinstance(node, nodes.Filter | nodes.Test):
                known = ENVIRONMENT.filters if isinstance(node, nodes.Filter) else ENVIRONMENT.tests
                if node.name not in known:
                    mend = suggest(node.name, sorted(name for name in known if name.isidentifier()))
                    message = f"unknown {type(node).__name__.lower()} `{node.name}`; {mend}"
                    raise FileError([Diagnostic(self.place_of(node.name, node.lineno), message)])

    def _lines_down(self, line_number: int | None) -> int:
        """A block scalar's text starts on the line after its `|` or `>`."""
        opening = "".join(self.location.source.lines[self.location.line : self.location.line + 1])[
            self.location.column :
        ]
        return (line_number or 1) - 1 + opening.startswith(("|", ">"))

    def place_of(self, word: str, line_number: int | None, unless_before: str = "(?!)") -> SourceLocation:
        return self.location.of_word(word, self._lines_down(line_number), unless_before)

    def value(self, scope: Scope, escape: Escape | None = None) -> Json:
        if self.tree is None:
            return self.text
        names = self.functions | {name: scope[name] for name in self.names if name in scope}
        context = self._compiled.new_context(names | {Rendering.KEY: Rendering(escape)}, shared=True)
        try:
            pieces, size = [], 0
            for piece in self._compiled.root_render_func(context):
                within_limit(size := size + len(piece))
                pieces.append(piece)
            return settle(context.vars[_RESULT]) if self.is_expression else "".join(pieces)
        except NodeError:
            raise
        except Exception as error:
            if holds_made_up(names):
                return MOCK_TEXT
            raise NodeError(f"{self.location}: {str(error) or type(error).__name__}") from None

    def render(self, scope: Scope, escape: Escape | None = None) -> str:
        text = replace_surrogates(to_text(self.value(scope, escape)))
        return escape(text, self.names) if escape and self.is_expression else text

    def holds(self, scope: Scope) -> bool:
        value = self.value(scope)
        if isinstance(value, str) and value != MOCK_TEXT:
            raise NodeError(
                f"{self.location}: this condition gives the text {abbreviate(value)}; compare it, as in `== 'yes'`"
            )
        return bool(value)


def _parse_expression(text: str) -> nodes.Node:
    parser = Parser(ENVIRONMENT, text, state="variable")
    expression = parser.parse_expression()
    if not parser.stream.eos:
        raise TemplateSyntaxError(f"unexpected `{parser.stream.current.value}`", parser.stream.current.lineno)
    return expression


def _sole_expression(template: nodes.Template) -> nodes.Node:
    match template.body:
        case [nodes.Output(nodes=parts)]:
            parts = [part for part in parts if not (isinstance(part, nodes.TemplateData) and part.data.isspace())]
            if len(parts) == 1 and not isinstance(parts[0], nodes.TemplateData):
                return parts[0]
    return template


@dataclass(frozen=True)
class Tree:
    """Data with templates at any depth."""

    root: Any

    def value(self, scope: Scope) -> Json:
        def filled(part: Any) -> Json:
            if isinstance(part, dict):
                return {key: filled(item) for key, item in part.items()}
            if isinstance(part, list):
                return [filled(item) for item in part]
            return part.value(scope) if isinstance(part, Template) else part

        return filled(self.root)


@dataclass(frozen=True)
class Count:
    """A whole number of at least 1, or a template over `inputs` that gives one."""

    root: int | Template

    def of(self, inputs: Mapping[str, Json]) -> int:
        if isinstance(self.root, int):
            return self.root
        count = self.root.value({"inputs": inputs})
        if type(count) is not int or count < 1:
            raise NodeError(
                f"{self.root.location}: this has to be a whole number of at least 1, not {abbreviate(count)}"
            )
        return count


def templates_in(part: Any) -> Iterator[Template]:
    if isinstance(part, Template):
        yield part
    elif isinstance(part, Tree | Count):
        yield from templates_in(part.root)
    elif isinstance(part, dict | list | tuple):
        for item in part.values() if isinstance(part, dict) else part:
            yield from templates_in(item)
