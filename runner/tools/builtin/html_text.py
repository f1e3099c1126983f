"""What a reader sees of an HTML page, with headings, lists and code marked as in Markdown."""

import re
from html.parser import HTMLParser

_UNSEEN = {"script", "style", "noscript", "template", "svg", "iframe", "select"}
_VOID = {"area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source", "track", "wbr"}
_OPEN_ENDED = {"p", "li", "dd", "dt", "tr", "td", "th", "option"}
"""Their end tags may be left out, so `hidden` on one could swallow the rest of the page."""
_HEADINGS = {f"h{level}": "#" * level + " " for level in range(1, 7)}
_LINES = {"br", "div", "li", "dd", "dt", "tr", "caption", "figcaption", "summary", "address"}
_PARAGRAPHS = {"p", "ul", "ol", "dl", "table", "blockquote", "pre", "hr", "form", "figure", "details", *_HEADINGS}
_PARAGRAPHS |= {"main", "section", "article", "aside", "header", "footer", "nav"}


class _Reader(HTMLParser):
    """Holds breaks and marks back until text follows, so that empty elements leave no trace."""

    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self.title = ""
        self._skipped: list[str] = []
        self._inside = ""
        self._breaks, self._mark, self._gap = 0, "", ""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if self._skipped:
            self._skipped += [tag] if tag == self._skipped[0] else []
        elif tag in _UNSEEN or (dict(attrs).get("hidden", "until-found") != "until-found" and _has_end(tag)):
            self._skipped = [tag]
        elif self._inside == "pre":
            self.parts += ["\n"] if tag == "br" else []
        elif tag in ("td", "th"):
            self._gap = " | "
        else:
            self._break_at(tag)
            self._mark = "- " if tag == "li" else _HEADINGS.get(tag, self._mark)
            self._inside = tag if tag in ("title", "pre") else self._inside
            if tag == "pre":
                self._write("```\n")

    def handle_endtag(self, tag: str) -> None:
        if self._skipped:
            if tag == self._skipped[0]:
                self._skipped.pop()
            return
        if tag == self._inside:
            self.parts += ["\n```"] if tag == "pre" else []
            self._inside = ""
        if tag == "li" or tag in _HEADINGS:
            self._mark = ""
        self._break_at(tag)

    def handle_data(self, data: str) -> None:
        if self._skipped:
            return
        if self._inside == "title":
            self.title += data
        elif self._inside == "pre":
            self.parts.append(data)
        else:
            self._gap = self._gap or (" " if data[:1].isspace() else "")
            if words := data.split():
                self._write(" ".join(words))
                self._gap = " " if data[-1].isspace() else ""

    def parse_marked_section(self, i: int, report: bool = True) -> int:
        """Browsers take `<![...>` for a comment, where some versions of the parser raise."""
        end = self.rawdata.find(">", i)
        return end + 1 if end >= 0 else -1

    def _break_at(self, tag: str) -> None:
        self._breaks = max(self._breaks, 2 if tag in _PARAGRAPHS else int(tag in _LINES))

    def _write(self, text: str) -> None:
        self.parts += ["\n" * self._breaks or self._gap, self._mark, text]
        self._breaks, self._mark, self._gap = 0, "", ""


def _has_end(tag: str) -> bool:
    return tag not in _VOID and tag not in _OPEN_ENDED


def html_text(html: str) -> str:
    """The page's title comes first, unless the page starts with a top heading of its own."""
    reader = _Reader()
    reader.feed(re.sub(r"\r\n?", "\n", html))
    reader.close()
    text, title = "".join(reader.parts).strip(), " ".join(reader.title.split())
    return f"# {title}\n\n{text}".strip() if title and not text.startswith("# ") else text
