import random
import subprocess
import sys
import tracemalloc
from io import BytesIO

import pytest

from runner import encoding
from runner.batch.reader_types import RowFileError
from runner.batch.text_file import resolve_encoding
from runner.encoding import guess_encoding
from runner.tools.builtin.documents import read_passages
from runner.tools.kinds.http_reply import decode_body

KOREAN = ["배송이 너무 늦어요", "환불해 주세요", "서울특별시 강남구", "똠방각하 주문 취소", "햏자가 보낸 문의입니다"]
JAPANESE = ["配送が遅れています", "商品の返金をお願いします", "東京都の天気は晴れです", "①注文をキャンセルしました"]
CHINESE = ["我们没有收到这个文件。请问可以重新发送一个吗", "这是一个新的用户名称。不能使用中文的信息"]
TRUSTED = {
    **dict.fromkeys(("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"), (*KOREAN, "plain", "Größe")),
    "cp949": KOREAN,
    "cp932": JAPANESE,
    "gb18030": CHINESE,
}
UNTRUSTED = {
    "cp1252": ["Größe", "café crème", "São Paulo", "informação", "mañana", "“quoted”", "Müller"],
    "cp1251": ["Привет", "заказ отменён", "Москва"],
    "cp1250": ["Łódź", "zażółć gęślą", "Dvořák"],
    "cp874": ["สวัสดี", "ยกเลิกคำสั่งซื้อ", "กรุงเทพ"],
    "big5": ["我們的訂單還沒有發貨", "請問可以退款嗎", "臺北市"],
    "euc_jp": JAPANESE[:3],
}
ASCII_ROWS = "0,plain text\n" * 20_000


def make_tables(phrases):
    """Yield short tables, a long one, and one whose only non-ASCII text is at the end."""
    rng = random.Random(0)
    for padding, count in [("", 1), ("", 2)] * 5 + [("", 500), (ASCII_ROWS, 2)]:
        rows = [f"{number},{rng.choice(phrases)}\n" for number in range(count)]
        yield "id,text\n" + padding + "".join(rows)


@pytest.fixture
def read(tmp_path):
    def read(content, declared=None):
        path = tmp_path / "rows.csv"
        path.write_bytes(content)
        return content.decode(resolve_encoding(path, declared))

    return read


@pytest.mark.parametrize("codec", TRUSTED)
def test_a_trusted_encoding_is_detected(read, codec):
    for text in make_tables(TRUSTED[codec]):
        assert read(text.encode(codec)) == text


@pytest.mark.parametrize("codec", UNTRUSTED)
def test_any_other_encoding_must_be_declared(read, codec):
    for text in make_tables(UNTRUSTED[codec]):
        with pytest.raises(RowFileError, match="`--encoding`"):
            read(text.encode(codec))
        assert read(text.encode(codec), codec) == text


@pytest.mark.parametrize(
    ("text", "codec", "hint"),
    [
        ("비", "cp949", '`--encoding cp949` (Korean) reads "비"'),
        ("无法打开这个文件", "gb18030", '`--encoding gb18030` (Chinese) reads "无法打开这个文件"'),
        ("заказ отменён", "cp1251", '`--encoding cp1251` reads "заказ отменён"'),
    ],
)
def test_the_error_suggests_the_likely_encoding(read, text, codec, hint):
    with pytest.raises(RowFileError, match="line 2 is not UTF-8") as caught:
        read(f"word\n{text}\n".encode(codec))
    assert hint in str(caught.value)


@pytest.mark.parametrize("cells", [["남자", "여자"] * 200, [f"고객{number}" for number in range(200)]], ids=range(2))
def test_a_column_of_a_few_repeated_words_is_detected(read, cells):
    text = "\n".join(["word", *cells])
    assert read(text.encode("cp949")) == text


@pytest.mark.parametrize("block_size", range(4, 12))
def test_sampling_does_not_split_a_character(read, monkeypatch, block_size):
    monkeypatch.setattr(encoding, "_BLOCK_SIZE", block_size)
    text = "\n".join(KOREAN)
    assert read(text.encode("cp949")) == text


def test_a_byte_order_mark_overrides_the_declared_encoding(read):
    assert read("비".encode("utf-16"), "cp949") == "비"
    assert decode_body("비".encode("utf-8-sig"), "euc-kr") == "비"


def test_damaged_utf8_is_not_read_as_another_encoding(read):
    text = "\n".join(KOREAN)
    with pytest.raises(RowFileError, match="line 5 is not UTF-8"):
        read(text.encode()[:-1])
    assert decode_body(text.encode()[:-1], None) == text[:-1] + "\ufffd"


def test_a_response_without_a_charset_is_detected():
    assert decode_body(JAPANESE[0].encode("cp932"), None) == JAPANESE[0]


@pytest.mark.parametrize(
    ("markup", "text", "codec"),
    [
        ("", "비", "cp949"),
        ("", JAPANESE[0], "cp932"),
        ("", KOREAN[0], "utf-16-le"),
        ('<meta charset="latin-1">', "Größe", "latin-1"),
        ('<meta charset="euc-kr">', KOREAN[0], "utf-8"),
        ('<meta charset="utf-8">', KOREAN[0], "cp949"),
    ],
)
def test_a_document_is_decoded(tmp_path, markup, text, codec):
    (tmp_path / "page.html").write_bytes(f"{markup}<p>{text}".encode(codec))
    assert [passage.text for passage in read_passages(tmp_path, lambda *skipped: None)] == [text]


def test_detection_does_not_load_the_whole_file(tmp_path):
    path = tmp_path / "rows.json"
    path.write_bytes(("x" * 4_000_000 + " ".join(KOREAN * 40_000)).encode("cp949"))
    guess_encoding(BytesIO(KOREAN[0].encode("cp949")))  # Load chardet's models before measuring.
    tracemalloc.start()
    try:
        assert resolve_encoding(path, None) == "cp949"
        assert tracemalloc.get_traced_memory()[1] < 2_000_000
    finally:
        tracemalloc.stop()


def test_utf8_does_not_import_chardet():
    script = (
        "import io, sys; from runner.encoding import guess_encoding\n"
        "for codec in ('utf-8', 'utf-8-sig'): guess_encoding(io.BytesIO('\\ube44'.encode(codec)))\n"
        "assert 'chardet' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
