"""What `runner --help` prints. It needs no library, since click takes longer to load than all the rest of it."""

COMMANDS = {
    "run": "Run a workflow.",
    "validate": "List every fault of workflow files, without running anything.",
    "plan": "Show the most that a run can cost and do, without a call.",
    "graph": "Draw a workflow as Mermaid or SVG.",
    "init": "List the bundled patterns, or copy one to start from.",
    "test": "Run offline tests of workflows.",
    "batch": "Run a workflow once for each row of a file.",
    "eval": "Score variants of a workflow on a data set, and compare them.",
    "resume": "Go on with a paused, failed, killed or budget-stopped run.",
    "pending": "List what waits for a person.",
    "approve": "Say yes to something that waits, and resume its run.",
    "deny": "Say no to something that waits, and resume its run.",
    "runs": "List past runs, newest first.",
    "show": "Show one run as a tree, with its results.",
    "logs": "Print a run's events.",
    "thread": "List threads, or print one's histories.",
    "ui": "Serve a web page to watch, start and approve runs.",
    "mcp": "Serve workflows as MCP tools.",
    "worker": "Take runs from the cluster's queue.",
    "prune": "Delete old runs.",
    "schema": "Print the JSON Schema of workflows, tests or suites.",
}


def overview() -> str:
    return "\n".join(
        [
            "Usage: runner COMMAND [ARGS]...\n",
            "Runs workflows for language models that are written in YAML.\n",
            "Commands:",
            *(f"  {name:<10}{about}" for name, about in COMMANDS.items()),
            "\n`runner COMMAND --help` has a command's options, and `runner --version` the version.",
        ]
    )
