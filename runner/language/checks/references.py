"""Every name and field that a file's templates read."""

from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from runner.language.checks.control_flow import Flow, Known
from runner.language.checks.expressions import Inspection
from runner.language.checks.narrowing import NONE, Guards, given
from runner.language.checks.static_types import ANY, META, RUN, SCALAR, TEXT, StaticType, list_of, record, shape_of
from runner.language.diagnostics import Diagnostic
from runner.language.jinja_ast import operands_of
from runner.language.nodes import (
    AskNode,
    Block,
    FailNode,
    ForEach,
    ForEachNode,
    Loop,
    LoopNode,
    Node,
    PromptNode,
    ToolNode,
    ValueNode,
    WorkflowNode,
)
from runner.language.templates import Count, Template, Tree, templates_in
from runner.language.tools import Tool
from runner.language.workflow import Workflow

_ONLY_IN = {
    "env": "`models` and `tools`, so that a secret cannot reach a prompt",
    "args": "a tool",
    "prompts": "nodes, so a shared prompt cannot call another",
    "loop": "a `{% for %}`; in a `loop` node use `round`, and in a `for_each` use `index`",
    "result": "a `check`",
    **dict.fromkeys(("round", "rounds", "previous"), "a `loop`"),
    **dict.fromkeys(("item", "index"), "a `for_each`"),
}
_UNTYPED = replace(TEXT, hint="give that node `returns` with this field")


@dataclass(frozen=True)
class View:
    """What is in scope at one place, and what the conditions around it prove."""

    shapes: Mapping[str, StaticType]
    guards: Guards = NONE

    def plus(self, shapes: Mapping[str, StaticType] | None = None, guards: Guards = NONE) -> "View":
        return View(ChainMap(shapes, self.shapes) if shapes else self.shapes, self.guards | guards)  # type: ignore[arg-type]


class _Results(Mapping[str, StaticType]):
    """A block's nodes, as seen from one place on its paths."""

    def __init__(self, flow: Flow, shapes: Mapping[str, StaticType], known: Known | None, reader: int) -> None:
        self.flow, self.shapes, self.known, self.reader = flow, shapes, known, reader

    def __getitem__(self, name: str) -> StaticType:
        block = self.flow.block
        bit = 1 << block.position[name]
        if self.known is None or self.known.always & bit:
            return self.shapes[name]
        if self.known.sometimes & bit:
            return self.shapes[name].unless(self.flow.why_absent(block.nodes[name], self.reader))
        if block.position[name] < self.reader:
            return self.shapes[name].unless("no path runs it before this")
        mend = f"the last round's is `previous.{name}`" if isinstance(block, Loop) else "move it up"
        return self.shapes[name].unless(f"it has not run yet ({mend})")

    def __iter__(self) -> Iterator[str]:
        return iter(self.shapes)

    def __len__(self) -> int:
        return len(self.shapes)


def check_references(workflow: Workflow, outputs: dict[int, StaticType]) -> list[Diagnostic]:
    """`outputs` has those of the files that it runs, by their `id`, and gets its own."""
    references = _References(workflow, outputs)
    outputs[id(workflow)] = references.check_all()
    return references.faults


class _References:
    def __init__(self, workflow: Workflow, outputs: Mapping[int, StaticType]) -> None:
        self.workflow, self.outputs = workflow, outputs
        self.faults: list[Diagnostic] = []
        self.holder = {inner: node.name for node in workflow.walk() if node.block for inner in node.block.nodes}
        unreadable = workflow.has("inputs") and "inputs" not in workflow.model_fields_set
        inputs = shape_of(workflow.inputs.json, of_inputs=True)
        self.inputs = ANY if unreadable else replace(inputs, hint="declare it under `inputs`")

    def check_all(self) -> StaticType:
        workflow, settings = self.workflow, View({"inputs": self.inputs, "env": ANY})
        for prompt in workflow.prompts.values():
            arguments = dict.fromkeys(prompt.names - {"env", "prompts"}, ANY)
            self.shape(prompt, View(arguments | {"inputs": self.inputs, "run": RUN}))
        for model in workflow.models.values():
            self.shape(list(model.templates()), settings)
        for tool in workflow.tools.values():
            self.tool(tool, settings)
        prompts = record(dict.fromkeys(workflow.prompts, ANY), "declare it under `prompts`")
        view = View({"inputs": self.inputs, "run": RUN, "prompts": prompts, "meta": record({})})
        return self.block(workflow, Flow(workflow), view)

    def unknown(self, name: str) -> str | None:
        if name in self.holder:
            return f"`{name}` is inside `{self.holder[name]}`; read `{self.holder[name]}`, and give it an `output`"
        return f"`{name}` exists only inside {_ONLY_IN[name]}" if name in _ONLY_IN else None

    def shape(self, part: Any, view: View) -> StaticType:
        """Checks the templates in `part`, and gives the shape of its value."""
        if isinstance(part, Template):
            return Inspection(part, self.faults, self.unknown, self.workflow.prompts).shape(view.shapes, view.guards)
        if isinstance(part, Count):
            return self.shape(part.root, View({"inputs": self.inputs}))
        if isinstance(part, Tree):
            return self.shape(part.root, view)
        if isinstance(part, dict):
            return StaticType("record", {key: self.shape(item, view) for key, item in part.items()}, declared=False)
        if isinstance(part, list):
            for item in part:
                self.shape(item, view)
            return list_of(ANY)
        return ANY

    def condition(self, condition: Template | None, view: View) -> None:
        if condition and self.shape(condition, view).kind == "text":
            message = 'this condition gives text, and even "false" would count as true'
            self.faults.append(Diagnostic(condition.location, f"{message}; compare it, or use a `boolean`"))
        elif condition:
            for name in operands_of(condition.tree):
                if view.shapes.get(name) == _UNTYPED:
                    message = f'`{name}` is a reply\'s text, which always counts as true, even "false"'
                    mend = "give that node `returns: boolean`"
                    self.faults.append(Diagnostic(condition.place_of(name, 1), f"{message}; {mend}", warning=True))

    def attached(self, path: Template, view: View) -> None:
        shape = self.shape(path, view)
        shape = shape.item or shape
        if path.is_expression and shape.kind == "text" and not (shape.is_sound_path or shape.choices):
            message = "whoever writes this text can have any image or PDF on the disk sent to the model"
            self.faults.append(Diagnostic(path.location, f"{message}; use a `file` input, or an `enum`", warning=True))

    def tool(self, tool: Tool, settings: View) -> None:
        params = tool.known_params
        args = replace(shape_of(params.json), hint="declare it under `params`") if params else ANY
        if args.kind == "record":
            args = replace(args, fields=dict.fromkeys(tool.bound, ANY) | dict(args.fields))
        view = settings.plus({"args": args})
        self.shape(list(tool.templates()), view)
        self.condition(tool.only_if, view)
        self.condition(tool.ask_if, view)

    def block(self, block: Block, flow: Flow, outer: View) -> StaticType:
        shapes = {name: self.declared(node) for name, node in block.nodes.items()}
        metas = outer.shapes["meta"].fields
        outer = outer.plus({"meta": record({**metas, **dict.fromkeys(block.nodes, META)})})

        def view(known: Known | None, reader: int = flow.end) -> View:
            return outer.plus(_Results(flow, shapes, known, reader))

        for index, node in enumerate(block.order):
            before = view(flow.before.get(index), index)
            self.condition(node.if_, before)
            guards = given(node.if_, True)
            shapes[node.name] = self.node(node, before.plus(guards=guards))
            for route in node.next:
                self.condition(route.when, view(flow.after(index), index + 1).plus(guards=guards))
                self.shape(route.max, before)
                guards |= NONE if route.max else given(route.when, False)
        if isinstance(block, Loop):
            self.condition(block.until, view(flow.before.get(flow.end)))
            if block.best and self.shape(block.best, view(flow.before.get(flow.end))).kind not in ("any", "scalar"):
                self.faults.append(
                    Diagnostic(block.best.location, "`best` has to give a number, such as `review.score`")
                )
        if block.has("output"):
            return self.shape(block.output, view(flow.at_exit()))
        last, known = block.order[-1].name, flow.at_exit()
        return shapes[last] if known and known.always >> (flow.end - 1) & 1 else ANY

    def node(self, node: Node, view: View) -> StaticType:
        match node:
            case PromptNode():
                examples = [[example.user, example.assistant] for example in node.examples]
                self.shape([node.prompt, node.system, node.max_steps, examples], view)
                for path in templates_in(node.attach):
                    self.attached(path, view)
                for check in node.check:
                    self.condition(check.that, view.plus({"result": self.declared(node)}))
                    self.shape(check.else_, view.plus({"result": self.declared(node)}))
            case ValueNode():
                return self.shape(node.value, view)
            case LoopNode():
                return self.loop(node.loop, view)
            case ForEachNode():
                return self.for_each(node.for_each, view)
            case ToolNode():
                self.shape(node.args, view)
            case AskNode():
                self.shape(node.ask, view)
                if node.choices and (
                    self.shape(node.choices, view).kind not in ("any", "list") or not node.choices.root
                ):
                    self.faults.append(
                        Diagnostic(node.at("choices"), "`choices` has to give a list, such as `[red, blue]`")
                    )
            case FailNode():
                self.shape(node.fail, view)
            case WorkflowNode():
                self.shape(node.with_, view)
        return self.declared(node)

    def loop(self, loop: Loop, view: View) -> StaticType:
        self.shape(loop.max, view)
        flow, declared = Flow(loop), {name: self.declared(node) for name, node in loop.nodes.items()}
        results = dict(_Results(flow, declared, flow.before.get(flow.end), flow.end))
        earlier = record(results | {"meta": record(dict.fromkeys(loop.nodes, META))})
        names = {"round": SCALAR, "previous": replace(earlier, null="is null in round 1"), "rounds": list_of(earlier)}
        inside = frozenset(chain for chain in view.guards if chain[0] not in names)
        return self.block(loop, flow, View(view.plus(names).shapes, inside))

    def for_each(self, each: ForEach, view: View) -> StaticType:
        self.shape([each.max, each.concurrency], view)
        items = self.shape(each.over, view)
        if items.kind not in ("any", "list"):
            lists = [name for name, part in items.fields.items() if part.kind == "list"]
            mend = f"did you mean its field `{lists[0]}`?" if lists else 'a prompt gives one with `returns: "string[]"`'
            self.faults.append(Diagnostic(each.at("over"), f"`over` has to give a list; {mend}"))
        return list_of(self.block(each, Flow(each), view.plus({each.as_: items.item or ANY, "index": SCALAR})))

    def declared(self, node: Node) -> StaticType:
        if isinstance(node, ToolNode) and (tool := self.workflow.tool(node.tool)) and not tool.fallback:
            return shape_of(tool.known_result)
        if isinstance(node, WorkflowNode):
            return self.outputs[id(node.workflow.workflow)]
        if not isinstance(node, PromptNode | AskNode) or node.faulty:
            return ANY
        return shape_of(node.returns.json) if node.returns else _UNTYPED if isinstance(node, PromptNode) else ANY
