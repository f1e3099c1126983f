import asyncio
import threading
from pathlib import Path
from unicodedata import normalize

import pytest

from runner.errors import InvalidError
from runner.tools.builtin import documents
from tests.tools.kinds import opened
from tests.tools.pdf import pdf

HANDBOOK = Path(__file__).parent / "fixtures" / "handbook"
BEST = {
    "환불": "환불",
    "환불을": "환불",
    normalize("NFD", "환불은"): "환불",
    "환불하려면 어떻게 해야 하나요?": "환불",
    "환불정책": "환불",
    "사이즈가 안 맞는데 바꿀 수 있나요": "교환",
    "배송비가 얼마인가요?": "배송",
    "해외배송 관세": "해외 배송",
    "미국에도 보내나요": "해외 배송",
    "vip는 어떤 혜택이 있나요": "회원 등급",
    "비밀 번호 재설정": "계정",
    "개인 정보는 언제 삭제되나요": "계정",
    "연차는 며칠인가요": "휴가",
    "회의실을 예약하고 싶어요": "회의실",
    "책": "복지",
    "책은": "복지",
    "출장비 정산": "출장",
    "REFUNDED": "Refunds",
    "How do I get my money back?": "Refunds",
    "exchanging a wrong size": "Exchanges",
    "What does shipping cost?": "Shipping",
    "Do you ship to Canada?": "International orders",
    "resetting passwords": "Accounts",
    "How many days of leave do employees get?": "Leave",
    "cafe": "Meeting rooms",
    "hotel reimbursement": "Travel",
    'NOT "refund* OR (text: NEAR ^': "Refunds",
    "怎么申请退款": "退款",
    "猫": "运费",
    "返品はできますか": "返品",
    "ｾﾝﾀｰ": "返品",
    "りんごは": "果物",
}
NO_MATCH = [
    "what is the",
    "What is the capital of France?",
    "그것은 무엇인가요?",
    "어떻게 할 수 있나요",
    "양자역학에 대해 알려주세요",
    "오늘 날씨가 좋습니다",
    "这是什么",
    "これは何ですか",
    "コンピューター",
    '"* - ( \0 \ud800',
]


def docs(folder=".", **settings):
    return {"builtin": "search_docs", "with": {"folder": str(folder), **settings}}


def search(folder, tool, *queries):
    async def each():
        async with opened(folder, tool) as it:
            return [await it(query=query) for query in queries], it.notices

    return asyncio.run(each())


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def test_the_best_passage_comes_first(tmp_path):
    results, _ = search(tmp_path, docs(HANDBOOK), *BEST)
    assert {query: found and found[0]["title"] for query, found in zip(BEST, results, strict=True)} == BEST


def test_a_query_with_no_real_match_finds_nothing(tmp_path):
    results, _ = search(tmp_path, docs(HANDBOOK), *NO_MATCH)
    assert {query: found for query, found in zip(NO_MATCH, results, strict=True) if found} == {}


def test_each_format_gives_its_title_and_source(tmp_path):
    files = {
        "a.TXT": "# Plain apples",
        "deep/er/b.md": "---\ntag: pears\n---\nFruit\n=====\n\n## C# ##\n```\n# code\n```\npears",
        "c.html": "<title>Shop</title><script>plums()</script><h2>Stone <i>fruit</i></h2><p>Plums &amp; more",
        "d.pdf": pdf("First page", "", "환불은 figs"),
        "e.csv": "apples",
    }
    write(tmp_path, files)
    assert search(tmp_path, docs(), "apple", "pear", "plum", "환불을", "pdf") == (
        [
            [{"title": "a.TXT", "source": "a.TXT", "text": "# Plain apples"}],
            [{"title": "C#", "source": "deep/er/b.md", "text": "```\n# code\n```\npears"}],
            [{"title": "Stone fruit", "source": "c.html", "text": "Plums & more"}],
            [{"title": "d.pdf", "source": "d.pdf#page=3", "text": "환불은 figs"}],
            [],
        ],
        [],
    )


def test_encodings_read_alike_and_ties_go_by_path(tmp_path):
    text = "똠방각하 환불은\r\n됩니다"
    files = {f"{name}.txt": text.encode(name) for name in ("utf-8-sig", "utf-16", "cp949")}
    write(tmp_path, files | {normalize("NFD", "맥/가.txt"): normalize("NFD", text)})
    [found], _ = search(tmp_path, docs(), "환불")
    assert {passage["text"] for passage in found} == {"똠방각하 환불은\n됩니다"}
    assert {passage["source"] for passage in found} == {*files, "맥/가.txt"}
    write(tmp_path / "same", dict.fromkeys(("c.txt", "a.txt", "b.txt"), "tie"))
    [found], _ = search(tmp_path, docs("same", max_results=2), "tie")
    assert [passage["source"] for passage in found] == ["a.txt", "b.txt"]


def test_a_long_text_is_cut_between_sentences_and_nothing_is_lost(tmp_path):
    text = " ".join(f"Sentence number {number} is here." for number in range(200))
    write(tmp_path, {"long.txt": text})
    [found], _ = search(tmp_path, docs(max_results=50), "sentence")
    pieces = sorted((passage["text"] for passage in found), key=text.index)
    assert " ".join(pieces) == text
    assert all(len(piece) <= documents.MAX_PASSAGE_LENGTH and piece.endswith("here.") for piece in pieces)


def test_unusable_files_are_skipped_with_a_notice(tmp_path, capfd):
    bad = {"a.pdf": b"%PDF-1.4 cut", "b.pdf": pdf(""), "c.pdf": pdf("x", password="pw"), "d.txt": b"\xff\0\x80"}
    write(tmp_path, bad | {"good.txt": "apples"})
    [found, _], notices = search(tmp_path, docs(), "apples", "again")
    assert [passage["source"] for passage in found] == ["good.txt"]
    for notice, name, reason in zip(notices, bad, ("damaged", "no text", "password", "not text"), strict=True):
        assert name in notice and reason in notice
    assert capfd.readouterr() == ("", "")


def test_hidden_files_and_links_are_not_read(tmp_path):
    write(tmp_path, dict.fromkeys(("docs/.a.txt", "docs/.git/b.txt", "outside/c.txt"), "apples"))
    (tmp_path / "docs/file.txt").symlink_to(tmp_path / "outside/c.txt")
    (tmp_path / "docs/folder").symlink_to(tmp_path / "outside")
    [found], [notice] = search(tmp_path, docs("docs"), "apples")
    assert found == []
    assert "contains nothing to search" in notice


def test_a_timeout_does_not_start_the_indexing_again(tmp_path, monkeypatch):
    write(tmp_path, {"a.pdf": ""})
    go, reads = threading.Event(), []
    monkeypatch.setattr(documents, "extract_pdf_pages", lambda content: reads.append(go.wait(10)) or ["apples"])

    async def main():
        async with opened(tmp_path, docs()) as it:
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(it(query="apples"), 0.05)
            go.set()
            return await asyncio.gather(it(query="apples"), it(query="apples"))

    assert [len(found) for found in asyncio.run(main())] == [1, 1]
    assert reads == [True]


def test_a_missing_folder_is_rejected_before_the_run(tmp_path):
    with pytest.raises(InvalidError, match=r"flow\.yaml:1:\d+: .*nowhere is not a readable folder"):
        search(tmp_path, docs("nowhere"))
