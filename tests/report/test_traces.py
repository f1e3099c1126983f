import asyncio
import gc
import json
import os
import socket
import subprocess
import sys
import textwrap
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest
from opentelemetry.sdk.trace import TracerProvider

import runner
from runner.report.traces.spans import RunSpans
from tests.cli.command import cli
from tests.mcp_server.served import served
from tests.models.providers import Answer
from tests.project import KEY, calls, said
from tests.report.collector import attributes, over_grpc, over_http

CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
ENDPOINT = "OTEL_EXPORTER_OTLP_ENDPOINT"
ONE = "nodes: {a: {value: 1}}"
PAYING = """
name: till
inputs: {wish: {type: string, default: Pay Mina}}
tools:
  pay: {python: "shop.py:pay", risk: critical}
  crash: {python: "shop.py:crash", risk: read, retry: {attempts: 2}}
nodes:
  clerk: {system: Be brief., prompt: "{{ inputs.wish }}", tools: [pay, crash], history: talk}
"""


@pytest.fixture
def collector(project, monkeypatch):
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)
    with over_http() as collector:
        monkeypatch.setenv(ENDPOINT, collector.url)
        monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", f"test={project.folder.name}")  # a port may be reused
        yield collector


def outline(text):
    return textwrap.dedent(text).strip().splitlines()


def test_the_tree_of_parallel_nodes_retries_and_a_workflow_as_a_tool(project, model, collector):
    project.write(
        "finder.yaml",
        """
        description: Finds a thing.
        inputs: {item: string}
        tools: {look: {python: "shop.py:look", risk: read}}
        nodes: {찾기: {tool: look, args: {item: "{{ inputs.item }}"}}}
        """,
    )
    busy = [Answer([b'{"error": {"message": "busy"}}'], 503, {"Retry-After": "0"})]

    def reply(body):
        if said(body) == "boss":
            return calls(("finder", {"item": "tea"}), ("absent", {}))
        return busy.pop() if said(body) == "side" and busy else "fine"

    model.answers(reply)
    result = project.run("""
        name: team
        models: {default: {price: {input: 1000, output: 1000}}}
        tools: {finder: {workflow: finder.yaml}}
        nodes:
          boss: {prompt: boss, tools: [finder]}
          side: {prompt: side}
          polish: {after: [boss, side], loop: {max: 2, best: round, nodes: {draft: {value: x}}}}
    """)
    found = collector.outline()
    found.remove("    execute_tool absent (failed)")  # in parallel with the other call
    assert found == outline("""
        invoke_workflow team
          invoke_agent boss
            chat fake
            execute_tool finder
              node 찾기
                execute_tool look
            chat fake
          node side
            chat fake (failed)
            chat fake
          node polish
            node draft
            node draft
    """)
    assert {span["runner.run"] for span in collector.spans} == {result.run}
    (boss,), (side,), (polish,) = map(collector.named, ("invoke_agent boss", "node side", "node polish"))
    assert (boss["gen_ai.operation.name"], boss["gen_ai.agent.name"]) == ("invoke_agent", "boss")
    assert side.raw.start_time_unix_nano < boss.raw.end_time_unix_nano
    assert [attributes(event)["runner.score"] for event in polish.raw.events] == [1, 2]
    assert [span["runner.path"] for span in collector.named("node draft")] == ["polish[1]/draft", "polish[2]/draft"]
    retry = [span for span in collector.named("chat") if span["runner.path"] == "side"][1]
    assert retry.raw.kind == retry.raw.SPAN_KIND_CLIENT
    assert attributes(retry.raw) == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "fake",
        "gen_ai.response.finish_reasons": ["stop"],
        "gen_ai.response.model": "fake",
        "gen_ai.usage.cache_read.input_tokens": 20,
        "gen_ai.usage.input_tokens": 30,
        "gen_ai.usage.output_tokens": 7,
        "runner.attempt": 2,
        "runner.path": "side",
        "runner.run": result.run,
        "runner.status": "ok",
        "runner.usd": pytest.approx(0.037),
        "server.address": "127.0.0.1",
        "server.port": urlsplit(model.url).port,
    }
    (finder,), (absent,) = collector.named("execute_tool finder"), collector.named("execute_tool absent")
    assert finder["gen_ai.tool.call.id"] == next(e["calls"][0]["id"] for e in project.events() if "calls" in e)
    assert absent["error.type"] == "refused"
    assert collector.resource["service.name"] == "runner"


def test_a_pause_and_its_resume_are_two_traces_without_any_text(project, model, collector):
    model.says(calls(("pay", {"to": "Mina"}), text="Mina is owed"), calls(("crash", {"to": "Mina"})), "Paid Mina")
    paused = project.run(PAYING)
    runner.approve(paused.pending[0].id)
    assert runner.resume(paused.run).status == "done"
    assert collector.outline() == outline("""
        invoke_workflow till (paused)
          invoke_agent clerk (paused)
            chat fake
        invoke_workflow till
          invoke_agent clerk
            execute_tool pay
            chat fake
            execute_tool crash (failed)
            execute_tool crash (failed)
            chat fake
    """)
    first, second = collector.named("invoke_workflow")
    assert (first["runner.resumed"], second["runner.resumed"], first["error.type"]) == (False, True, None)
    assert attributes(collector.named("invoke_agent clerk")[0].raw.events[0])["runner.id"] == paused.pending[0].id
    for words in ("Mina", "brief", "broken"):
        assert words not in str(collector.requests)


def test_on_request_spans_hold_whole_masked_conversations(project, model, collector, monkeypatch):
    monkeypatch.setenv(CAPTURE, "SPAN_ONLY")
    model.says("네", calls(("pay", {"to": KEY})), calls(("crash", {"to": "x"})), "Paid")
    project.run(PAYING, {"wish": "안녕"}, thread="t")
    paused = project.run(PAYING, thread="t")
    runner.approve(paused.pending[0].id)
    runner.resume(paused.run)
    chats, masked = collector.named("chat"), "[secret:OPENAI_API_KEY]"
    assert [len(json.loads(span["gen_ai.input.messages"])) for span in chats] == [2, 4, 6, 8]
    call = model.requests[2]["messages"][-1]["tool_call_id"]
    assert [(m["role"], *m["parts"]) for m in json.loads(chats[2]["gen_ai.input.messages"])] == [
        ("system", {"type": "text", "content": "Be brief."}),
        ("user", {"type": "text", "content": "안녕"}),
        ("assistant", {"type": "text", "content": "네"}),
        ("user", {"type": "text", "content": "Pay Mina"}),
        ("assistant", {"type": "tool_call", "id": call, "name": "pay", "arguments": {"to": masked}}),
        ("tool", {"type": "tool_call_response", "id": call, "response": f"paid {masked} 1"}),
    ]
    answer = [{"role": "assistant", "parts": [{"type": "text", "content": "Paid"}], "finish_reason": "stop"}]
    for span in (chats[-1], collector.named("invoke_workflow")[-1]):
        assert (json.loads(span["gen_ai.output.messages"]), span["gen_ai.conversation.id"]) == (answer, "t")
    pay, crash, _ = collector.named("execute_tool")
    assert json.loads(pay["gen_ai.tool.call.arguments"]) == {"to": masked}
    assert json.loads(pay["gen_ai.tool.call.result"]) == f"paid {masked} 1"
    assert "the till is broken" in crash.raw.status.message
    assert KEY not in str(collector.requests)


def test_a_failed_run_and_its_resume_after_an_edit_of_finished_nodes(project, model, collector):
    model.answers(lambda body: "same")
    flow = "nodes: {each: {for_each: {over: '[1]', nodes: {ask: {prompt: %s}}}}, last: {%s}}"
    failed = project.run(flow % ("one", "fail: broken"))
    project.write("flow.yaml", flow % ("two", "value: 1, after: [each]"))
    assert runner.resume(failed.run).status == "done"
    assert collector.outline() == outline("""
        invoke_workflow flow.yaml (failed)
          node each
            node ask
              chat fake
          node last (failed)
        invoke_workflow flow.yaml
          node each
            node ask
              chat fake
          node last
    """)
    assert collector.named("node each")[1].raw.end_time_unix_nano == collector.named("chat")[1].raw.end_time_unix_nano


def test_an_interrupted_command_ends_and_sends_its_open_spans(project, collector):
    flow = (
        "{tools: {look: {python: 'shop.py:look', risk: read}}, nodes: {a: {tool: look, args: {item: x, seconds: 60}}}}"
    )
    process = project.start("run", project.write("flow.yaml", flow))
    while not project.effects:
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.05)
    process.terminate()
    assert project.finish(process).code == 130
    assert collector.outline() == outline("""
        invoke_workflow flow.yaml (interrupted)
          node a (interrupted)
            execute_tool look (interrupted)
    """)


def test_a_batch_gives_each_row_a_trace_and_keeps_none(project, model, collector):
    held = []

    def reply(body):
        held.append(sum(type(thing) is RunSpans for thing in gc.get_objects()) if said(body) == "39" else 0)
        return "fine"

    model.answers(reply)
    project.write("flow.yaml", "{inputs: {n: string}, nodes: {a: {prompt: '{{ inputs.n }}'}}}")
    project.write("rows.csv", "n\n" + "\n".join(map(str, range(40))))
    assert cli("batch", "flow.yaml", "rows.csv", "--out", "out.csv", "--concurrency", 4).code == 0
    assert collector.outline() == ["invoke_workflow flow.yaml", "  node a", "    chat fake"] * 40
    assert len({(span.raw.trace_id, span["runner.run"]) for span in collector.spans}) == 40
    assert 1 <= max(held) <= 4


def test_a_run_joins_the_trace_of_its_caller(project, collector):
    async def over_mcp():
        async with served(project, "flow.yaml") as client:
            await client.call_tool("flow", meta={"traceparent": f"00-{'ab' * 16}-{'cd' * 8}-01"})

    with TracerProvider().get_tracer("shop").start_as_current_span("checkout") as outer:
        project.run(ONE)
    asyncio.run(over_mcp())
    called, serving = (span.raw for span in collector.named("invoke_workflow"))
    assert int.from_bytes(called.parent_span_id) == outer.get_span_context().span_id
    assert (serving.trace_id.hex(), serving.parent_span_id.hex()) == ("ab" * 16, "cd" * 8)


@pytest.mark.parametrize(("protocol", "receiver"), [("grpc", over_grpc), ("http/protobuf", over_http)])
def test_both_protocols_carry_headers_and_more_text_than_one_request_holds(project, collector, protocol, receiver):
    project.write(
        "flow.yaml",
        """
        tools: {say: {command: [echo, hello], risk: read}, look: {python: "shop.py:look", risk: read}}
        nodes:
          each: {for_each: {over: "range(8) | list", nodes: {a: {tool: look, args: {item: "{{ '가' * 100000 }}"}}}}}
          said: {tool: say, after: [each]}
        """,
    )
    with receiver() as other:
        env = {ENDPOINT: other.url, "OTEL_EXPORTER_OTLP_PROTOCOL": protocol, CAPTURE: "true"}
        env |= {"OTEL_EXPORTER_OTLP_HEADERS": "x-team=tea%20shop", "OTEL_SERVICE_NAME": "desk"}
        ended = project.cli("run", "flow.yaml", "-q", env=env)
    assert (ended.code, ended.out, ended.err) == (0, "hello\n", "")
    assert len(other.outline()) == 20
    assert (other.headers["x-team"], other.resource["service.name"]) == ("tea shop", "desk")


def test_a_dead_collector_costs_one_warning(project, collector):
    file = project.write("flow.yaml", ONE)
    processes = {}
    with ExitStack() as sockets:
        # In parallel, because each process waits for the whole flush timeout.
        for protocol, listens in [("grpc", False), ("http/protobuf", False), ("http/protobuf", True)]:
            dead = sockets.enter_context(socket.socket())
            dead.bind(("127.0.0.1", 0))
            if listens:
                dead.listen()
            env = {
                ENDPOINT: f"http://127.0.0.1:{dead.getsockname()[1]}",
                "OTEL_EXPORTER_OTLP_PROTOCOL": protocol,
                "OTEL_EXPORTER_OTLP_TIMEOUT": "900",
            }
            processes[protocol, listens] = project.start("run", file, "-q", env=env)
        for case, process in processes.items():
            ended = project.finish(process)
            assert (ended.code, ended.out) == (0, "1\n"), case
            (line,) = ended.err.splitlines()
            assert line.startswith("traces may not have reached the collector"), case


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"OTEL_EXPORTER_OTLP_PROTOCOL": "http/json"}, "use one of `http/protobuf`, `grpc`"),
        ({"OTEL_TRACES_EXPORTER": "zipkin"}, "cannot be `zipkin`"),
        ({ENDPOINT: "{address}"}, "must start with `http://`"),
        ({"OTEL_BSP_MAX_QUEUE_SIZE": "-1"}, "max_queue_size"),
        ({"OTEL_EXPORTER_OTLP_HEADERS": "Bearer hunter2"}, "`name=value,name=value`"),
    ],
)
def test_an_invalid_variable_is_named_and_stops_no_run(project, collector, monkeypatch, variables, words):
    for name, value in variables.items():
        monkeypatch.setenv(name, value.format(address=collector.url.removeprefix("http://")))
    ended = cli("run", project.write("flow.yaml", ONE))
    assert (ended.code, ended.out) == (0, "1\n")
    assert words in ended.err
    assert "hunter2" not in ended.err


def test_nothing_is_imported_unless_asked_and_a_missing_extra_is_named(project, collector):
    script = f"""
        import os, sys, runner

        for variables in ({{"{ENDPOINT}": ""}}, {{"OTEL_SDK_DISABLED": "true"}}, {{"OTEL_TRACES_EXPORTER": "none"}}):
            before = dict(os.environ)
            os.environ.update(variables)
            assert runner.run("flow.yaml").output == 1
            os.environ.clear()
            os.environ.update(before)
        assert "opentelemetry" not in sys.modules
        sys.modules["opentelemetry.sdk"] = None
        assert runner.run("flow.yaml").output == 1
    """
    project.write("flow.yaml", ONE)
    ended = subprocess.run([sys.executable, project.write("use.py", script)], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    assert '".[otel]"' in ended.stderr
    assert collector.requests == []
