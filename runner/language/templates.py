"""Compiled Jinja templates and expressions, with their source locations."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from types import FrameType
from typing import Any

from jinja2 import TemplateSyntaxError, nodes
from jinja2.parser import Parser

from runner.errors import NodeError, suggest
from runner.json_data import Json, abbreviate, replace_surrogates, to_text
from runner.language.diagnostics import Diagnostic, FileError, SourceLocation
from runner.language.jinja_ast import Chain, TemplateRewriter, find_chains, find_names, to_chain
from runner.language.jinja_env import ENVIRONMENT, Escape, RenderState
from runner.language.template_output import MOCK_TEXT, check_size, contains_mock_text, to_json_data
from runner.language.template_timer import STOPPING, TIMER_KEY, Timer, is_template_over_budget

Scope = Mapping[str, Any]

_RESULT_VARIABLE = "the_value_of_the_expression"
_NEVER_MATCHES = "(?!)"


class Template:
    """A compiled template. Raises `FileError` if the text is invalid.

    A single `{{ expression }}`, ignoring white space, evaluates to a value of any type. Anything else evaluates to
    text. If `expression` is set, the braces are optional.
    """

    def __init__(self, text: str, location: SourceLocation, *, expression: bool = False) -> None:
        self.text = str(text)
        self.location = location
        self.tree: nodes.Node | None = None
        """The rewritten syntax tree of the expression or of the whole template. None for plain text."""
        self.names: frozenset[str] = frozenset()
        """The variables that it reads."""
        self.chains: set[Chain] = set()
        """The same variables, each with the fields that are read from it."""
        self.functions: dict[str, Any] = {}
        """The built-in functions, such as `range`, that it calls."""
        if expression or "{{" in text or "{%" in text or "{#" in text:
            self._compile(is_bare=expression and not text.lstrip().startswith(("{{", "{%")))

    @property
    def is_expression(self) -> bool:
        return isinstance(self.tree, nodes.Expr)

    @property
    def free_names(self) -> frozenset[str]:
        """The variables that it reads, except those that it defines itself and those that are built in."""
        if self.tree is None:
            return frozenset()
        local_names = {node.name for node in self.tree.find_all(nodes.Name) if node.ctx != "load"}
        return self.names - local_names - {"loop", *ENVIRONMENT.globals}

    def _compile(self, is_bare: bool) -> None:
        """Compile the text. A bare expression is one without braces."""
        try:
            parsed = _parse_bare_expression(self.text) if is_bare else _parse_template(self.text)
            self._check_supported(parsed)
            tree = TemplateRewriter().visit(parsed)
            self.tree = tree
            self.names = find_names(tree)
            self.chains = find_chains(tree)
            self.functions = _find_called_functions(tree)
            if isinstance(tree, nodes.Expr):  # Rendering would turn the value into text, so assign it instead.
                tree = nodes.Template([nodes.Assign(nodes.Name(_RESULT_VARIABLE, "store"), tree, lineno=1)])
            self._compiled = ENVIRONMENT.from_string(tree.set_environment(ENVIRONMENT).set_lineno(1))
        except TemplateSyntaxError as error:
            raise FileError([self._explain_syntax_error(error, is_bare)]) from error
        except (RecursionError, SyntaxError, ValueError) as error:
            raise FileError([Diagnostic(self.location, "this template is too deep or too large; split it")]) from error

    def _explain_syntax_error(self, error: TemplateSyntaxError, is_bare: bool) -> Diagnostic:
        if not is_bare:
            hint = "close each `{{` and `{%`, and put literal braces inside `{% raw %}...{% endraw %}`"
        elif "{{" in self.text:
            hint = "this is already an expression, so write it without braces"
        else:
            hint = "write one expression, using `and`, `or`, `not` and `==`"
        location = self.location
        line = min(location.line + self._line_offset(error.lineno), max(location.line, location.last_line))
        if line != location.line:
            location = SourceLocation(location.source, line)
        problem = (error.message or "").rstrip(".")
        return Diagnostic(location, f"invalid template: {problem}; {hint}")

    def _check_supported(self, tree: nodes.Node) -> None:
        """Reject statements that load files, and unknown filters and tests."""
        for node in (tree, *tree.find_all(nodes.Node)):
            if isinstance(node, nodes.Include | nodes.Import | nodes.FromImport | nodes.Extends):
                message = "templates cannot load files; use `prompts` to share text"
                raise FileError([Diagnostic(self.location, message)])
            if isinstance(node, nodes.Filter | nodes.Test):
                known = ENVIRONMENT.filters if isinstance(node, nodes.Filter) else ENVIRONMENT.tests
                if node.name not in known:
                    hint = suggest(node.name, sorted(name for name in known if name.isidentifier()))
                    message = f"unknown {type(node).__name__.lower()} `{node.name}`; {hint}"
                    raise FileError([Diagnostic(self.locate_word(node.name, node.lineno), message)])

    def _line_offset(self, line_number: int | None) -> int:
        """Convert a line number in the template to an offset from the line where its YAML value starts."""
        offset = (line_number or 1) - 1
        if self.location.line_text.startswith(("|", ">"), self.location.column):
            return offset + 1  # The text of a block scalar starts on the next line.
        return offset

    def locate_word(self, word: str, line_number: int | None, unless_before: str = _NEVER_MATCHES) -> SourceLocation:
        """Return the location of `word` in the file, searching from the template's line `line_number`."""
        return self.location.find_word(word, self._line_offset(line_number), unless_before)

    def value(self, scope: Scope, escape: Escape | None = None) -> Json:
        """Evaluate the template. Raises `NodeError`."""
        if self.tree is None:
            return self.text
        variables = self.functions | {name: scope[name] for name in self.names if name in scope}
        state = {RenderState.KEY: RenderState(escape), TIMER_KEY: Timer()}
        context = self._compiled.new_context(variables | state, shared=True)
        try:
            pieces = []
            size = 0
            for piece in self._compiled.root_render_func(context):
                size += len(piece)
                check_size(size)
                pieces.append(piece)
            return to_json_data(context.vars[_RESULT_VARIABLE]) if self.is_expression else "".join(pieces)
        except NodeError:
            raise
        except Exception as error:
            if is_template_over_budget(error):
                raise
            if contains_mock_text(variables):
                return MOCK_TEXT
            # Not chained: the cause can quote a secret from `env`, and only the message is masked.
            raise NodeError(f"{self.location}: {str(error) or type(error).__name__}") from None

    def render(self, scope: Scope, escape: Escape | None = None) -> str:
        """Evaluate the template as text. Other values are written as JSON."""
        text = replace_surrogates(to_text(self.value(scope, escape)))
        return escape(text, self.names) if escape and self.is_expression else text

    def is_true(self, scope: Scope) -> bool:
        """Evaluate the template as a condition. Text is an error, because even "false" would count as true."""
        value = self.value(scope)
        if isinstance(value, str) and value != MOCK_TEXT:
            raise NodeError(
                f"{self.location}: this condition gives the text {abbreviate(value)}; compare it, as in `== 'yes'`"
            )
        return bool(value)


def stop_templates(frame: FrameType | None) -> None:
    """For a signal handler: raise `CancelledError` if it has interrupted a template, and cut later ones short."""
    STOPPING.set()
    while frame:
        if frame.f_code is Template.value.__code__:
            from asyncio import CancelledError

            raise CancelledError
        frame = frame.f_back


def _parse_bare_expression(text: str) -> nodes.Node:
    parser = Parser(ENVIRONMENT, text, state="variable")
    expression = parser.parse_expression()
    if not parser.stream.eos:
        raise TemplateSyntaxError(f"unexpected `{parser.stream.current.value}`", parser.stream.current.lineno)
    return expression


def _parse_template(text: str) -> nodes.Node:
    """Parse a template. If it is a single `{{ expression }}`, return just that expression."""
    template = ENVIRONMENT.parse(text)
    if len(template.body) == 1 and isinstance(template.body[0], nodes.Output):
        parts = [part for part in template.body[0].nodes if not _is_white_space(part)]
        if len(parts) == 1 and not isinstance(parts[0], nodes.TemplateData):
            return parts[0]
    return template


def _is_white_space(node: nodes.Node) -> bool:
    return isinstance(node, nodes.TemplateData) and node.data.isspace()


def _find_called_functions(tree: nodes.Node) -> dict[str, Any]:
    callees = {to_chain(node.node) for node in (tree, *tree.find_all(nodes.Call)) if isinstance(node, nodes.Call)}
    return {name: function for name, function in ENVIRONMENT.globals.items() if (name,) in callees}


@dataclass(frozen=True)
class DataTemplate:
    """Data with templates at any depth."""

    root: Any

    def value(self, scope: Scope) -> Json:
        """Return the data with each template evaluated."""
        return _evaluate_data(self.root, scope)


def _evaluate_data(data: Any, scope: Scope) -> Json:
    if isinstance(data, dict):
        return {key: _evaluate_data(item, scope) for key, item in data.items()}
    if isinstance(data, list):
        return [_evaluate_data(item, scope) for item in data]
    return data.value(scope) if isinstance(data, Template) else data


@dataclass(frozen=True)
class Count:
    """A positive integer, or an expression over `inputs` that evaluates to one."""

    root: int | Template

    def evaluate(self, inputs: Mapping[str, Json]) -> int:
        """Return the number for these inputs. Raises `NodeError`."""
        if isinstance(self.root, int):
            return self.root
        count = self.root.value({"inputs": inputs})
        if type(count) is not int or count < 1:
            raise NodeError(f"{self.root.location}: this must be a whole number of at least 1, not {abbreviate(count)}")
        return count


def find_templates(value: Any) -> Iterator[Template]:
    """Yield the templates in a field's value, at any depth."""
    if isinstance(value, Template):
        yield value
    elif isinstance(value, DataTemplate | Count):
        yield from find_templates(value.root)
    elif isinstance(value, dict):
        for item in value.values():
            yield from find_templates(item)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from find_templates(item)
