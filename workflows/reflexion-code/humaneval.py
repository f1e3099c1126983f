"""The 164 problems of HumanEval (Chen et al. 2021), read from the `human-eval` package."""


def problems():
    try:
        from human_eval.data import read_problems
    except ImportError as error:
        raise ImportError("HumanEval is not installed; run `pip install human-eval`") from error

    for problem in read_problems().values():
        yield {"task": problem["prompt"], "hidden_tests": f"{problem['test']}\ncheck({problem['entry_point']})"}
