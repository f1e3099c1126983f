"""The text of `runner --help`. It is built without click, whose import would take most of the command's time."""

COMMANDS = {
    "run": "Run a workflow.",
    "validate": "Check workflow files for errors, without running them.",
    "doctor": "Check keys, models, the sandbox and extras, with real calls if you ask.",
    "plan": "Show a workflow's worst-case cost and side effects, without running it.",
    "graph": "Draw a workflow as a Mermaid or SVG diagram.",
    "init": "List the bundled patterns, or copy one as a starting point.",
    "test": "Run offline tests of workflows.",
    "batch": "Run a workflow once for each row of a file.",
    "eval": "Score variants of a workflow on a dataset, and compare them.",
    "resume": "Continue a run that paused, failed, was interrupted or reached its budget.",
    "pending": "List the approvals and questions that are waiting for a person.",
    "approve": "Approve a pending request or answer a question, and resume its run.",
    "deny": "Deny a pending request, and resume its run.",
    "runs": "List past runs, newest first.",
    "show": "Show a run as a tree, with its results.",
    "logs": "Print a run's events.",
    "thread": "List conversation threads, or print the histories of one.",
    "ui": "Serve a web page to watch, start and approve runs.",
    "mcp": "Serve workflows as MCP tools.",
    "worker": "Execute runs from the cluster's queue.",
    "prune": "Delete old runs.",
    "schema": "Print the JSON Schema of workflow, test or evaluation suite files.",
}

VERBOSE_HELP = "Print a debug log to standard error. RUNNER_LOG_LEVEL sets other levels."

_TEMPLATE = """\
Usage: runner [OPTIONS] COMMAND [ARGS]...

Run language model workflows that are written in YAML.

Commands:
{commands}

Options:
  -v, --verbose  {verbose}
  --version      Show the version and exit.
  -h, --help     Show this message and exit.

Run `runner COMMAND --help` for the options of a command."""


def format_help() -> str:
    commands = "\n".join(f"  {name:<10}{summary}" for name, summary in COMMANDS.items())
    return _TEMPLATE.format(commands=commands, verbose=VERBOSE_HELP)
