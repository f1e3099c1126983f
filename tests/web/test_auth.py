"""Authentication, and which files may be run."""

import re

import pytest

import runner
from tests.control.shop import flow, pay
from tests.web.served import served

VALUE = {"nodes": {"a": {"value": 1}}}


def test_every_route_needs_the_token(project, api):
    id = project.run(flow({"a": pay("ann")})).pending[0].id
    paths = api.get("/openapi.json").json()["paths"] | {"/api/openapi.json": ["get"]}
    for path, method in ((path, method) for path, methods in paths.items() for method in methods):
        for given in ("", "Bearer", f"Bearer {api.token[:-1]}", f"Basic {api.token}", "Bearer 열쇠"):
            url, headers = api.origin + path.format(run="last", id=id), {"Authorization": given.encode()}
            assert api.request(method, url, json={"decision": "approved"}, headers=headers).status_code == 401
    assert project.events("approval.decided") == []


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "example.test"}, 403),
        ({"Host": "localhost.example.test"}, 403),
        ({"Host": "example.test", "Origin": "http://example.test"}, 403),
        ({"Origin": "http://example.test"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "localhost:9000", "Origin": "http://localhost:9000"}, 200),
    ],
)
def test_host_and_origin_are_checked(api, headers, status):
    assert [api.get(url, headers=headers).status_code for url in ("/runs", api.origin)] == [status] * 2


def test_the_page_may_load_nothing_from_elsewhere(api):
    policy = api.get(api.origin).headers["content-security-policy"]
    assert "default-src 'none'" in policy and not re.search(r"unsafe|\*|https?:|data:", policy)
    assert api.get(f"{api.origin}/static/%2e%2e/server.py").status_code == 404


@pytest.fixture
def inside(project):
    """Serves `in/`, with `flow.yaml` and an image outside it."""
    project.write("flow.yaml", VALUE)
    project.write("in/flow.yaml", VALUE)
    project.write("in/caller.yaml", {"nodes": {"a": {"workflow": "../flow.yaml"}}})
    for name in ("out.png", "in/own.png"):
        (project.folder / name).write_bytes(b"\x89PNG")
    for link, target in {"link.yaml": "flow.yaml", "up": ".", "link.png": "out.png"}.items():
        (project.folder / "in" / link).symlink_to(project.folder / target)
    with served(project.folder / "in") as client:
        yield client


def test_only_files_in_the_folder_are_listed_and_started(project, inside):
    project.write("in/tests.yaml", {"cases": {"nodes": {}}})
    project.write("in/.venv/flow.yaml", VALUE)
    project.write("in/broken.yml", "nodes: [")
    listed = {file["file"]: bool(file["error"]) for file in inside.get("/files").json()}
    assert listed == {"broken.yml": True, "caller.yaml": True, "flow.yaml": False}
    for file in ("../flow.yaml", str(project.folder / "flow.yaml"), "link.yaml", "up/flow.yaml", "caller.yaml", ".."):
        assert inside.post("/runs", json={"file": file}).status_code == 403, file
    assert inside.get("/runs").json() == []
    inside.when(inside.start("flow.yaml"), "done")


@pytest.mark.parametrize(
    ("kind", "wrapped"),
    [
        ("file", lambda path: path),
        ("file[]", lambda path: [path]),
        ({"fields": {"scan": {"type": "file", "default": None}}}, lambda path: {"scan": path}),
        ({"type": ["file", "integer"]}, lambda path: path),
    ],
)
def test_a_file_input_must_be_in_the_folder(project, inside, kind, wrapped):
    project.write("in/flow.yaml", VALUE | {"inputs": {"given": kind}})
    for path in ("../out.png", str(project.folder / "out.png"), "link.png", "up/out.png", "../missing.png"):
        response = inside.post("/runs", json={"file": "flow.yaml", "inputs": {"given": wrapped(path)}})
        assert response.status_code == 403, path
    inside.when(inside.start(inputs={"given": wrapped("own.png")}), "done")


@pytest.mark.parametrize("file", ["flow.yaml", "in/../flow.yaml", "in/link.yaml", "in/caller.yaml"])
def test_a_run_from_outside_is_viewed_and_decided_but_not_resumed(project, inside, file):
    project.write("flow.yaml", {"nodes": {"q": {"ask": "Go?"}}})
    result = runner.run(file)
    assert 'class="node"' in inside.get(f"/runs/{result.run}/graph").text
    run = inside.decide(result.pending[0].id).json()
    assert run["status"] == "paused" and f"`runner resume {result.run}`" in run["notice"]
    assert inside.post(f"/runs/{result.run}/resume").status_code == 403
    assert project.events("run.resumed") == [] and runner.resume(result.run).status == "done"
