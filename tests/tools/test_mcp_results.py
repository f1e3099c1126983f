"""What an agent reads of an MCP tool's result, and what a `tool` node gets."""

import json
import struct
import sys
from base64 import b64encode

import pytest

import runner
from runner.journal.store_factory import open_store
from tests.models.providers import plain
from tests.project import calls

SERVER = """
import json, sys
from pathlib import Path

for line in sys.stdin:
    request = json.loads(line)
    if "id" not in request:
        continue
    method = request["method"]
    if method == "initialize":
        version = request["params"]["protocolVersion"]
        about = {"name": "desk", "version": "1"}
        answer = {"result": {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": about}}
        answer["result"]["instructions"] = Path("instructions.txt").read_text()
    elif method == "tools/list":
        answer = {"result": {"tools": [{"name": "look", "inputSchema": {"type": "object"}}]}}
    elif method == "tools/call":
        with open("effects.txt", "a") as effects:
            print("look", file=effects)
        answer = {"result": json.loads(Path("result.json").read_text())}
    else:
        answer = {"error": {"code": -32601, "message": "unknown"}}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
"""
TOOLS = f"tools: {{desk: {{mcp: {{command: [{json.dumps(sys.executable)}, desk.py]}}, risk: read}}}}\n"
AGENT = TOOLS + "nodes: {a: {prompt: Look., tools: [desk]}}"


def png(height=1, padding=0):
    return b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", 1, height) + bytes(padding)


def jpeg(height):
    return b"\xff\xd8\xff\xe0\0\x04ab\xff\xc0\0\x11\x08" + struct.pack(">HH", height, 1)


def text(words):
    return {"type": "text", "text": words}


def image(content, label="image/png"):
    return {"type": "image", "mimeType": label, "data": b64encode(content).decode()}


def resource(**fields):
    return {"type": "resource", "resource": {"uri": "file:///a", **fields}}


PICTURE = image(png())
DATA = PICTURE["data"]


def serve(project, content, structured=None, instructions=""):
    project.write("instructions.txt", instructions)
    project.write("desk.py", SERVER)
    project.write("result.json", {"content": content, "structuredContent": structured})


@pytest.mark.parametrize(
    ("content", "structured", "read", "value", "media_types"),
    [
        ([text("At 09:40.")], {"hits": 1}, 'At 09:40.\n{"hits": 1}', {"hits": 1}, []),
        ([text('{\n"b":2,"a":1}')], {"a": 1, "b": 2}, '{"a": 1, "b": 2}', {"a": 1, "b": 2}, []),
        ([text("x"), text('{"n": 1}')], {"all": ["x", {"n": 1}]}, '{"all": ["x", {"n": 1}]}', None, []),
        (
            [text("Here."), image(png(), "image/jpeg")],
            None,
            "Here.\n[image 1 of this result]",
            "Here.\n[image/jpeg content is left out]",
            ["image/png"],
        ),
        ([PICTURE], {"data": DATA}, '[image 1 of this result]\n{"data": "[binary data]"}', None, ["image/png"]),
        (
            [resource(blob=image(jpeg(9))["data"], mimeType="image/jpeg"), resource(text="A note.")],
            None,
            "[image 1 of this result]\nA note.",
            "[the binary resource file:///a is left out]\nA note.",
            ["image/jpeg"],
        ),
        (
            [{"type": "audio", "mimeType": "audio/wav", "data": DATA}, resource(blob=DATA)],
            {"ok": True},
            '[audio/wav content is left out]\n[the binary resource file:///a is left out]\n{"ok": true}',
            None,
            [],
        ),
    ],
)
def test_agent_reads_everything_once_and_a_node_gets_the_value(
    project, model, content, structured, read, value, media_types
):
    serve(project, content, structured)
    model.says(calls(("desk__look", {})), "done")
    output = project.output(TOOLS + "nodes: {a: {prompt: Look., tools: [desk]}, b: {tool: desk.look}}")
    assert output == (value or structured)
    assert project.events("model.called")[-1]["messages"][-1]["content"] == read
    assert json.dumps(model.requests[1]).count(";base64,") == len(media_types)
    events = {event["node"]: event for event in project.events("tool.returned")}
    assert [file["media_type"] for file in events["a"].get("files", [])] == media_types
    assert not {"text", "files"} & events["b"].keys()


def test_images_that_a_provider_would_refuse_are_named(project, model):
    refused = [image(b"<svg/>", "image/svg+xml"), image(png(padding=4_000_000)), image(png(9000)), image(jpeg(9000))]
    serve(project, [*refused, PICTURE | {"data": "abcde"}, *[PICTURE] * 11])
    model.says(calls(("desk__look", {})), "done")
    assert project.output(AGENT) == "done"
    [event] = project.events("tool.returned")
    reasons = [line for line in event["text"].splitlines() if "left out" in line]
    expected = ["not PNG", "3.75 MB", "8,000 pixels", "8,000 pixels", "base64", "10 images"]
    assert all(words in reason for words, reason in zip(expected, reasons, strict=True))
    assert len(event["files"]) == 10


def test_image_is_replayed_and_reused_from_the_journal(project, model):
    serve(project, [PICTURE])
    model.says(calls(("desk__look", {})), "a dot")
    first = project.run(AGENT, budget={"model_calls": 1})
    assert first.status == "limit"
    assert runner.resume(first.run, budget={"model_calls": 5}).output == "a dot"
    assert f"data:image/png;base64,{DATA}" in json.dumps(model.requests[1])
    assert DATA not in json.dumps(project.events())

    second = project.run(AGENT, reuse=first.run)
    assert (second.output, len(model.requests), project.effects) == ("a dot", 2, ["look"])
    [event] = project.events("tool.returned", second.run)
    with open_store() as store:
        store.delete([first.run])
        assert store.file_content(event["files"][0]["digest"]) == png()


def test_a_model_that_rejects_images_gets_a_note_instead(project, model):
    serve(project, [PICTURE])
    rejection = plain({"error": {"message": "image input is not supported"}}, 500)
    model.says(calls(("desk__look", {})), rejection, "no idea")
    assert project.output(AGENT) == "no idea"
    assert DATA not in json.dumps(model.requests[2])
    assert "cannot read images" in model.requests[2]["messages"][-1]["content"]


def test_instructions_reach_the_model_and_may_change_without_repeating_a_call(project, model):
    serve(project, [text("A desk.")], instructions="Look once.")
    model.says(calls(("desk__look", {})), "done")
    first = project.run(AGENT, budget={"model_calls": 1})
    serve(project, [text("A desk.")], instructions="Look twice.")
    assert runner.resume(first.run, budget={"model_calls": 5}).output == "done"
    assert [body["messages"][0]["content"] for body in model.requests] == ["Look once.", "Look twice."]
