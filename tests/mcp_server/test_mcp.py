"""`runner mcp` in a process of its own, called by the official client."""

import asyncio
import json
import os
import signal

import pytest
from mcp import MCPError

import runner
from runner.runtime.queries import get_run, list_runs
from tests.cli.command import cli
from tests.mcp_server.served import served
from tests.project import KEY, said

PNG = b"\x89PNG\r\n\x1a\n"
GREET = """
name: 인사
description: Greets somebody.
inputs:
  이름: {type: string, description: Whom to greet.}
  times: {type: integer, minimum: 1, default: 1}
nodes:
  greeting: {prompt: "Greet {{ inputs.이름 }} {{ inputs.times }}x"}
"""
REFUND = """
name: Refund an order
inputs: {amount: integer}
tools: {pay: {python: "shop.py:pay", risk: critical}}
nodes:
  paid: {tool: pay, args: {to: Mina, amount: "{{ inputs.amount }}"}}
"""
GATED = """
tools: {wait: {command: [sh, -c, "until [ -e open ]; do sleep 0.05; done"], risk: read}}
nodes: {waited: {tool: wait}}
"""
SLOW = """
tools: {wait: {command: [sh, -c, "echo $$ > pid.tmp; mv pid.tmp pid; exec sleep 60"], risk: read}}
nodes: {waited: {tool: wait}}
"""


def text(result):
    return "\n".join(part.text for part in result.content)


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.02)


def is_alive(project):
    return os.access(f"/proc/{(project.folder / 'pid').read_text().strip()}", os.F_OK)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_workflows_are_typed_tools(project, model, mode):
    project.write("greet.yaml", GREET)
    project.write("refund.yaml", REFUND)
    project.write("요약/workflow.yaml", "nodes: {a: {value: {n: 1}}}")
    model.answers(lambda body: f"안녕! {said(body)}", lambda body: 0.3 * ("민아" in said(body)))
    steps = []

    async def on_progress(progress, total, message):
        if not message.startswith("still running"):
            steps.append(message)

    async def talk():
        async with served(project, "greet.yaml", "refund.yaml", "요약", "./greet.yaml", mode=mode) as client:
            greet, refund, summary, last = (await client.list_tools()).tools
            assert (greet.name, greet.title, greet.description) == ("greet", "인사", "Greets somebody.")
            assert greet.input_schema == runner.load("greet.yaml").inputs
            assert (refund.name, summary.title, last.name) == ("Refund_an_order", "요약", "run_result")
            assert summary.name.isascii()
            assert (await client.call_tool(summary.name)).structured_content["output"] == {"n": 1}
            first, second = await asyncio.gather(
                client.call_tool("greet", {"이름": "민아"}, progress_callback=on_progress),
                client.call_tool("greet", {"이름": "@shop.py", "times": 2}),
            )
            assert (text(first), text(second)) == ("안녕! Greet 민아 1x", "안녕! Greet @shop.py 2x")
            assert not first.is_error
            assert first.structured_content["usage"]["model_calls"] == 1
            assert steps == [f"run {first.structured_content['run']} started", "greeting: ok"]
            wrong = await client.call_tool("greet", {"times": 0})
            assert wrong.is_error
            assert "`이름` is missing" in text(wrong)
            assert "`times`" in text(wrong)
            with pytest.raises(MCPError, match="did you mean `greet`"):
                await client.call_tool("greed")

    asyncio.run(talk())
    assert len(list_runs()) == 3


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_progress_continues_during_one_long_node(project, mode):
    project.write("gated.yaml", GATED)
    updates = []

    async def on_progress(progress, total, message):
        updates.append((progress, message))
        if message.startswith("still running"):
            project.write("open", "")

    async def talk():
        async with served(project, "gated.yaml", mode=mode) as client:
            return await client.call_tool("gated", progress_callback=on_progress)

    assert asyncio.run(talk()).structured_content["status"] == "done"
    assert [progress for progress, _ in updates] == list(range(1, len(updates) + 1))
    assert updates[-1][1] == "waited: ok"


def test_only_a_person_continues_a_paused_or_stopped_run(project, model):
    project.write("refund.yaml", REFUND)
    project.write("two.yaml", "nodes: {a: {prompt: one}, b: {prompt: '{{ a }}'}}")
    model.answers(lambda body: "word")
    other = project.run("nodes: {a: {value: private}}").run

    async def talk():
        async with served(project, "refund.yaml", "two.yaml", "--budget", "model_calls=1") as client:
            paused = await client.call_tool("Refund_an_order", {"amount": 30})
            run, (item,) = paused.structured_content["run"], paused.structured_content["pending"]
            assert (paused.is_error, paused.structured_content["status"]) == (False, "paused")
            assert paused.structured_content["message"] == text(paused)
            for words in (f"Run {run} is paused", f"cd {project.folder}", f"runner approve {item['id']}", "amount: 30"):
                assert words in text(paused)
            for tool, arguments in [
                ("Refund_an_order", {"amount": 30, "approve": "critical"}),
                ("two", {"budget": {"model_calls": 9}}),
                ("run_result", {"run": run, "approve": item["id"]}),
            ]:
                assert "is unknown" in text(await client.call_tool(tool, arguments))
            for name in (other, "last", run[:6], "", "nothing"):
                assert text(await client.call_tool("run_result", {"run": name})).startswith(
                    "no workflow of this server"
                )

            runner.approve(item["id"], args={"to": "Mina", "amount": 20})
            assert f"runner resume {run}" in text(await client.call_tool("run_result", {"run": run}))
            assert project.effects == []
            await runner.aresume(run)
            assert text(await client.call_tool("run_result", {"run": run})) == "paid Mina 20"

            stopped = await client.call_tool("two")
            assert (stopped.is_error, stopped.structured_content["status"]) == (True, "limit")
            assert "model_calls=1" in text(stopped)

    asyncio.run(talk())
    assert (project.effects, len(model.requests)) == (["pay Mina 20"], 1)


def test_an_agent_names_only_files_in_the_given_folder(project, model):
    project.write(
        "see.yaml",
        """
        inputs:
          photo: {type: file, default: null}
          pages: {type: array, items: {fields: {scan: file}}, default: []}
          either: {type: [file, integer], default: 0}
        nodes: {seen: {prompt: Look, attach: "{{ inputs.photo }}"}}
        """,
    )
    shared, private = project.folder / "shared", project.folder / "shared-not.png"
    shared.mkdir()
    private.write_bytes(PNG)
    (shared / "사진.png").write_bytes(PNG)
    (shared / "link.png").symlink_to(private)
    model.answers(lambda body: "a cat")

    async def talk():
        async with served(project, "see.yaml") as client:
            assert (await client.list_tools()).tools[0].input_schema["properties"] == {}
            assert "reads no file for `photo`" in text(await client.call_tool("see", {"photo": "shared/사진.png"}))
        async with served(project, "see.yaml", "--files", "shared") as client:
            assert list((await client.list_tools()).tools[0].input_schema["properties"]) == ["photo", "pages"]
            for path in (str(private), "../shared-not.png", "link.png", "../absent.png", ".", "a\0b"):
                for inputs in ({"photo": path}, {"pages": [{"scan": path}]}):
                    assert f"is no file in {shared}" in text(await client.call_tool("see", inputs))
            assert "reads no file" in text(await client.call_tool("see", {"either": str(private)}))
            assert model.requests == []
            assert text(await client.call_tool("see", {"photo": "사진.png"})) == "a cat"

    asyncio.run(talk())
    assert "data:image/png" in json.dumps(model.requests)


def test_a_tool_that_prints_reads_and_leaks_does_not_break_the_protocol(project):
    project.write(
        "noisy.py",
        """
        import os, sys

        print("imported")

        def shout(fail: bool) -> str:
            key = os.environ["OPENAI_API_KEY"]
            print("printed", key)
            os.write(1, b"no line end")
            if fail:
                raise RuntimeError(key)
            return f"{key} read {sys.stdin.read()!r}"
        """,
    )
    project.write(
        "noisy.yaml",
        """
        inputs: {fail: boolean}
        tools: {shout: {python: "noisy.py:shout", risk: read}}
        nodes: {a: {tool: shout, args: {fail: "{{ inputs.fail }}"}}}
        """,
    )
    unexpected_messages = []

    async def on_message(message):
        unexpected_messages.append(message)

    async def talk():
        async with served(project, "noisy.yaml", fork=False, message_handler=on_message) as client:
            done, failed = [await client.call_tool("noisy", {"fail": fail}) for fail in (False, True)]
            assert text(done) == "[secret:OPENAI_API_KEY] read ''"
            assert failed.is_error
            assert "RuntimeError: [secret:OPENAI_API_KEY]" in text(failed)
            again = await client.call_tool("run_result", {"run": done.structured_content["run"]})
            assert again.structured_content == done.structured_content
            assert KEY not in repr([done, failed])

    asyncio.run(talk())
    assert unexpected_messages == []
    assert "imported\nprinted [secret:OPENAI_API_KEY]\nnoisy: run " in (project.folder / "stderr").read_text()


def test_a_cancelled_call_interrupts_its_run_and_the_server_continues(project):
    project.write("slow.yaml", SLOW)

    async def talk():
        async with served(project, "slow.yaml") as client:
            call = asyncio.ensure_future(client.call_tool("slow"))
            await until((project.folder / "pid").exists)
            run = get_run("last").result.run
            assert "still going on" in text(await client.call_tool("run_result", {"run": run}))
            call.cancel()
            await until(lambda: project.events("run.finished") and not is_alive(project))
            assert f"Run {run} was interrupted" in text(await client.call_tool("run_result", {"run": run}))

    asyncio.run(talk())


@pytest.mark.parametrize(("ending", "code"), [("input", 0), ("signal", 130)])
def test_the_server_ends_its_runs_when_it_ends(project, ending, code):
    project.write("slow.yaml", SLOW)
    server = project.start("mcp", "slow.yaml")
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}

    def send(**message):
        server.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        server.stdin.flush()

    send(id=1, method="initialize", params=hello)
    assert json.loads(server.stdout.readline())["result"]["serverInfo"]["name"] == "runner"
    send(method="notifications/initialized")
    send(id=2, method="tools/call", params={"name": "slow"})
    asyncio.run(until((project.folder / "pid").exists))
    if ending == "signal":
        server.send_signal(signal.SIGTERM)
        server.wait(60)
    assert project.finish(server).code == code
    assert [event["status"] for event in project.events("run.finished")] == ["interrupted"]
    assert not is_alive(project)


@pytest.mark.parametrize(
    ("words", "error"),
    [
        (["a/same.yaml", "b/same.yaml"], "would both be the tool `same`; give one another `name`"),
        (["run_result.yaml"], "the server's own tool"),
        (["see.yaml"], "`--files DIR`"),
        (["see.yaml", "--files", "shop.py"], "takes a folder"),
        (["a/same.yaml", "--approve", "critical"], "always ask a person"),
        (["absent.yaml"], "absent.yaml"),
    ],
)
def test_what_cannot_be_served_is_rejected_at_the_start(project, words, error):
    for name in ("a/same.yaml", "b/same.yaml", "run_result.yaml"):
        project.write(name, "nodes: {a: {value: 1}}")
    project.write("see.yaml", "{inputs: {photos: 'file[]'}, nodes: {a: {prompt: Look, attach: '{{ inputs.photos }}'}}}")
    ended = cli("mcp", *words)
    assert (ended.code, ended.out) == (2, "")
    assert error in ended.err
