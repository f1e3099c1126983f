"""The terms that text is indexed and searched by.

Korean glues particles and compounds to its words, and Chinese and Japanese have no spaces, so these are indexed as
overlapping pairs of characters, which needs no dictionary. Only queries lose their endings and stop words: a wrong
guess there costs one term, while in the index it would hide a passage for good.
"""

import re
from collections.abc import Iterator
from unicodedata import normalize

_HANGUL, _HAN, _HIRAGANA, _KATAKANA = "가-힣", "々㐀-鿿\U00020000-\U0003134f", "ぁ-ゖ", "ァ-ヺー"
_MARKS = "\u0300-\u036f\u064b-\u065f\u0900-\u0963\u0966-\u0dff"
"""Accents and vowel signs, which are no letters to `re`."""
_RUN = re.compile(
    f"(?P<hangul>[{_HANGUL}]+)|(?P<han>[{_HAN}]+)|(?P<hiragana>[{_HIRAGANA}]+)|(?P<katakana>[{_KATAKANA}]+)"
    rf"|(?P<word>(?:[^\W_{_HANGUL}{_HAN}{_HIRAGANA}{_KATAKANA}]|[{_MARKS}])+)"
)


def _any_of(words: str) -> str:
    return f"(?:{'|'.join(sorted(words.split(), key=len, reverse=True))})"


_PARTICLE = _any_of(
    "은 는 이 가 을 를 의 에 에서 에게 께 한테 로 으로 와 과 랑 이랑 도 만 부터 까지 보다 처럼 마다 이나 이란 들"
)
_ENDING = _any_of(
    "나요 가요 까요 어요 아요 세요 에요 예요 죠 니까 니다 습니까 습니다 려면 으려면 으면 려고 는지 는데 을까요 "
    "인가요 인지 입니까 입니다 이에요 이다"
)
_VERB = _any_of("하 합 했 해 할 한 되 됩 됐 돼 될 된 받")
"""What makes a verb of a noun, as in 환불하다 and 환불받다."""
_TAIL = f"(?:{_VERB}(?:{_ENDING}|[다고면는지게기어요서을은])?|{_ENDING}|{_PARTICLE}{{1,2}})"
_WITH_TAIL = re.compile(f"(.{{2,}}?){_TAIL}")
_SYLLABLE_IN_TEXT = re.compile(f"(.)(?:{_PARTICLE}{{1,2}}|입니다|이다)")
_SYLLABLE_IN_QUERY = re.compile("(.)(?:[은는을를이가에]|에서|으로)")
"""Fewer particles than in a text, since so many nouns end like one: 회의, 결과, 한도."""
_KOREAN_STOP = re.compile(
    _any_of(
        "그 이 저 그것 이것 저것 것 거 수 등 및 좀 더 또 또는 그리고 하지만 그런데 나 내 제 저희 우리 때 경우 "
        "무엇 뭐 뭔 뭘 무슨 어떤 어느 어떻게 어디 언제 누구 누가 왜 얼마 얼마나 몇 대해 대한 관해 관한 "
        "알려줘 알려주 알려 주세요 궁금 해야"
    )
    + f"(?:{_TAIL}|야)?|[있없싶않](?:{_ENDING}|[다고는어을은])?|{_TAIL}"
)
_CHINESE_STOP = re.compile(
    _any_of("什么 什麼 怎么 怎麼 怎样 如何 为什么 请问 可以 多少 哪里 我们 的 了 是 吗 嗎 呢 我 你 这 何")
)
_JAPANESE_STOP = re.compile(
    f"^{_any_of('これ それ あれ この その どう どこ いつ なぜ なに')}|[はがをにのでとも]?(?:[でま]すか?)?$"
)
_ENGLISH_STOP = re.compile(
    _any_of(
        "a about after all also am an and any are as at be been before being but by can could d did didn do does "
        "doesn don for from had has have he her here him his how i if in into is isn it its just ll m many me much "
        "my no not of on or our please re s she should so some such t tell than that the their them then there "
        "these they this those to too us ve very was we were what when where which while who whom whose why will "
        "with would you your"
    )
)


def indexed(text: str) -> str:
    """The terms of a text, with spaces between them."""
    terms: list[str] = []
    for run in _RUN.finditer(_folded(text)):
        terms += [run[0]] if run["word"] else _pairs(run[0])
        if run["han"] and len(run[0]) > 1:
            terms += run[0]  # one character can be a word
        elif run["hangul"] and (short := _SYLLABLE_IN_TEXT.fullmatch(run[0])):
            terms.append(short[1])
    return " ".join(terms)


def sought(query: str) -> list[str]:
    """The terms that tell what a query is about. One with spaces is a phrase. None holds a quote."""
    terms: list[str] = []
    kana: list[str] = []
    for run in _RUN.finditer(_folded(query)):
        if run["hangul"]:
            terms += _korean(run[0])
        elif run["han"]:
            terms += [pair for part in _CHINESE_STOP.split(run[0]) if part for pair in _pairs(part)]
        elif run["katakana"]:
            terms.append(" ".join(_pairs(run[0])))
        elif run["hiragana"]:
            kana += [" ".join(_pairs(word))] if len(word := _JAPANESE_STOP.sub("", run[0])) > 1 else []
        elif not _ENGLISH_STOP.fullmatch(run[0]):
            terms.append(run[0])
    return list(dict.fromkeys(terms or kana))  # beside other words, hiragana is mostly grammar


def _korean(word: str) -> Iterator[str]:
    if _KOREAN_STOP.fullmatch(word):
        return
    if (short := _SYLLABLE_IN_QUERY.fullmatch(word)) and _can_follow(short[1], word[1:]):
        yield from (short[1], word[:2])
    else:
        yield from _pairs(stem[1] if (stem := _WITH_TAIL.fullmatch(word)) else word)


def _can_follow(syllable: str, particle: str) -> bool:
    """이 follows a consonant and 가 a vowel, so 차이 and 평가 are words of their own."""
    ends_in_consonant = len(normalize("NFD", syllable)) == 3
    return particle != ("가" if ends_in_consonant else "이")


def _pairs(run: str) -> list[str]:
    return [run[at : at + 2] for at in range(max(len(run) - 1, 1))]


def _folded(text: str) -> str:
    return normalize("NFKC", text).casefold()
