import runner
from tests.cli.command import cli


def test_a_large_run_is_shortened_but_keeps_its_failures(project):
    project.run("""
        nodes:
          each:
            for_each:
              over: range(120) | list
              max: 120
              on_item_error: skip
              nodes:
                check: {fail: the middle broke, if: item == 60}
          long: {value: "{{ 'x' * 50000 }}"}
    """)
    short = cli("show", "last").out
    full = cli("show", "last", "--full").out
    assert len(short) < 20_000
    assert all(text in short for text in ("the middle broke", "48,000 more characters", "--full` prints"))
    assert (short.count("✓ item"), full.count("✓ item")) == (49, 119)
    assert ("x" * 50000 in full, "--full" in full) == (True, False)
    assert cli("show", "last", "--json").json["output"] == "x" * 50000


def test_a_deleted_node_no_longer_shows_as_failed(project):
    workflow = """
        nodes:
          each:
            for_each: {over: "[1]", on_item_error: skip, nodes: {caught: {fail: stays}}}
          sure: {ask: "Go on after {{ each }}?"}
          broken: {fail: "{{ sure }}"}
    """
    result = project.run(workflow)
    assert runner.resume(runner.approve(result.pending[0].id)).status == "failed"
    project.write("flow.yaml", workflow.replace("broken: {fail", "mended: {value"))
    assert runner.resume(result.run).status == "done"
    out = cli("show", "last").out
    assert ("- broken  not reached since the edit" in out, "✗ caught" in out, "--full" in out) == (True, True, False)
    statuses = {node["node"]: node["status"] for node in cli("show", "last", "--json").json["nodes"]}
    assert (statuses["broken"], statuses["caught"], statuses["mended"]) == ("skipped", "failed", "ok")
