"""The `runner` command. Each command is a module of its own, imported when it is used."""

import gc
import os
import sys
from importlib import import_module

import click

from runner.errors import RunnerError

_COMMANDS = {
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


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            from runner.errors import suggest

            raise click.UsageError(f"there is no command `{cmd_name}`; {suggest(cmd_name, _COMMANDS)}", ctx)
        # What libraries make at their import is never garbage, and searching it takes a sixth of a short command.
        gc.set_threshold(100_000)
        command: click.Command = import_module(f"runner.cli.{cmd_name}").command
        gc.freeze()
        command.name, command.help = cmd_name, f"{_COMMANDS[cmd_name]}\n\n{command.help or ''}"
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_COMMANDS.items()))


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="llm-workflow-runner")
def _runner() -> None:
    """Runs workflows for language models that are written in YAML."""


def main() -> None:
    if (
        sys.getfilesystemencoding() != "utf-8" and not sys.flags.utf8_mode
    ):  # names and arguments are UTF-8 in any locale
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    try:
        code = _runner.main(prog_name="runner", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
        code = 0
    except click.UsageError as error:
        where = error.ctx.command_path if error.ctx else "runner"
        code = _refuse(f"{error.format_message()} (see `{where} --help`)")
    except RunnerError as error:
        code = _refuse(str(error))
    except (click.Abort, KeyboardInterrupt):
        code = 130
    except Exception:
        code = _report_bug()
    if (streams := sys.modules.get("runner.cli.streams")) and (cause := streams.lost_output()):
        streams.print_error(f"cannot write to standard output ({cause}); `runner resume RUN` prints a result again")
        code = 1
    if "runner.tools.importing" not in sys.modules:  # else a user's open file may still need the last collection
        gc.freeze()
    sys.exit(code)


def _report_bug() -> int:
    import traceback

    from runner.cli.streams import tell

    tell(
        f"{traceback.format_exc()}This is a fault of the runner itself. What it had recorded is safe; please report it."
    )
    return 1


def _refuse(message: str) -> int:
    from runner.api.results import Result
    from runner.cli.streams import print_data, print_error

    if "--json" in sys.argv:
        print_data(Result(None, "invalid", error=message).to_json())
    print_error(message)
    return 2
