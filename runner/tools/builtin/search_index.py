"""An in-memory full-text index of a folder's passages. SQLite stems the terms and ranks the matches by BM25.

Korean attaches particles to words and joins compounds, and Chinese and Japanese have no spaces. Text in these
languages is therefore indexed as bigrams (overlapping pairs of characters), which needs no dictionary.

Endings and stop words are removed from queries only. A wrong guess in a query costs one term, whereas a wrong guess in
the index would make a passage impossible to find.
"""

import re
import sqlite3
import threading
from pathlib import Path
from unicodedata import normalize

from runner.json_data import Json, replace_surrogates
from runner.tools.builtin.documents import Passage, read_passages

_CREATE_TABLE = """
create virtual table passages using fts5(
    title_terms, context_terms, text_terms, title unindexed, source unindexed, text unindexed,
    tokenize = "porter unicode61 remove_diacritics 2 categories 'L* N* M*'"
)"""
_SELECT_BEST_MATCHES = """
select title, source, text from passages where passages match ? order by bm25(passages, 2, 0.5, 1), rowid limit ?"""
_MAX_QUERY_TERMS = 200


class SearchIndex:
    """A thread-safe index. Closing it also stops an `add_folder` that is in progress."""

    def __init__(self) -> None:
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        self._lock = threading.Lock()
        self._db.execute(_CREATE_TABLE)

    def add_folder(self, folder: Path) -> list[str]:
        """Index the documents in a folder, and return notices for the user about files that cannot be searched."""
        notices = []

        def report_skipped(path: Path, reason: str) -> None:
            notice = f"{path} is left out of the search ({reason}); fix it, or move it out of the folder"
            notices.append(replace_surrogates(notice))

        is_empty = True
        for passage in read_passages(folder, report_skipped):
            self._add_passage(passage)
            is_empty = False
        if is_empty:
            notices.append(f"{folder} contains nothing to search; put text, Markdown, HTML or PDF files in it")
        return notices

    def _add_passage(self, passage: Passage) -> None:
        # A passage without a heading has the file name as its title, and that is already in its context.
        file_name = Path(passage.source).name.partition("#page=")[0]
        heading = "" if passage.title == file_name else passage.title
        terms = [_tokenize_text(text) for text in (heading, passage.context, passage.text)]
        row = (*terms, passage.title, passage.source, passage.text)
        with self._lock:
            self._db.execute("insert into passages values (?, ?, ?, ?, ?, ?)", row)

    def search(self, query: str, max_results: int) -> list[Json]:
        """Return the passages that contain any term of the query, best first."""
        terms = _tokenize_query(query)[:_MAX_QUERY_TERMS]
        if not terms:
            return []
        expression = " OR ".join(f'"{term}"' for term in terms)  # Quotes keep a word from being read as an operator.
        with self._lock:
            rows = self._db.execute(_SELECT_BEST_MATCHES, (expression, max_results)).fetchall()
        return [{"title": title, "source": source, "text": text} for title, source, text in rows]

    def close(self) -> None:
        with self._lock:
            self._db.close()


# Tokenization

_HANGUL = "가-힣"
_HAN = "々㐀-鿿\U00020000-\U0003134f"
_HIRAGANA = "ぁ-ゖ"
_KATAKANA = "ァ-ヺー"
_COMBINING_MARKS = "\u0300-\u036f\u064b-\u065f\u0900-\u0963\u0966-\u0dff"
"""Accents and vowel signs, which `re` does not count as letters."""
_TOKEN = re.compile(
    f"(?P<hangul>[{_HANGUL}]+)|(?P<han>[{_HAN}]+)|(?P<hiragana>[{_HIRAGANA}]+)|(?P<katakana>[{_KATAKANA}]+)"
    rf"|(?P<word>(?:[^\W_{_HANGUL}{_HAN}{_HIRAGANA}{_KATAKANA}]|[{_COMBINING_MARKS}])+)"
)
"""Matches a run of characters in one script. The group's name says which."""


def _any_of(words: str) -> str:
    """Return a pattern that matches any of the space-separated words, preferring the longest."""
    longest_first = sorted(words.split(), key=len, reverse=True)
    return f"(?:{'|'.join(longest_first)})"


_PARTICLE = _any_of(
    "은 는 이 가 을 를 의 에 에서 에게 께 한테 로 으로 와 과 랑 이랑 도 만 부터 까지 보다 처럼 마다 이나 이란 들"
)
_ENDING = _any_of(
    "나요 가요 까요 어요 아요 세요 에요 예요 죠 니까 니다 습니까 습니다 려면 으려면 으면 려고 는지 는데 을까요 "
    "인가요 인지 입니까 입니다 이에요 이다"
)
_VERB_SUFFIX = _any_of("하 합 했 해 할 한 되 됩 됐 돼 될 된 받")
"""Turns a noun into a verb, as in 환불하다 and 환불받다."""
_SUFFIX = f"(?:{_VERB_SUFFIX}(?:{_ENDING}|[다고면는지게기어요서을은])?|{_ENDING}|{_PARTICLE}{{1,2}})"
_STEM_WITH_SUFFIX = re.compile(f"(.{{2,}}?){_SUFFIX}")
_ONE_SYLLABLE_NOUN_IN_TEXT = re.compile(f"(.)(?:{_PARTICLE}{{1,2}}|입니다|이다)")
_ONE_SYLLABLE_NOUN_IN_QUERY = re.compile("(.)(?:[은는을를이가에]|에서|으로)")
"""Accepts fewer particles than the pattern for text, because many nouns end like a particle: 회의, 결과, 한도."""

_KOREAN_STOP_WORD = re.compile(
    _any_of(
        "그 이 저 그것 이것 저것 것 거 수 등 및 좀 더 또 또는 그리고 하지만 그런데 나 내 제 저희 우리 때 경우 "
        "무엇 뭐 뭔 뭘 무슨 어떤 어느 어떻게 어디 언제 누구 누가 왜 얼마 얼마나 몇 대해 대한 관해 관한 "
        "알려줘 알려주 알려 주세요 궁금 해야"
    )
    + f"(?:{_SUFFIX}|야)?|[있없싶않](?:{_ENDING}|[다고는어을은])?|{_SUFFIX}"
)
_CHINESE_STOP_WORD = re.compile(
    _any_of("什么 什麼 怎么 怎麼 怎样 如何 为什么 请问 可以 多少 哪里 我们 的 了 是 吗 嗎 呢 我 你 这 何")
)
_JAPANESE_STOP_WORD = re.compile(
    f"^{_any_of('これ それ あれ この その どう どこ いつ なぜ なに')}|[はがをにのでとも]?(?:[でま]すか?)?$"
)
_ENGLISH_STOP_WORD = re.compile(
    _any_of(
        "a about after all also am an and any are as at be been before being but by can could d did didn do does "
        "doesn don for from had has have he her here him his how i if in into is isn it its just ll m many me much "
        "my no not of on or our please re s she should so some such t tell than that the their them then there "
        "these they this those to too us ve very was we were what when where which while who whom whose why will "
        "with would you your"
    )
)


def _tokenize_text(text: str) -> str:
    """Return the terms under which a text is indexed, separated by spaces."""
    terms: list[str] = []
    for match in _TOKEN.finditer(_fold_case(text)):
        token = match[0]
        if match["word"]:
            terms.append(token)
            continue
        terms += _split_bigrams(token)
        if match["han"] and len(token) > 1:
            terms += list(token)  # A single character can be a word.
        elif match["hangul"]:
            noun = _ONE_SYLLABLE_NOUN_IN_TEXT.fullmatch(token)
            if noun:
                terms.append(noun[1])
    return " ".join(terms)


def _tokenize_query(query: str) -> list[str]:
    """Return the distinct, meaningful terms of a query. A term with spaces is a phrase. No term contains a quote."""
    terms: list[str] = []
    hiragana_terms: list[str] = []
    for match in _TOKEN.finditer(_fold_case(query)):
        token = match[0]
        if match["hangul"]:
            terms += _tokenize_korean_word(token)
        elif match["han"]:
            for part in _CHINESE_STOP_WORD.split(token):
                if part:
                    terms += _split_bigrams(part)
        elif match["katakana"]:
            terms.append(" ".join(_split_bigrams(token)))
        elif match["hiragana"]:
            word = _JAPANESE_STOP_WORD.sub("", token)
            if len(word) > 1:
                hiragana_terms.append(" ".join(_split_bigrams(word)))
        elif not _ENGLISH_STOP_WORD.fullmatch(token):
            terms.append(token)
    # Next to other words, hiragana is mostly grammar, so it is used only if there is nothing else.
    return list(dict.fromkeys(terms or hiragana_terms))


def _tokenize_korean_word(word: str) -> list[str]:
    """Return the terms for one Korean word of a query, without its particles and endings."""
    if _KOREAN_STOP_WORD.fullmatch(word):
        return []
    noun = _ONE_SYLLABLE_NOUN_IN_QUERY.fullmatch(word)
    if noun and _can_take_particle(noun[1], word[1:]):
        return [noun[1], word[:2]]
    stem = _STEM_WITH_SUFFIX.fullmatch(word)
    return _split_bigrams(stem[1] if stem else word)


def _can_take_particle(syllable: str, particle: str) -> bool:
    """Apply the rule that 이 follows a consonant and 가 a vowel, which shows that 차이 and 평가 are whole words."""
    ends_in_consonant = len(normalize("NFD", syllable)) == 3  # initial consonant, vowel, final consonant
    impossible_particle = "가" if ends_in_consonant else "이"
    return particle != impossible_particle


def _split_bigrams(token: str) -> list[str]:
    if len(token) < 2:
        return [token]
    return [token[start : start + 2] for start in range(len(token) - 1)]


def _fold_case(text: str) -> str:
    """Normalize case, and compatibility forms such as half-width katakana."""
    return normalize("NFKC", text).casefold()
