import runner
from tests.cli.command import cli
from tests.control.shop import STOP, approve
from tests.project import said

CHAT = {"inputs": {"say": "string"}, "nodes": {"a": {"prompt": "{{ inputs.say }}", "history": "chat"}}}


def recite(body):
    return " ".join(message["content"] for message in body["messages"] if message["role"] == "user")


def talk(project, say, thread="t", workflow=CHAT, **options):
    return project.run(workflow, {"say": say}, thread=thread, **options)


def prune(*words):
    return cli("prune", "--older-than", "0s", "--json", *words).json["runs"]


def test_a_thread_goes_on_from_its_own_last_finished_run(project, model):
    model.answers(recite)
    talk(project, "one")
    talk(project, "failed", workflow=CHAT | {"nodes": CHAT["nodes"] | STOP})
    talk(project, "mock", mock=True)
    talk(project, "other thread", thread="u")
    talk(project, "other workflow", workflow=CHAT | {"name": "other"})
    talk(project, "no thread", thread=None)
    assert talk(project, "two").output == "one two"
    assert sorted(entry["thread"] for entry in cli("thread", "--json").json) == ["t", "t", "u"]
    assert "user: two\nassistant: one two" in cli("thread", "t").out and " u " not in cli("thread", "t").out
    assert cli("thread", "u", "--json").json[0]["histories"]["chat"][0] == {"role": "user", "content": "other thread"}


def test_a_paused_run_keeps_the_history_that_it_began_with(project, model):
    model.answers(recite)
    talk(project, "one")
    paused = talk(project, "two", workflow=CHAT | {"nodes": CHAT["nodes"] | {"q": {"ask": "On?"}}, "output": "{{ a }}"})
    talk(project, "meanwhile")
    assert (approve(paused).output, len(model.requests)) == ("one two", 3)


def test_prune_deletes_only_what_is_old_and_finished(project):
    paused = project.run({"nodes": {"q": {"ask": "On?"}}})
    done = project.run({"nodes": {"a": {"value": "private words"}}})
    assert (cli("prune", "--json").json["runs"], prune("--dry-run"), prune()) == ([], [done.run], [done.run])
    assert (cli("show", done.run).code, runner.pending()) == (2, paused.pending)
    assert not any(b"private words" in file.read_bytes() for file in project.folder.glob(".runner/journal*"))
    assert (prune("--unfinished"), runner.pending()) == ([paused.run], [])


def test_prune_keeps_what_a_kept_run_builds_on(project, model):
    model.answers(recite)
    talk(project, "one")
    talk(project, "two")
    talk(project, "three", budget={"model_calls": 0})
    assert prune() == []
    assert runner.resume("last", budget={"model_calls": 1}).output == "one two three"


def test_prune_keeps_what_an_unfinished_mock_builds_on(project, model):
    model.answers(said)
    talk(project, "one")
    talk(project, "two", budget={"model_calls": 0}, mock=True)
    prune()
    assert runner.resume("last", budget={"model_calls": 1}).status == "done"
