"""What a reader sees of an HTML page, with headings, lists and code marked as in Markdown."""

import re
from html.parser import HTMLParser

from runner.tools.builtin.html_table import Table

_UNSEEN = {"script", "style", "noscript", "template", "svg", "iframe", "select"}
_VOID = {"area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source", "track", "wbr"}
_OPEN_ENDED = {"p", "li", "dd", "dt", "tr", "td", "th", "option"}
"""Their end tags may be left out, so `hidden` on one could swallow the rest of the page."""
_HEADINGS = {f"h{level}": "#" * level + " " for level in range(1, 7)}
_LINES = {"br", "div", "li", "dd", "dt", "tr", "caption", "figcaption", "summary", "address"}
_PARAGRAPHS = {"p", "ul", "ol", "dl", "table", "blockquote", "pre", "hr", "form", "figure", "details", *_HEADINGS}
_PARAGRAPHS |= {"main", "section", "article", "aside", "header", "footer", "nav"}
_STRUCK = {"del", "s", "strike"}
_FIGURES = "0123456789+-\N{MINUS SIGN}"
_SHIFTED = {
    "sup": ("^", str.maketrans(_FIGURES, "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻")),
    "sub": ("_", str.maketrans(_FIGURES, "₀₁₂₃₄₅₆₇₈₉₊₋₋")),
}
_MAX_DEPTH = 20
"""Of tables, and of styles. Each level copies its text once more."""


class _Reader(HTMLParser):
    """Holds breaks and marks back until text follows, so that empty elements leave no trace."""

    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self.title = ""
        self._skipped: list[str] = []
        self._tables = [Table()]
        """The first takes cells that stand outside any."""
        self._styles: list[tuple[str, int]] = []
        """Each open tag that changes what its text means, and where that begins among the parts."""
        self._inside = ""
        self._breaks, self._mark, self._gap = 0, "", ""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if self._skipped:
            self._skipped += [tag] if tag == self._skipped[0] else []
        elif tag in _UNSEEN or (dict(attrs).get("hidden", "until-found") != "until-found" and _has_end(tag)):
            self._skipped = [tag]
        elif tag in _STRUCK or tag in _SHIFTED:
            self._styles = [*self._styles[-_MAX_DEPTH:], (tag, len(self.parts))]
        elif self._inside == "pre":
            self.parts += ["\n"] if tag == "br" else []
        elif tag in ("td", "th"):
            self._end_cell()
            self._tables[-1].open_cell(len(self.parts), dict(attrs))
        else:
            if tag == "tr":
                self._end_row()
            elif tag == "table" and len(self._tables) < _MAX_DEPTH:
                self._tables.append(Table())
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
        if self._styles and tag == self._styles[-1][0]:
            start = self._styles.pop()[1]
            self.parts[start:] = [
                re.sub(r"\S(?:.*\S)?", lambda line: _styled(tag, line[0]), "".join(self.parts[start:]))
            ]
        if tag in ("tr", "table") and self._inside != "pre":
            self._end_row()
            if tag == "table" and self._tables[1:]:
                self._tables.pop()
        self._break_at(tag)

    def close(self) -> None:
        super().close()
        while self._tables:
            self._end_row()
            self._tables.pop()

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

    def _end_cell(self) -> None:
        table = self._tables[-1]
        if (start := table.cell_start) is not None:
            table.close_cell("".join(self.parts[start:]).strip())
            del self.parts[start:]
            self._styles = [style for style in self._styles if style[1] < start]

    def _end_row(self) -> None:
        self._end_cell()
        table = self._tables[-1]
        if line := table.end_row():
            self._breaks, self._mark, table.has_lines = 1 if table.has_lines else 2, "", True
            self._write(line)

    def _break_at(self, tag: str) -> None:
        self._breaks = max(self._breaks, 2 if tag in _PARAGRAPHS else int(tag in _LINES))

    def _write(self, text: str) -> None:
        self.parts += ["\n" * self._breaks or self._gap, self._mark, text]
        self._breaks, self._mark, self._gap = 0, "", ""


def _styled(tag: str, text: str) -> str:
    if tag in _STRUCK:
        return f"~~{text}~~"
    sign, figures = _SHIFTED[tag]
    return f"{sign}({text})" if text.strip(_FIGURES) else text.translate(figures)


def _has_end(tag: str) -> bool:
    return tag not in _VOID and tag not in _OPEN_ENDED


def html_text(html: str) -> str:
    """The page's title comes first, unless the page starts with a top heading of its own."""
    reader = _Reader()
    reader.feed(re.sub(r"\r\n?", "\n", html))
    reader.close()
    text, title = "".join(reader.parts).strip(), " ".join(reader.title.split())
    return f"# {title}\n\n{text}".strip() if title and not text.startswith("# ") else text
