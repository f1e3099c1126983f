import csv
import datetime
import io
import json
import random
import tracemalloc
import unicodedata

import openpyxl
import pytest

from runner.batch import json_reader
from runner.batch.rows import InputRow, ReadOptions, Rows
from runner.errors import InvalidError
from runner.language.validation import FILE_FORMAT, Schema

TEXT, WHOLE, NUMBER = {"type": "string"}, {"type": "integer"}, {"type": "number"}
TONE = {"type": "string", "default": "dry"}


def schema(**fields):
    required = [name for name, field in fields.items() if "default" not in field]
    return Schema({"type": "object", "properties": fields, "required": required, "additionalProperties": False})


ORDER = schema(code=TEXT, 수량=WHOLE, tone=TONE)
CLEAN = 'code,수량,tone,note\n007,2,,"비가, 와요\n많이"\nA1,-3,warm,010\n'
ROWS = [
    InputRow(1, {"code": "007", "수량": 2}, {"code": "007", "수량": 2, "tone": None, "note": "비가, 와요\n많이"}),
    InputRow(2, {"code": "A1", "수량": -3, "tone": "warm"}, {"code": "A1", "수량": -3, "tone": "warm", "note": "010"}),
]


def table(rows, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    return text.getvalue()


def respelled(**dialect):
    return table(csv.reader(io.StringIO(CLEAN)), **dialect)


@pytest.fixture
def read(tmp_path):
    def read(content, inputs=ORDER, name="rows.csv", **options):
        if isinstance(content, openpyxl.Workbook):
            content.save(path := tmp_path / "rows.xlsx")
        else:
            (path := tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        rows = Rows(path, inputs, ReadOptions(**options))
        count, found = rows.check(), list(rows)
        assert (count, list(rows)) == (len(found), found)
        assert all(list(row.cells) == rows.columns for row in found)
        return found

    return read


@pytest.fixture
def read_error(read):
    def read_error(*args, **options):
        with pytest.raises(InvalidError) as caught:
            read(*args, **options)
        return str(caught.value)

    return read_error


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


SAVED = {
    "clean": CLEAN,
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp949")},
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "semicolons": respelled(delimiter=";"),
    "tabs": respelled(delimiter="\t"),
    "declared": "sep=;\n" + respelled(delimiter=";"),
    "quoted": respelled(quoting=csv.QUOTE_ALL),
    "padded": 'code, 수량, tone, note\n007, 2, , "비가, 와요\n많이"\nA1, -3, warm, 010\n',
    "empty rows": "\n" + CLEAN.replace("\nA1", "\n,,,\n\nA1") + " \n",
    "empty columns": table(["", *row, ""] for row in csv.reader(io.StringIO(CLEAN))),
    "titles": '"Orders" of May\nSaved:,today\n\n' + CLEAN,
    "headers": CLEAN.replace("code,수량,tone,note", unicodedata.normalize("NFD", " CODE ,수량 ,Tone, note ")),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(read, way):
    assert read(SAVED[way]) == ROWS


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("", "it is empty"),
        ("code,수량\n\n", "it has no rows"),
        ("cdoe,수량\na,1\n", "line 1: the column `code` is missing; did you mean `cdoe`?"),
        ("code,수량,Code\na,1,b\n", "the column `code` appears 2 times"),
        ("code,수량,tones\na,1,b\n", "`tones` looks like the optional `tone`"),
        ("a,b\n1,2\n", "`--header-row`, `--delimiter`"),
        ("code,수량\n ,1\n", "line 2, column `code`: it is empty"),
        ('code,수량\n"a\nb",1\n\nc,x\n', 'line 5, column `수량`: "x" is not a whole number'),
        ("code,수량\na,1.000\n", '"1.000" is not a whole number'),
        ("code,수량\na,1.23457E+11\n", 'line 2, column `수량`: "1.23457E+11" may have lost digits'),
        ("code,수량\na,1E+11\n", "may have lost digits"),
        ("code,수량\na,9007199254740993.0\n", "may have lost digits"),
        ("code,수량\na,1,234\n", "line 2: it has 3 cells, but the header names 2"),
        ("code,수량,tone\na,1\n", "line 2: it has 2 cells"),
        ("code,수량,tone\na,1,\nb,1,234,\n", "line 3: it has 4 cells, but line 2 has 3"),
        ('code,수량\n"a,1\nb,2\n', "line 2: a cell starts with a quote"),
        ("code,수량\na,1\ncode,수량\nb,2\n", "line 3: the header is repeated"),
        ("code,수량\na,1\nb,2\nTotal,3\n", "line 4 looks like a row of totals"),
        ("code,수량\na,1\n합계,\n", "line 3 looks like a row of totals"),
        (b"\xd0\xcf\x11\xe0", "old .xls"),
        (b"PK\x03\x04 cut short", "not a readable workbook"),
    ],
)
def test_an_ambiguous_file_is_rejected_with_location_and_cause(read_error, content, expected):
    assert expected in read_error(content)


@pytest.mark.parametrize(
    "header", ["qty(개)", "Qty (pcs)", "qty [boxes]", "qty/개", "qty in boxes", "(선택) qty", "수량(qty)", "qtys (pcs)"]
)
def test_an_optional_column_with_a_unit_is_not_ignored(read, read_error, header):
    inputs = schema(code=TEXT, qty=WHOLE | {"default": 1})
    assert f"`{header}` looks like the optional `qty`" in read_error(f"code,{header}\na,5\n", inputs)
    assert read(f"code,{header},qty\na,5,\n", inputs)[0].values == {"code": "a"}


def test_a_column_that_only_holds_an_optional_name_passes_through(read):
    inputs = schema(code=TEXT, id=TONE)
    assert read("code,idea (short),customer id\na,b,c\n", inputs)[0].values == {"code": "a"}


def test_an_exponent_is_rejected_only_for_a_whole_number(read, read_error):
    assert "may have lost digits" in read_error('{"n": 1.23457E+11}', schema(n=WHOLE), "rows.jsonl")
    assert read("n,t\n1.5E+11,1.5E+11\n", schema(n=NUMBER, t=TEXT))[0].values == {"n": 1.5e11, "t": "1.5E+11"}


def test_total_may_be_a_word_in_the_data(read):
    assert read("code,수량\na,1\nb,2\ntotal,9\n")[2].values == {"code": "total", "수량": 9}


def test_only_the_first_errors_are_listed(read_error):
    lines = read_error("code,수량\n" + "a,x\n" * 50).splitlines()
    assert len(lines) == 11
    assert "line 11," in lines[9]


def test_a_file_with_no_input_column_is_rejected_though_all_are_optional(read_error):
    assert "none of the columns `tone`" in read_error("a,b\n1,2\n", schema(tone=TONE))


def test_a_data_row_is_not_taken_for_the_header(read, read_error):
    content = "wrod,kind\ncat,noun\nword,noun\ndog,noun\n"
    assert "`--header-row`" in read_error(content, schema(word=TEXT))
    assert "`--header-row`" in read_error("word,kind\na,b\nword,tone\nc,d\n", schema(word=TEXT, tone=TONE))
    assert [row.values for row in read(content, schema(word=TEXT), header_row=3)] == [{"word": "dog"}]


def test_an_uncertain_encoding_has_to_be_named(read, read_error):
    content, inputs = "word\nGröße\n".encode("cp1252"), schema(word=TEXT)
    assert '`--encoding cp1252` (Western European) reads "Größe"' in read_error(content, inputs)
    assert read(content, inputs, encoding="cp1252")[0].values == {"word": "Größe"}
    assert "line 2 is not valid utf-8" in read_error(content, inputs, encoding="utf-8")
    assert "`--encoding elvish` is unknown" in read_error(content, inputs, encoding="elvish")
    assert "`--encoding`" in read_error("word\n今天天气很好我们去公园\n".encode("gbk"), inputs)


@pytest.mark.parametrize("cell", ["1,234", "1.234,5", "1,5", "1.234", "50%", "NaN"])
def test_a_number_is_never_guessed(read_error, cell):
    assert f'line 2, column `price`: "{cell}"' in read_error(f"id;price\na;{cell}\n", schema(price=NUMBER))


@pytest.mark.parametrize(
    ("field", "cell", "value"),
    [
        (NUMBER, " .5 ", 0.5),
        (NUMBER, "1.234", 1.234),
        (WHOLE, "7.0", 7),
        (WHOLE, "\u2212\uff14", -4),
        ({"type": "boolean"}, "TRUE", True),
        ({"type": "boolean"}, "no", False),
        ({"enum": ["low", "high"]}, " High", "high"),
        ({"type": "array", "items": WHOLE}, "[1, 2]", [1, 2]),
        ({"type": "object"}, '{"a": null}', {"a": None}),
        pytest.param(TEXT, "  indented " * 30_000, "  indented " * 30_000, id="long"),
    ],
)
def test_a_cell_is_read_as_its_type(read, field, cell, value):
    assert repr(read(table([["x"], [cell]]), schema(x=field))[0].values) == repr({"x": value})


def test_files_are_found_beside_the_rows(read, read_error, tmp_path):
    (tmp_path / "a.png").touch()
    inputs = schema(photo={"type": "string", "format": FILE_FORMAT})
    assert read("photo\na.png\n", inputs) == [InputRow(1, {"photo": str(tmp_path / "a.png")}, {"photo": "a.png"})]
    assert 'there is no file "b.png"' in read_error("photo\nb.png\n", inputs)


def test_a_column_without_a_header_passes_through(read):
    assert read(",code,수량\n0,a,1\n")[0].cells == {"column 1": "0", "code": "a", "수량": 1}


def test_an_unsupported_file_is_rejected(tmp_path, read_error):
    for path in (tmp_path, tmp_path / "absent.csv"):
        with pytest.raises(InvalidError):
            Rows(path, ORDER, ReadOptions()).check()
    assert "its extension" in read_error(CLEAN, name="rows.pdf")
    assert "`--sheet` does not apply" in read_error(CLEAN, sheet="one")


def test_json_keeps_spellings_and_may_leave_keys_out(read):
    first, second = read(
        '{"Code": 1.10, "수량": "2"}\n\n{"code": "", "수량": 3.0, "tone": null, "n": [1]}', name="a.jsonl"
    )
    assert first == InputRow(1, {"code": "1.10", "수량": 2}, {"code": "1.10", "수량": 2, "tone": None, "n": None})
    assert second == InputRow(2, {"code": "", "수량": 3}, {"code": "", "수량": 3, "tone": None, "n": [1]})


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('{"code": "a", "수량": 1}\n{"code": a}\n', "line 2: this is not valid JSON"),
        ('{"code": "a", "code": "b"}', "the key `code` appears twice"),
        ('{"code": "a", "수량": NaN}', "NaN is not a JSON number"),
        ('[{"code": "a", "수량": 1},\n 3]', "line 2, item 2: 3 is not an object"),
        ('[{"code": "a", "수량": 1}', "the list is not closed"),
        ('{"data": [{"code": "a", "수량": 1}]}', "inside another object"),
        ("[]", "it has no rows"),
        pytest.param("[" * 5000 + "]" * 5000, "nested too deeply", id="deep"),
    ],
)
def test_invalid_json_is_rejected(read_error, content, expected):
    assert expected in read_error(content, name="rows.json")


def test_a_sheet_gives_text_as_it_shows_it(read):
    cells = [7, 7.0, 1234567, datetime.date(2024, 2, 1), datetime.datetime(2024, 2, 1, 9, 30), 0.1 + 0.2, "a_x000D_\nb"]
    book = workbook(notes=[["Read me"]], data=[["Orders"], [], [None, "Code", "n"], *([None, x, 5] for x in cells)])
    book["data"]["B4"].number_format = book["data"]["C4"].number_format = "000"
    book["data"]["B6"].number_format = "000\\-0000"
    rows = read(book, schema(code=TEXT))
    expected = ["007", "7", "123-4567", "2024-02-01", "2024-02-01T09:30:00", "0.3", "a\nb"]
    assert [row.values["code"] for row in rows] == expected
    assert [row.cells["n"] for row in rows[:2]] == ["005", 5]


def test_one_of_several_sheets_has_to_be_chosen(read, read_error):
    book = workbook(May=[["code", "수량"], ["a", 1]], June=[["code", "수량"], ["b", 2]])
    assert "`May`, `June` could each hold the rows; choose one with `--sheet`" in read_error(book)
    assert read(book, sheet="june")[0].values == {"code": "b", "수량": 2}
    assert "did you mean `June`?" in read_error(book, sheet="Juen")


@pytest.mark.parametrize(
    ("cell", "expected"), [("=A2", "no saved result"), ("#N/A", "an error"), (12345678901234567, "more digits")]
)
def test_a_cell_that_lost_its_value_is_rejected(read_error, cell, expected):
    message = read_error(workbook(one=[["code", "수량", "tone"], ["a", 1, cell]]))
    assert "row 2, column `tone`" in message
    assert expected in message


@pytest.mark.parametrize("seed", range(10))
def test_any_rows_come_back_as_they_were_written(read, monkeypatch, seed):
    monkeypatch.setattr(json_reader, "_CHUNK_SIZE", 7)
    rng = random.Random(seed)

    def text():
        return "".join(rng.choices(["0", "7", "é", "한", "😀", *" ,;|\t\n\"'\\{]"], k=rng.randrange(9))) + "x"

    inputs = schema(a=TEXT, b=WHOLE, c=NUMBER, d={"type": "array", "items": TEXT})
    rows = [
        {"a": text(), "b": rng.randint(-(10**9), 10**9), "c": rng.randint(-999, 999) / 4, "d": [text()]}
        for _ in range(rng.randint(1, 20))
    ]
    grid = [list("abcd"), *([row["a"], row["b"], row["c"], json.dumps(row["d"])] for row in rows)]
    for name, content in {
        "rows.csv": table(grid, delimiter=rng.choice(",;\t|")).encode(rng.choice(["utf-8", "utf-16"])),
        "rows.json": json.dumps(rows, indent=rng.choice([None, 2])),
        "rows.jsonl": "\n".join(json.dumps(row, ensure_ascii=False) for row in rows),
        "rows.xlsx": workbook(one=grid),
    }.items():
        assert [row.values for row in read(content, inputs, name)] == rows, name


def test_a_json_list_is_not_held_in_memory(tmp_path):
    (path := tmp_path / "rows.json").write_text(json.dumps([{"code": "x" * 4000}] * 1000))
    tracemalloc.start()
    try:
        assert Rows(path, schema(code=TEXT), ReadOptions()).check() == 1000
        assert tracemalloc.get_traced_memory()[1] < 1_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("style", ["0%", "0.00", "[<=9999999]###\\-####;\\(0##\\)\\ ####\\-####"])
def test_a_number_that_is_shown_with_other_digits_is_not_text(read, read_error, style):
    book = workbook(one=[["code", "수량"], [15, 15]])
    book.active["B2"].number_format = style
    assert read(book)[0].values == {"code": "15", "수량": 15}
    book.active["A2"].number_format = style
    assert "row 2, column `code`: 15 is shown with the format" in read_error(book)


def test_a_merged_cell_is_rejected_only_for_an_input(read, read_error):
    book = workbook(one=[["Orders"], [], ["code", "수량", "tone", "note"], ["a", 1, "warm", "x"], ["b", 2]])
    for cells in ("A1:D2", "D4:D5"):
        book.active.merge_cells(cells)
    assert [row.cells["note"] for row in read(book)] == ["x", ""]
    book.active.merge_cells("C4:C5")
    assert 'row 5, column `tone`: "" is merged with the cell above' in read_error(book)
