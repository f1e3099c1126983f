import asyncio
import json
import os
import signal
import sys

import pytest

from tests.tools.kinds import (
    IN_DOUBT,
    REFUSED,
    call,
    failure,
    flags,
    opened,
    pids_in,
    start_runner,
    until,
    wait_for_end_of,
    wait_until,
)

ECHO = [sys.executable, "-c", "import json, sys; print(json.dumps(sys.argv[1:]))"]
WITH_CHILD = "sleep 60 & echo $$ $! > pids; wait"


def shell(script, **more):
    return {"command": ["sh", "-c", script], **more}


def test_each_argument_is_one_word(tmp_path):
    tool = {"command": [*ECHO, "{{ args.a }}", "--to={{ args.b }}", "{{ args.c }}", "{{ args.d }}"]}
    text = call(tmp_path, tool, a="a; b $HOME '한' *", b="-x y", c="", d=[1, True])
    assert json.loads(text) == ["a; b $HOME '한' *", "--to=-x y", "", "[1, true]"]


@pytest.mark.parametrize(
    "word",
    [
        "{{ args.a }}",
        "{{ args.a }}.txt",
        "{{ args.empty }}{{ args.a }}",
        "{{ args.empty }}-{{ args.a }}",
        "{% set x = args.a %}{{ x }}",
        "{% set x %}{{ args.a }}{% endset %}{{ x }}",
        "{% for env in [args.a] %}{{ env }}{% endfor %}",
    ],
)
def test_argument_cannot_become_an_option(tmp_path, word):
    error = failure(tmp_path, {"command": [*ECHO, word]}, a="-v", empty="")
    assert (flags(error), "`--`" in str(error)) == (REFUSED, True)


def test_dash_passes_from_the_file_from_inputs_and_after_two_dashes(tmp_path):
    words = ["{% if args.a %}-v{% endif %}", "{{ inputs.flag }}", "--", "{{ args.a }}"]
    text = call(tmp_path, {"command": [*ECHO, *words]}, a="-x", inputs={"flag": "-q"})
    assert json.loads(text) == ["-v", "-q", "--", "-x"]


def test_what_cannot_start_says_so(tmp_path):
    (tmp_path / "plain").write_text("no program")
    errors = [
        failure(tmp_path, {"command": [*ECHO, "{{ args.a }}"]}, a="x\0y"),
        failure(tmp_path, {"command": [*ECHO, "{{ args.a.b }}"]}, a={}),
        failure(tmp_path, {"command": ["./absent"]}),
        failure(tmp_path, {"command": ["./plain"]}),
        failure(tmp_path, shell("true", cwd="nowhere")),
    ]
    for error, text in zip(errors, ["NUL", "no field `b`", "not found", "Permission denied", "nowhere"], strict=True):
        assert (flags(error), text in str(error)) == (REFUSED, True)


def test_program_is_beside_the_file_wherever_it_runs(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "where").write_text("#!/bin/sh\npwd -P\n")
    (tmp_path / "where").chmod(0o755)
    assert call(tmp_path, {"command": ["./where"]}) == f"{tmp_path}\n"
    assert call(tmp_path, {"command": ["./where"], "cwd": "sub"}) == f"{tmp_path / 'sub'}\n"


def test_input_and_output(tmp_path):
    text = "한글\r\n" * 200_000
    assert call(tmp_path, {"command": ["cat"], "stdin": "{{ args.text }}"}, text=text) == text
    assert call(tmp_path, shell("echo unread", stdin="{{ args.text }}"), text=text) == "unread\n"
    assert call(tmp_path, {"command": ["cat"]}) == ""
    assert call(tmp_path, shell(r"printf 'a\377b'")) == "a\ufffdb"


def test_exit_codes(tmp_path):
    script = "echo out; seq 100000 >&2; echo the cause >&2; exit 3"
    error = failure(tmp_path, shell(script))
    assert (error.started, error.in_doubt) == (True, False)
    assert "code 3" in str(error) and "100000 the cause" in str(error) and len(str(error)) < 700
    assert call(tmp_path, shell(script, ok_codes=[0, 3])) == "out\n"
    assert flags(failure(tmp_path, shell("kill -9 $$"))) == IN_DOUBT


def test_endless_output_is_ended(tmp_path):
    error = failure(tmp_path, {"command": ["yes"]})
    assert ("20 MB" in str(error), error.in_doubt, error.transient) == (True, True, False)


def test_background_child_ends_with_the_command(tmp_path):
    async def scenario():
        async with opened(tmp_path, shell("sleep 60 & echo $!")) as it:
            wait_for_end_of([int(await asyncio.wait_for(it(), 10))])

    asyncio.run(scenario())


def test_cancelling_ends_the_group(tmp_path):
    async def scenario():
        async with opened(tmp_path, shell(f"trap '' TERM; {WITH_CHILD}")) as it:
            task = asyncio.create_task(it())
            pids = await until(lambda: pids_in(tmp_path / "pids"))
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task
            wait_for_end_of(pids)

    asyncio.run(scenario())


def test_no_child_outlives_a_killed_runner(tmp_path):
    runner = start_runner(tmp_path, shell(WITH_CHILD), start_new_session=True)
    try:
        pids = wait_until(lambda: pids_in(tmp_path / "pids"))
    finally:
        os.killpg(runner.pid, signal.SIGKILL)
        runner.wait()
    wait_for_end_of(pids)


def test_calls_overlap_and_keep_their_own_output(tmp_path):
    async def scenario():
        async with opened(tmp_path, {"command": ["echo", "{{ args.n }}"]}, params=["n"]) as it:
            return await asyncio.gather(*(it(n=n) for n in range(40)))

    assert asyncio.run(scenario()) == [f"{n}\n" for n in range(40)]


@pytest.mark.parametrize("word", ["{{ args.a }}", "--to={{ args.a }}"])
def test_null_is_no_word(tmp_path, word):
    error = failure(tmp_path, {"command": [*ECHO, word]}, a=None)
    assert (flags(error), "`args.a` is null" in str(error)) == (REFUSED, True)


@pytest.mark.parametrize(
    ("line", "text"), [("/bin/sh\r", "CRLF"), ("/usr/bin/env sh\r", "CRLF"), ("/absent/sh -e", "needs `/absent/sh`")]
)
def test_script_with_a_broken_first_line_says_so(tmp_path, line, text):
    (tmp_path / "script").write_bytes(f"#!{line}\necho hi\n".encode())
    (tmp_path / "script").chmod(0o755)
    for tool in ({"command": ["./script"]}, {"mcp": {"command": ["./script"]}}):
        error = failure(tmp_path, tool)
        assert (flags(error), text in str(error)) == (REFUSED, True)
