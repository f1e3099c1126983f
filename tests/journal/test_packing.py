import json
import random
import sqlite3
from contextlib import closing

import pytest

import runner
from runner.errors import CorruptJournalError
from runner.journal.packing import Packer
from runner.journal.store_factory import open_store
from runner.runtime.pruning import prune
from tests.control.shop import approve, each, flow
from tests.project import KEY, said


def document(generator, length):
    if generator.random() < 0.3:
        return ("같은 문장 " * length)[:length]
    return "".join(generator.choices('abc 한글"\n', k=length))


@pytest.mark.parametrize("seed", range(8))
def test_any_text_is_restored_and_each_document_is_stored_about_once(seed):
    generator = random.Random(seed)
    files = {}
    packer = Packer(lambda run, digest, content: files.update({digest: content}), files.__getitem__)
    documents = [document(generator, generator.randint(20_000, 60_000)) for _ in range(3)]
    texts = list(documents)
    for _ in range(40):
        pieces = [text[generator.randint(0, 50) :] for text in generator.choices(documents, k=generator.randint(1, 3))]
        texts.append("".join(piece + document(generator, generator.randint(0, 90)) for piece in pieces))

    packed = [json.loads(json.dumps(packer.pack("run", text))) for text in texts]

    reader = Packer(None, files.__getitem__)
    assert [reader.unpack("run", parts) for parts in packed] == texts
    stored = sum(len(content.decode()) for content in files.values()) + len(json.dumps(packed, ensure_ascii=False))
    assert stored < 2 * sum(map(len, documents))


def stored_size():
    with open_store() as store:
        table = "contents" if store.name.startswith("postgres") else "files"
        queries = ("select sum(length(data)) from events", f"select sum(length(content)) from {table}")
        return sum(store._fetch_all(query)[0][0] or 0 for query in queries)


def test_a_document_in_many_prompts_is_stored_once_also_after_a_resume(project, model):
    model.answers(lambda body: "ok")
    text = f"{KEY} " + random.Random(1).randbytes(100_000).hex()
    nodes = {"q": {"ask": "Go?"}, "all": each([1, 2, 3], {"a": {"prompt": "{{ item }} {{ inputs.text }} {{ q }}"}})}
    assert approve(project.run(flow(nodes, inputs={"text": "string"}), {"text": text})).status == "done"
    assert all(text in said(body) for body in model.requests)
    assert 200_000 < stored_size() < 230_000
    assert project.events("run.started")[0]["inputs"]["text"] == text.replace(KEY, "[secret:OPENAI_API_KEY]")


def test_pruning_one_run_leaves_the_same_value_of_another(project):
    workflow = {"inputs": {"text": "string"}, "nodes": {"a": {"value": "{{ inputs.text }}"}}}
    text = random.Random(1).randbytes(20_000).hex()
    runs = [project.run(workflow, {"text": text}).run for _ in range(2)]
    with open_store() as store:
        store.delete(runs[:1])
    assert runner.resume(runs[1]).output == text
    prune(0)
    assert stored_size() == 0


@pytest.mark.sqlite
def test_a_missing_text_is_reported_as_damage(project):
    project.run({"nodes": {"a": {"value": "x" * 20_000}}})
    with closing(sqlite3.connect(".runner/journal.db")) as db, db:
        db.execute("delete from files")
    with pytest.raises(CorruptJournalError, match="restore it from a backup"):
        project.events()
