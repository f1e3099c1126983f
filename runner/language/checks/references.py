"""Checks every template in a file, with the names that are in scope where it appears."""

from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import assert_never

from runner.language.checks.control_flow import Availability, ControlFlow
from runner.language.checks.expressions import TemplateChecker
from runner.language.checks.narrowing import NO_GUARDS, Guards, narrow
from runner.language.checks.null_warnings import Use, check_nulls, get_use
from runner.language.checks.nulls import NullFinder, narrow_nulls
from runner.language.checks.static_types import (
    ANY,
    META,
    RUN,
    SCALAR,
    UNTYPED_REPLY,
    StaticType,
    convert_schema,
    list_type,
    record_type,
)
from runner.language.diagnostics import Diagnostic, SourceLocation
from runner.language.jinja_ast import find_boolean_operands
from runner.language.nodes import (
    AnyNode,
    AskNode,
    Block,
    FailNode,
    ForEach,
    ForEachNode,
    InvalidNode,
    Loop,
    LoopNode,
    PromptNode,
    ToolNode,
    ValueNode,
    WorkflowNode,
)
from runner.language.templates import Count, DataTemplate, Template, find_templates
from runner.language.tools import Tool
from runner.language.workflow import Workflow

_AVAILABLE_ONLY_INSIDE = {
    "env": "`models` and `tools`, so that a secret cannot reach a prompt",
    "args": "a tool",
    "prompts": "nodes, so a shared prompt cannot call another",
    "loop": "a `{% for %}`; in a `loop` node use `round`, and in a `for_each` use `index`",
    "result": "a `check`",
    "round": "a `loop`",
    "rounds": "a `loop`",
    "previous": "a `loop`",
    "item": "a `for_each`",
    "index": "a `for_each`",
}


def check_references(workflow: Workflow, outputs: dict[int, StaticType]) -> list[Diagnostic]:
    """Check a file's templates. `outputs` has the output types of the files that it calls, and receives its own."""
    checker = _ReferenceChecker(workflow, outputs)
    outputs[id(workflow)] = checker.check_workflow()
    return checker.diagnostics


@dataclass(frozen=True)
class _StaticScope:
    """The names that a template can read, and the guards that the conditions around it provide."""

    types: Mapping[str, StaticType]
    guards: Guards = NO_GUARDS
    non_null: Guards = NO_GUARDS

    def with_names(self, types: Mapping[str, StaticType]) -> "_StaticScope":
        return replace(self, types=ChainMap(types, self.types))  # type: ignore[arg-type]  # Never written to.

    def with_guards(self, guards: Guards) -> "_StaticScope":
        return replace(self, guards=self.guards | guards)

    def without_nulls(self, condition: Template | None, outcome: bool = True) -> "_StaticScope":
        """Return the scope in which `condition` has had this outcome, which rules out some nulls."""
        tree = condition.tree if condition else None
        return replace(self, non_null=self.non_null | narrow_nulls(tree, outcome))


class _NodeResults(Mapping[str, StaticType]):
    """The result types of a block's nodes as seen from one position, where some of them may be undefined."""

    def __init__(
        self, flow: ControlFlow, types: Mapping[str, StaticType], available: Availability | None, reader_position: int
    ) -> None:
        self._flow = flow
        self._types = types
        self._available = available  # None if no path reaches the reader.
        self._reader_position = reader_position

    def __getitem__(self, name: str) -> StaticType:
        block = self._flow.block
        position = block.position[name]
        if self._available is None or self._available.always_has(position):
            return self._types[name]
        if self._available.sometimes_has(position):
            reason = self._flow.explain_missing_result(block.nodes[name], self._reader_position)
        elif position < self._reader_position:
            reason = "it does not run on any path to this point"
        elif isinstance(block, Loop):
            reason = f"it has not run yet (its result from the previous round is `previous.{name}`)"
        else:
            reason = "it has not run yet (move it up)"
        return self._types[name].maybe_undefined(reason)

    def __iter__(self) -> Iterator[str]:
        return iter(self._types)

    def __len__(self) -> int:
        return len(self._types)


class _ReferenceChecker:
    """Visits each part of a workflow. A `check` method that returns a type returns that of the part's result."""

    def __init__(self, workflow: Workflow, outputs: Mapping[int, StaticType]) -> None:
        self.diagnostics: list[Diagnostic] = []
        self._workflow = workflow
        self._outputs = outputs
        self._parent_names = {child: node.name for node in workflow.walk() if node.block for child in node.block.nodes}
        inputs_failed_to_parse = workflow.has("inputs") and "inputs" not in workflow.model_fields_set
        inputs = convert_schema(workflow.inputs.json, is_input=True)
        self._inputs = ANY if inputs_failed_to_parse else replace(inputs, hint="declare it under `inputs`")

    def check_workflow(self) -> StaticType:
        workflow = self._workflow
        for prompt in workflow.prompts.values():
            arguments = dict.fromkeys(prompt.names - {"env", "prompts"}, ANY)
            self._check_value(prompt, _StaticScope(arguments | {"inputs": self._inputs, "run": RUN}))

        settings_scope = _StaticScope({"inputs": self._inputs, "env": ANY})
        for model in workflow.models.values():
            self._check_value(list(model.templates()), settings_scope)
        for tool in workflow.tools.values():
            self._check_tool(tool, settings_scope)

        prompts = record_type(dict.fromkeys(workflow.prompts, ANY), hint="declare it under `prompts`")
        scope = _StaticScope({"inputs": self._inputs, "run": RUN, "prompts": prompts, "meta": record_type({})})
        return self._check_block(workflow, ControlFlow(workflow), scope)

    def _report(self, location: SourceLocation, message: str, *, warning: bool = False) -> None:
        self.diagnostics.append(Diagnostic(location, message, warning=warning))

    def _explain_unknown_name(self, name: str) -> str | None:
        """Return a message for a name that exists elsewhere, but is not in scope here."""
        if name in self._parent_names:
            parent = self._parent_names[name]
            return f"`{name}` is visible only inside `{parent}`; give that block an `output`, and read `{parent}`"
        if name in _AVAILABLE_ONLY_INSIDE:
            return f"`{name}` exists only inside {_AVAILABLE_ONLY_INSIDE[name]}"
        return None

    def _check_value(self, value: object, scope: _StaticScope, use: Use | None = None) -> StaticType:
        """Check the templates at any depth in `value`. `use` is set if the value goes to a tool."""
        match value:
            case Template():
                return self._check_template(value, scope, use)
            case Count():
                return self._check_value(value.root, _StaticScope({"inputs": self._inputs}))
            case DataTemplate():
                return self._check_value(value.root, scope, use)
            case dict():
                fields = {key: self._check_value(item, scope, use) for key, item in value.items()}
                return StaticType("record", fields, is_declared=False)
            case list():
                for item in value:
                    self._check_value(item, scope, use)
                return list_type(ANY)
            case _:
                return ANY

    def _check_template(self, template: Template, scope: _StaticScope, use: Use | None) -> StaticType:
        checker = TemplateChecker(template, self.diagnostics, self._explain_unknown_name, self._workflow.prompts)
        result = checker.check(scope.types, scope.guards)
        if template.tree is None:
            return result
        finder = NullFinder(checker.types)
        if use:
            self.diagnostics.extend(check_nulls(template, use, finder, scope.non_null))
        return replace(result, is_nullable=any(finder.find_in_value(template.tree, scope.non_null)))

    def _check_condition(self, condition: Template | None, scope: _StaticScope) -> None:
        if condition is None:
            return
        if self._check_value(condition, scope).kind == "text":
            message = 'this condition returns text, and even "false" would count as true'
            self._report(condition.location, f"{message}; compare it with a value, or use a `boolean`")
            return
        for name in find_boolean_operands(condition.tree):
            if scope.types.get(name) == UNTYPED_REPLY:
                message = f'`{name}` is the text of a reply, which always counts as true, even if it is "false"'
                self._report(
                    condition.locate_word(name, 1), f"{message}; give that node `returns: boolean`", warning=True
                )

    def _check_tool(self, tool: Tool, settings_scope: _StaticScope) -> None:
        args = ANY
        if tool.known_params:
            args = replace(convert_schema(tool.known_params.json), hint="declare it under `params`")
        if args.kind == "record":
            args = replace(args, fields=dict.fromkeys(tool.bound, ANY) | dict(args.fields))
        scope = settings_scope.with_names({"args": args})
        for template in tool.templates():
            is_condition = template in (tool.only_if, tool.ask_if)
            use = None if is_condition else get_use(tool, template)
            self._check_value(template, scope.without_nulls(tool.only_if), use)
        self._check_condition(tool.only_if, scope)
        self._check_condition(tool.ask_if, scope)

    def _check_block(self, block: Block, flow: ControlFlow, outer_scope: _StaticScope) -> StaticType:
        types = self._get_declared_types(block)  # Each is replaced by the inferred type once its node is checked.
        meta = record_type({**outer_scope.types["meta"].fields, **dict.fromkeys(block.nodes, META)})
        block_scope = outer_scope.with_names({"meta": meta})

        def build_scope(available: Availability | None, position: int) -> _StaticScope:
            return block_scope.with_names(_NodeResults(flow, types, available, position))

        for position, node in enumerate(block.order):
            scope = build_scope(flow.before.get(position), position)
            self._check_condition(node.if_, scope)
            guards = narrow(node.if_, True)
            types[node.name] = self._check_node(node, scope.with_guards(guards).without_nulls(node.if_))
            for route in node.next:
                route_scope = build_scope(flow.after(position), position + 1)
                self._check_condition(route.when, route_scope.with_guards(guards))
                self._check_value(route.max, scope)
                if not route.max:
                    guards |= narrow(route.when, False)

        if isinstance(block, Loop):
            self._check_end_of_round(block, build_scope(flow.at_end, flow.end_position))
        if block.has("output"):
            return self._check_value(block.output, build_scope(flow.at_exit, flow.end_position))
        last_node_always_runs = flow.at_exit is not None and flow.at_exit.always_has(flow.end_position - 1)
        return types[block.order[-1].name] if last_node_always_runs else ANY

    def _check_node(self, node: AnyNode, scope: _StaticScope) -> StaticType:
        match node:
            case ValueNode():
                return self._check_value(node.value, scope)
            case LoopNode():
                return self._check_loop(node.loop, scope)
            case ForEachNode():
                return self._check_for_each(node.for_each, scope)
            case PromptNode():
                self._check_prompt(node, scope)
            case ToolNode():
                self._check_value(node.args, scope, "data")
            case AskNode():
                self._check_ask(node, scope)
            case FailNode():
                self._check_value(node.fail, scope)
            case WorkflowNode():
                self._check_value(node.with_, scope)
            case InvalidNode():
                pass  # The parser has reported it.
            case _:
                assert_never(node)
        return self._get_declared_type(node)

    def _check_prompt(self, node: PromptNode, scope: _StaticScope) -> None:
        examples = [[example.user, example.assistant] for example in node.examples]
        self._check_value([node.prompt, node.system, node.max_steps, examples], scope)
        for path in find_templates(node.attach):
            self._check_attachment(path, scope)
        for check in node.check:
            check_scope = scope.with_names({"result": self._get_declared_type(node)})
            self._check_condition(check.that, check_scope)
            self._check_value(check.else_, check_scope)

    def _check_attachment(self, path: Template, scope: _StaticScope) -> None:
        value_type = self._check_value(path, scope)
        path_type = value_type.item or value_type
        is_restricted = path_type.is_safe_path or path_type.choices
        if path.is_expression and path_type.kind == "text" and not is_restricted:
            message = "this path is free text, so whoever writes it can send any image or PDF on the disk to the model"
            self._report(path.location, f"{message}; use a `file` input, or an `enum`", warning=True)

    def _check_ask(self, node: AskNode, scope: _StaticScope) -> None:
        self._check_value(node.ask, scope)
        if node.choices:
            choices = self._check_value(node.choices, scope)
            if choices.kind not in ("any", "list") or not node.choices.root:
                self._report(
                    node.locate("choices"), "`choices` must be a list of one or more items, such as `[red, blue]`"
                )

    def _check_loop(self, loop: Loop, scope: _StaticScope) -> StaticType:
        self._check_value(loop.max, scope)
        flow = ControlFlow(loop)
        results = _NodeResults(flow, self._get_declared_types(loop), flow.at_end, flow.end_position)
        finished_round = record_type({**results, "meta": record_type(dict.fromkeys(loop.nodes, META))})
        loop_names = {
            "round": SCALAR,
            "previous": replace(finished_round, null_reason="is null in round 1", is_nullable=True),
            "rounds": list_type(finished_round),
        }
        # A guard on an outer loop's `previous` says nothing about this loop's.
        guards = frozenset(chain for chain in scope.guards if chain[0] not in loop_names)
        return self._check_block(loop, flow, replace(scope, guards=guards).with_names(loop_names))

    def _check_end_of_round(self, loop: Loop, scope: _StaticScope) -> None:
        self._check_condition(loop.until, scope)
        if loop.best and self._check_value(loop.best, scope).kind not in ("any", "scalar"):
            self._report(loop.best.location, "`best` must be a number, such as `review.score`")

    def _check_for_each(self, for_each: ForEach, scope: _StaticScope) -> StaticType:
        self._check_value([for_each.max, for_each.concurrency], scope)
        items = self._check_value(for_each.over, scope)
        if items.kind not in ("any", "list"):
            hint = 'a prompt returns one with `returns: "string[]"`'
            if list_fields := [name for name, field in items.fields.items() if field.kind == "list"]:
                hint = f"did you mean its field `{list_fields[0]}`?"
            self._report(for_each.locate("over"), f"`over` must be a list; {hint}")
        item_scope = scope.with_names({for_each.as_: items.item or ANY, "index": SCALAR})
        return list_type(self._check_block(for_each, ControlFlow(for_each), item_scope))

    def _get_declared_types(self, block: Block) -> dict[str, StaticType]:
        return {node.name: self._get_declared_type(node) for node in block.order}

    def _get_declared_type(self, node: AnyNode) -> StaticType:
        """Return the type of a node's result, as far as it is known without looking at the node's templates."""
        match node:
            case PromptNode() | AskNode():
                if node.has_errors:
                    return ANY
                if node.returns:
                    return convert_schema(node.returns.json)
                return UNTYPED_REPLY if isinstance(node, PromptNode) else ANY
            case ToolNode():
                tool = self._workflow.tool(node.tool)
                return convert_schema(tool.known_result) if tool and not tool.fallback else ANY
            case WorkflowNode():
                return self._outputs[id(node.workflow.workflow)]
            case ValueNode() | LoopNode() | ForEachNode() | FailNode() | InvalidNode():
                return ANY
            case _:
                assert_never(node)
