"""Load and run the requested command, and turn its result or error into an exit code."""

import gc
import os
import sys
from contextlib import ExitStack
from functools import cache
from importlib import import_module
from inspect import cleandoc

import click

from runner.cli import EXIT_CODES
from runner.cli.help_text import COMMANDS, VERBOSE_HELP, format_help
from runner.errors import InvalidError, RunnerError, format_names, suggest
from runner.json_data import replace_surrogates

_LOG_LEVELS = ("debug", "info", "warning", "error")
_GC_THRESHOLD = 100_000


class _Utf8Text(click.types.StringParamType):
    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        if replace_surrogates(value) != value:
            self.fail("it is not UTF-8 text; set the terminal or the script to UTF-8", param, ctx)
        return value


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            raise click.UsageError(f"there is no command `{cmd_name}`; {suggest(cmd_name, COMMANDS)}", ctx)
        # The objects that imports create are never garbage, and scanning them takes a sixth of a short command.
        gc.set_threshold(_GC_THRESHOLD)
        command = _load_command(cmd_name)
        gc.freeze()
        return command

    def get_help(self, ctx: click.Context) -> str:
        return format_help()


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.option("--verbose", "-v", is_flag=True)
@click.version_option(package_name="llm-workflow-runner")
def _runner(verbose: bool) -> None:
    pass


@cache
def _load_command(name: str) -> click.Command:
    """Import a command, and add what all commands share."""
    command: click.Command = import_module(f"runner.cli.{name}").command
    command.name = name
    command.help = f"{COMMANDS[name]}\n\n{cleandoc(command.help or '')}"
    for param in command.params:
        if param.type is click.STRING and param.name != "input_options":  # `-i` may name a file, in any encoding.
            param.type = _Utf8Text()
    verbose = click.Option(
        ["--verbose", "-v"], is_flag=True, is_eager=True, expose_value=False, callback=_set_up_log, help=VERBOSE_HELP
    )
    command.params.append(verbose)
    return command


def _set_up_log(ctx: click.Context, param: click.Parameter, verbose: bool) -> None:
    """Configure the diagnostic log. click calls this for every command, with or without `--verbose`."""
    is_verbose = verbose or ctx.find_root().params["verbose"]
    level = "debug" if is_verbose else _read_log_level()
    if level is None and "runner.log" not in sys.modules:
        return  # This command logs nothing, and starts faster without `logging`.
    from runner.cli.log_setup import configure_log

    cleanup: ExitStack = ctx.obj
    cleanup.enter_context(configure_log(level))


def _read_log_level() -> str | None:
    value = os.environ.get("RUNNER_LOG_LEVEL", "")
    level = value.strip().lower()
    if level and level not in _LOG_LEVELS:
        raise InvalidError(f"RUNNER_LOG_LEVEL must be one of {format_names(_LOG_LEVELS)}, not `{value}`")
    return level or None


def run_command() -> int:
    with ExitStack() as cleanup:  # It outlives click's context, so that the final error can be logged.
        code = _invoke(cleanup)
    if _report_lost_output():
        code = EXIT_CODES["failed"]
    if "runner.tools.python_loader" not in sys.modules:
        gc.freeze()  # Skip the collection at exit. A Python tool may need it, to close a file that it left open.
    return code


def _invoke(cleanup: ExitStack) -> int:
    try:
        code: int | None = _runner.main(prog_name="runner", standalone_mode=False, obj=cleanup)
    except click.UsageError as error:
        command_path = error.ctx.command_path if error.ctx else "runner"
        return _report_invalid(f"{error.format_message()} (see `{command_path} --help`)")
    except RunnerError as error:
        from runner import log

        log.debug("command failed", exception=error)
        return _report_invalid(str(error))
    except (click.Abort, KeyboardInterrupt):
        return EXIT_CODES["interrupted"]
    except Exception:
        return _report_bug()
    return code or 0


def _report_invalid(message: str) -> int:
    from runner.cli.output import print_error, print_json
    from runner.runtime.results import Result

    if "--json" in sys.argv:
        print_json(Result(None, "invalid", error=message).to_dict())
    print_error(message)
    return EXIT_CODES["invalid"]


def _report_bug() -> int:
    import traceback

    from runner.cli.output import print_stderr

    print_stderr(f"{traceback.format_exc()}This is a bug in runner; please report it. Everything it recorded is safe.")
    return EXIT_CODES["failed"]


def _report_lost_output() -> bool:
    """Report a failed write to standard output, and return whether there was one."""
    if "runner.cli.output" not in sys.modules:
        return False
    from runner.cli.output import get_stdout_error, print_error

    cause = get_stdout_error()
    if cause:
        print_error(f"cannot write to standard output ({cause}); `runner resume RUN` prints a run's result again")
    return bool(cause)
