import re
from collections import Counter

from tests.cli.command import cli
from tests.plan.adversary import CostlyGenerator, adversary, models

FIGURES = ("model_calls", "tool_calls", "output_tokens", "usd")
SEEDS = range(30)


def get_plan(*words):
    finished = cli("plan", "flow.yaml", "--json", *words)
    assert finished.code == 0, finished.err
    return finished.json


def calls_by_node(project):
    """With those of the nodes inside each. Only `expert` has nodes inside a call."""
    calls = Counter()
    for event in project.events("model.replied"):
        steps = re.sub(r"#[\d.]+", "/expert", re.sub(r"\[\d+]|@\d+", "", event["path"])).split("/")
        calls.update("/".join(steps[:end]) for end in range(1, len(steps) + 1) if steps[end - 1] != "expert")
    return calls


def prepare_workflow(project, model, seed):
    generator = CostlyGenerator(seed)
    for name, file in generator.files.items():
        project.write(name, file)
    model.answers(adversary(seed))
    workflow = generator.file() | {"models": models(flaky=seed % 3 == 0)}
    project.write("flow.yaml", workflow)
    return workflow


def test_no_generated_run_exceeds_its_plan_and_many_reach_it(project, model, monkeypatch):
    tight = Counter()
    for seed in SEEDS:
        workflow, n = prepare_workflow(project, model, seed), 1 + seed // 2 % 2
        given, open_ended = get_plan("-i", f"n={n}"), get_plan()
        with monkeypatch.context() as patch:
            patch.setattr("runner.plan.worst_path.MAX_SEARCH_SIZE", 0)
            rough = get_plan("-i", f"n={n}")
        result = project.run(workflow, {"n": n}, approve="write")
        assert result.status == "done", seed
        usage = result.to_dict()["usage"]
        for plan in (given, open_ended, rough):
            assert [key for key in FIGURES if usage[key] > plan["worst_case"][key]] == [], seed
            rows = Counter({node["node"]: node["model_calls"] for node in plan["nodes"]})
            assert calls_by_node(project) <= rows, seed
        tight.update(key for key in FIGURES if usage[key] == given["worst_case"][key] > 0)
    assert min(tight[key] for key in FIGURES) >= len(SEEDS) // 5


def test_no_generated_run_exceeds_its_ceiling_and_only_a_budget_that_can_bind_stops_it(project, model):
    stopped = 0
    for seed in SEEDS[:16]:
        key, limit = [("model_calls", 8), ("tool_calls", 2), ("usd", 0.001), ("tokens", 900)][seed % 4]
        workflow = prepare_workflow(project, model, seed)
        plan = get_plan("-i", "n=2", "--budget", f"{key}={limit}")
        result = project.run(workflow, {"n": 2}, budget={key: limit}, approve="write")
        usage = result.to_dict()["usage"]
        assert [figure for figure in FIGURES if usage[figure] > plan["ceiling"][figure]] == [], seed
        assert result.status != "limit" or plan["budgets"][key]["binds"] is not False, seed
        stopped += result.status == "limit"
    assert stopped >= 4
