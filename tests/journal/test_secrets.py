import itertools
import json

import pytest

import runner
from runner.secrets import SECRETS, MaskedStream, Secrets
from tests.cli.command import cli
from tests.control.shop import AGENT, approve, flow, pay, tool
from tests.models.providers import plain
from tests.project import calls, observed, said
from tests.tools.web import reply, serving

SECRET = "Zq81xw-Hj27vm"
VIEWS = ["runs", "pending", "show last", "logs last", "thread t", "resume last"]


@pytest.fixture(autouse=True)
def secret(project, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", SECRET)


def everything(project, *ended):
    ended += tuple(cli(*words.split(), *how) for words in VIEWS for how in ([], ["--json"]))
    files = [path for path in project.folder.glob(".runner/**/*") if path.is_file()] + list(project.folder.glob("log"))
    return "".join([*(one.out + one.err for one in ended), *(path.read_text("latin-1") for path in files)])


@pytest.mark.parametrize("value", [SECRET, 'Zq81xw"é/ Hj27vm', "Zq81xw\n  Hj27vm"], ids=["plain", "odd", "lines"])
def test_a_secret_is_nowhere_printed_or_stored(project, model, monkeypatch, value):
    monkeypatch.setenv("SHOP_TOKEN", value)
    model.says(calls(("look", {"item": value}), ("pay", {"to": value}), text=value), value)
    agent = {"agent": AGENT["agent"] | {"prompt": "{{ inputs.x }} {{ [inputs.x] }}", "history": "h"}}
    project.write("flow.yaml", flow(agent, inputs={"x": "string"}))
    seen = everything(project, cli("run", "flow.yaml", "-i", f"x={value}", "--thread", "t", "--log", "log"))
    seen += everything(project, cli("approve", runner.pending()[0].id, "--note", value, "--log", "log"))
    assert observed(model.requests[1]) == [f"found {value}", f"paid {value} 1"]
    assert [line[:200] for line in seen.splitlines() if "Zq81xw" in line or "Hj27vm" in line][:3] == []


def test_a_secret_of_digits_is_masked_as_a_number_too(project, monkeypatch):
    monkeypatch.setenv("BANK_PASSWORD", "73190428")
    project.write("flow.yaml", flow({"a": pay("ann", "{{ inputs.x }}")}, inputs={"x": "integer"}))
    assert "73190428" not in everything(project, cli("run", "flow.yaml", "-i", "x=73190428", "--approve", "write"))


@pytest.mark.parametrize("padding", [0, 290, 490, 990, 1990])
@pytest.mark.parametrize("server", ["model", "tool"])
def test_a_secret_that_a_server_echoes_is_masked_wherever_the_error_is_cut(project, model, padding, server):
    text = " ".join(["." * padding, *[SECRET] * 9])
    model.says(plain({"error": {"message": text}}, 401))
    with serving(reply(401, text.encode())) as web:
        node = {"prompt": "Hi."} if server == "model" else {"tool": "get"}
        project.write("flow.yaml", flow({"a": node}, {"get": {"http": {"url": web.url}, "risk": "read"}}))
        ended = cli("run", "flow.yaml")
    assert ended.code == 1 and SECRET[:4] not in ended.err + json.dumps(project.events())


def test_a_secret_is_masked_however_it_is_split():
    SECRETS.refresh()
    text = f"Zq{SECRET}{SECRET} Zq8"
    for first, second in itertools.combinations(range(len(text)), 2):
        stream = MaskedStream((pieces := []).append)
        for piece in (text[:first], text[first:second], text[second:]):
            stream.feed(piece)
        stream.finish()
        assert "".join(pieces) == "Zq[secret:SHOP_TOKEN][secret:SHOP_TOKEN] Zq8"


@pytest.mark.parametrize("text", [SECRET, "[secret:SHOP_TOKEN]", "[secret::SHOP_TOKEN]", f"[secret:{SECRET}]"])
def test_a_resumed_run_sends_what_the_first_would_have(project, model, text):
    model.says(text, "ok")
    nodes = {"a": {"prompt": "a"}, "b": pay("{{ a }}"), "c": {"prompt": "{{ a }} {{ inputs.x }}"}}
    approve(project.run(flow(nodes, inputs={"x": "string"}), {"x": text}))
    assert (project.effects, said(model.requests[1])) == ([f"pay {text} 1"], f"{text} {text}")


@pytest.mark.parametrize("bound", [False, True])
def test_a_person_who_lacks_the_secret_can_approve_without_changing_the_call(project, monkeypatch, bound):
    tools, node = ({"pay": tool("pay", bind={"to": "{{ env.SHOP_TOKEN }}"})}, {"tool": "pay"}) if bound else ({}, None)
    result = project.run(flow({"a": node or pay("{{ inputs.x }}")}, tools, inputs={"x": "string"}), {"x": SECRET})
    monkeypatch.delenv("SHOP_TOKEN")
    run = runner.approve(result.pending[0].id)
    assert "SHOP_TOKEN" in runner.resume(run).error
    monkeypatch.setenv("SHOP_TOKEN", SECRET)
    assert (runner.resume(run).status, project.effects) == ("done", [f"pay {SECRET} 1"])


def test_a_weak_password_does_not_break_the_journal(project, monkeypatch):
    for number, word in enumerate(["approved", "paused", "status", "refused", "prompt", "budget", "policy", "models"]):
        monkeypatch.setenv(f"PASSWORD_{number}", word)
    project.write("flow.yaml", flow({"a": pay("ann")}))
    result = cli("run", "flow.yaml", "--json").json
    assert result.get("status") == "paused"
    assert cli("approve", result["pending"][0]["id"]).out == "paid ann 1\n"


def test_the_error_of_a_result_is_masked_as_a_notebook_would_print_it(project, model):
    model.says(plain({"error": {"message": f"bad key {SECRET}"}}, 401))
    assert "bad key [secret:SHOP_TOKEN]" in project.run({"nodes": {"a": {"prompt": "Hi."}}}).error


def test_two_keys_with_the_same_name_both_stay_masked():
    secrets = Secrets()
    secrets.declare("models.default.api_key", "sk-first-1234")
    secrets.declare("models.default.api_key", "sk-second-1234")
    assert "sk-" not in secrets.redact("sk-first-1234 sk-second-1234")
