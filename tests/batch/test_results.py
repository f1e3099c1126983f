import csv
import json
import random

import openpyxl
import pytest

from runner.batch import result_writer
from runner.batch.result_writer import MAX_CELL_LENGTH, TRUNCATION_NOTE, check_target, write_results
from runner.batch.rows import InputRow, ReadOptions, Rows
from runner.errors import InvalidError
from runner.language.validation import Schema
from runner.runtime.results import Result, Usage
from runner.secrets import Secrets

EXTENSIONS = [".jsonl", ".csv", ".xlsx"]
LAST = ["error", "run", "model_calls", "usd", "seconds"]


def line(output, cells=None):
    return InputRow(1, {}, cells or {"q": "비"}), Result("r1", "done", output, usage=Usage(2, usd=0.5, seconds=1.5))


def written(path, *lines):
    write_results(path, lambda: iter(lines))
    if path.suffix == ".xlsx":
        return [list(row) for row in openpyxl.load_workbook(path, data_only=True).active.values]
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file) if path.suffix == ".csv" else map(json.loads, file))


def test_a_json_line_is_the_result_with_its_row(tmp_path):
    row, result = line({"a": [1]})
    assert written(tmp_path / "out.jsonl", (row, result)) == [result.to_dict() | {"row": {"q": "비"}, "number": 1}]


def test_a_table_has_a_column_for_each_field_of_the_outputs(tmp_path):
    failed = InputRow(2, {}, {"q": "눈"}), Result(None, "failed", error="no", usage=Usage(usd=None))
    assert written(tmp_path / "out.xlsx", failed, line({"a": -1}), line({"b": ["가"], "a": True})) == [
        ["q", "status", "output.a", "output.b", *LAST],
        ["눈", "failed", None, None, "no", None, 0, None, 0],
        ["비", "done", -1, None, None, "r1", 2, 0.5, 1.5],
        ["비", "done", True, '["가"]', None, "r1", 2, 0.5, 1.5],
    ]


def test_csv_has_a_bom_and_keeps_outputs_of_mixed_kinds(tmp_path):
    rows = written(path := tmp_path / "out.csv", line("text"), line({"a": 1}), line([1]))
    assert [row[2:4] for row in rows] == [["output", "output.a"], ["text", ""], ["", "1"], ["[1]", ""]]
    assert path.read_bytes().startswith(b"\xef\xbb\xbfq,")


def test_an_output_with_very_many_fields_stays_in_one_column(tmp_path):
    header, row = written(tmp_path / "out.csv", line(output := {str(n): n for n in range(60)}))
    assert (header, json.loads(row[2])) == (["q", "status", "output", *LAST], output)


def test_a_clash_loses_neither_column(tmp_path):
    header, row = written(tmp_path / "out.csv", line("new", {"Status": "open", "output": "old", "result.output": "x"}))
    assert header[:5] == ["Status", "output", "result.output", "result.status", "result.result.output"]
    assert row[:5] == ["open", "old", "x", "done", "new"]


@pytest.mark.parametrize("text", ["=1+1", "+82", "-2+3", "@me", "\t=1", " =1"])
def test_text_never_becomes_a_formula(tmp_path, text):
    lines = line(text, {text: -5, "n": "-0.5"})
    header, row = written(tmp_path / "out.csv", lines)
    assert (header[0], row[:4]) == (f"'{text}", ["-5", "-0.5", "done", f"'{text}"])
    header, row = written(tmp_path / "out.xlsx", lines)
    assert (header[0], row[:4]) == (text, [-5, "-0.5", "done", text])


def test_a_sheet_takes_what_it_cannot_hold_as_it_is(tmp_path):
    rows = written(tmp_path / "out.xlsx", line("a\0\x1b\ud800\uffff"), line(10**20), line("😀" * 20_000))
    odd, large, long = (row[2] for row in rows[1:])
    assert (odd, large) == ("a␀␛\ufffd\ufffd", str(10**20))
    assert long.endswith(f"😀{TRUNCATION_NOTE}")
    assert len(long.encode("utf-16-le")) <= 2 * MAX_CELL_LENGTH


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_secrets_are_redacted(tmp_path, monkeypatch, extension):
    monkeypatch.setenv("SHOP_KEY", secret := "open-sesame")
    monkeypatch.setattr(result_writer, "SECRETS", Secrets())
    text = str(written(tmp_path / f"out{extension}", line({secret: [secret]}, {secret: secret})))
    assert secret not in text
    assert text.count("[secret:SHOP_KEY]") == 4


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_an_earlier_file_outlives_a_check_and_a_failed_write(tmp_path, extension):
    def lines():
        yield line("a")
        if next(calls):
            raise OSError(28, "No space left on device")

    calls = iter([True] if extension == ".jsonl" else [False, True])
    (folder := tmp_path / "results").mkdir()
    (path := folder / f"out{extension}").write_text("earlier")
    check_target(path)
    with pytest.raises(InvalidError, match="No space left"):
        write_results(path, lines)
    assert (list(folder.iterdir()), path.read_text()) == ([path], "earlier")


@pytest.mark.parametrize(
    ("name", "expected"), [("out.txt", "must end in"), ("absent/out.csv", "its folder"), ("folder.csv", "not a file")]
)
def test_a_target_that_cannot_be_written_is_rejected(tmp_path, name, expected):
    (tmp_path / "folder.csv").mkdir()
    with pytest.raises(InvalidError, match=expected):
        check_target(tmp_path / name)


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_results_can_be_read_as_rows_again(tmp_path, extension):
    rng, pieces = random.Random(1), ["0", "한", "😀", "_x000D_", *' ,;\t\n"=<&']
    texts = ["x" + "".join(rng.choices(pieces, k=rng.randrange(12))) for _ in range(100)]
    written(path := tmp_path / f"out{extension}", *map(line, texts))
    inputs = Schema({"type": "object", "properties": {"output": {"type": "string"}}, "required": ["output"]})
    assert [row.values["output"] for row in Rows(path, inputs, ReadOptions())] == texts
