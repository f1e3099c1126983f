"""Finds the command that was typed, and turns whatever ends it into an exit code."""

import gc
import sys
from importlib import import_module

import click

from runner.cli.help_text import COMMANDS, overview
from runner.errors import RunnerError
from runner.json_data import replace_surrogates


class _Text(click.types.StringParamType):
    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        if replace_surrogates(value) != value:
            self.fail("it is not UTF-8 text; set the terminal or the script to UTF-8", param, ctx)
        return value


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            from runner.errors import suggest

            raise click.UsageError(f"there is no command `{cmd_name}`; {suggest(cmd_name, COMMANDS)}", ctx)
        # What libraries make at their import is never garbage, and searching it takes a sixth of a short command.
        gc.set_threshold(100_000)
        command: click.Command = import_module(f"runner.cli.{cmd_name}").command
        gc.freeze()
        command.name, command.help = cmd_name, f"{COMMANDS[cmd_name]}\n\n{command.help or ''}"
        for param in command.params:
            if param.type is click.STRING and param.name != "typed":  # `-i` may name a file, in any bytes
                param.type = _Text()
        return command

    def get_help(self, ctx: click.Context) -> str:
        return overview()


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="llm-workflow-runner")
def _runner() -> None:
    pass


def run_command() -> int:
    try:
        code = _runner.main(prog_name="runner", standalone_mode=False)
    except click.UsageError as error:
        where = error.ctx.command_path if error.ctx else "runner"
        code = _refuse(f"{error.format_message()} (see `{where} --help`)")
    except RunnerError as error:
        code = _refuse(str(error))
    except (click.Abort, KeyboardInterrupt):
        code = 130
    except Exception:
        code = _report_bug()
    if (streams := sys.modules.get("runner.cli.output")) and (cause := streams.lost_output()):
        streams.print_error(f"cannot write to standard output ({cause}); `runner resume RUN` prints a result again")
        code = 1
    if "runner.tools.python_loader" not in sys.modules:  # else a user's open file may still need the last collection
        gc.freeze()
    return code or 0


def _report_bug() -> int:
    import traceback

    from runner.cli.output import tell

    tell(
        f"{traceback.format_exc()}This is a fault of the runner itself. What it had recorded is safe; please report it."
    )
    return 1


def _refuse(message: str) -> int:
    from runner.cli.output import print_data, print_error
    from runner.runtime.results import Result

    if "--json" in sys.argv:
        print_data(Result(None, "invalid", error=message).to_dict())
    print_error(message)
    return 2
