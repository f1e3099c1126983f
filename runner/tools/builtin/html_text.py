"""Converts HTML to the text that a reader sees, with headings, lists, tables and code marked as in Markdown."""

import re
from html.parser import HTMLParser
from typing import NamedTuple

_INVISIBLE_TAGS = {"script", "style", "noscript", "template", "svg", "iframe", "select"}
_VOID_TAGS = {"area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source", "track", "wbr"}
_OPTIONAL_END_TAGS = {"p", "li", "dd", "dt", "tr", "td", "th", "option"}
_HEADING_PREFIXES = {f"h{level}": "#" * level + " " for level in range(1, 7)}
_LINE_TAGS = {"br", "div", "li", "dd", "dt", "tr", "caption", "figcaption", "summary", "address"}
_BLOCK_TAGS = {"p", "ul", "ol", "dl", "table", "blockquote", "pre", "hr", "form", "figure", "details"}
_SECTION_TAGS = {"main", "section", "article", "aside", "header", "footer", "nav"}
_PARAGRAPH_TAGS = {*_BLOCK_TAGS, *_SECTION_TAGS, *_HEADING_PREFIXES}

_STRIKETHROUGH_TAGS = {"del", "s", "strike"}
_STYLE_TAGS = {"sup", "sub", *_STRIKETHROUGH_TAGS}
"""Inline tags that change the meaning of their text."""
_DIGITS_AND_SIGNS = "0123456789+-\N{MINUS SIGN}"
_SUPERSCRIPTS = str.maketrans(_DIGITS_AND_SIGNS, "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻")
_SUBSCRIPTS = str.maketrans(_DIGITS_AND_SIGNS, "₀₁₂₃₄₅₆₇₈₉₊₋₋")
_TRIMMED_LINE = re.compile(r"\S(?:.*\S)?")

_MAX_DEPTH = 20
"""The nesting limit for tables and for styles. Each level copies its text once more."""
_MAX_SPAN = 50
_MAX_DATA_CELL_LENGTH = 500
"""A longer cell contains prose, or is part of the page's layout."""
_BLOCK_MARKUP = re.compile(r"^#+ |^```|\n.* \| ", re.MULTILINE)
"""Matches a heading, a code block or a nested table in the converted text of a cell."""


def html_to_text(html: str) -> str:
    """Return the visible text of a page. Its title comes first, unless it starts with its own top-level heading."""
    parser = _TextExtractor()
    parser.feed(re.sub(r"\r\n?", "\n", html))
    parser.close()
    text = "".join(parser.parts).strip()
    title = " ".join(parser.title.split())
    if title and not text.startswith("# "):
        return f"# {title}\n\n{text}".strip()
    return text


class _OpenStyle(NamedTuple):
    tag: str
    start: int
    """The index in the extractor's `parts` at which the styled text starts."""


class _TextExtractor(HTMLParser):
    """Collects the text of a page in `parts`.

    Line breaks, spaces and prefixes stay pending until text follows them, so that empty elements produce no output.
    """

    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self.title = ""
        self._hidden_tag = ""
        self._hidden_depth = 0
        """How many `_hidden_tag` elements are open. All content is skipped until it is back at zero."""
        self._tables = [_TableFormatter()]
        """The open tables, innermost last. The first one collects cells that are outside any table."""
        self._styles: list[_OpenStyle] = []
        self._raw_tag = ""
        """`title` or `pre` while that element is open."""
        self._pending_newlines = 0
        self._pending_space = False
        self._pending_prefix = ""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if self._hidden_depth:
            if tag == self._hidden_tag:
                self._hidden_depth += 1
        elif _is_hidden(tag, dict(attrs)):
            self._hidden_tag = tag
            self._hidden_depth = 1
        elif tag in _STYLE_TAGS:
            self._styles = self._styles[-_MAX_DEPTH:]
            self._styles.append(_OpenStyle(tag, len(self.parts)))
        elif self._raw_tag == "pre":
            if tag == "br":
                self.parts.append("\n")
        elif tag in ("td", "th"):
            self._end_cell()
            self._tables[-1].start_cell(len(self.parts), dict(attrs))
        else:
            self._start_element(tag)

    def handle_endtag(self, tag: str) -> None:
        if self._hidden_depth:
            if tag == self._hidden_tag:
                self._hidden_depth -= 1
            return
        if tag == self._raw_tag:
            self._raw_tag = ""
            if tag == "pre":
                self.parts.append("\n```")
        if tag == "li" or tag in _HEADING_PREFIXES:
            self._pending_prefix = ""
        if self._styles and tag == self._styles[-1].tag:
            self._end_style()
        if tag in ("tr", "table") and self._raw_tag != "pre":
            self._end_row()
            if tag == "table" and len(self._tables) > 1:
                self._tables.pop()
        self._request_break(tag)

    def handle_data(self, data: str) -> None:
        if self._hidden_depth:
            return
        if self._raw_tag == "title":
            self.title += data
        elif self._raw_tag == "pre":
            self.parts.append(data)
        else:
            self._write_words(data)

    def close(self) -> None:
        super().close()
        while self._tables:
            self._end_row()
            self._tables.pop()

    def parse_marked_section(self, i: int, report: bool = True) -> int:
        """Skip `<![...>` as a comment, as browsers do. Some versions of the base class raise an error on it."""
        end = self.rawdata.find(">", i)
        return end + 1 if end >= 0 else -1

    def _start_element(self, tag: str) -> None:
        if tag == "tr":
            self._end_row()
        elif tag == "table" and len(self._tables) < _MAX_DEPTH:
            self._tables.append(_TableFormatter())
        self._request_break(tag)
        if tag == "li":
            self._pending_prefix = "- "
        elif tag in _HEADING_PREFIXES:
            self._pending_prefix = _HEADING_PREFIXES[tag]
        elif tag == "title":
            self._raw_tag = tag
        elif tag == "pre":
            self._raw_tag = tag
            self._write("```\n")

    def _end_style(self) -> None:
        """Apply the innermost style to each line that was written since its start tag."""
        style = self._styles.pop()
        text = "".join(self.parts[style.start :])
        styled = _TRIMMED_LINE.sub(lambda line: _apply_style(style.tag, line[0]), text)
        self.parts[style.start :] = [styled]

    def _end_cell(self) -> None:
        """Move the text of the open cell, if there is one, from `parts` into its table."""
        table = self._tables[-1]
        start = table.cell_start
        if start is None:
            return
        table.end_cell("".join(self.parts[start:]).strip())
        del self.parts[start:]
        self._styles = [style for style in self._styles if style.start < start]

    def _end_row(self) -> None:
        self._end_cell()
        table = self._tables[-1]
        line = table.end_row()
        if not line:
            return
        self._pending_newlines = 1 if table.has_output else 2
        self._pending_prefix = ""
        self._write(line)
        table.has_output = True

    def _request_break(self, tag: str) -> None:
        if tag in _PARAGRAPH_TAGS:
            self._pending_newlines = 2
        elif tag in _LINE_TAGS:
            self._pending_newlines = max(self._pending_newlines, 1)

    def _write_words(self, text: str) -> None:
        """Write text with each run of whitespace collapsed to one space."""
        if text[:1].isspace():
            self._pending_space = True
        words = text.split()
        if words:
            self._write(" ".join(words))
            self._pending_space = text[-1].isspace()

    def _write(self, text: str) -> None:
        separator = "\n" * self._pending_newlines
        if not separator and self._pending_space:
            separator = " "
        self.parts += [separator, self._pending_prefix, text]
        self._pending_newlines = 0
        self._pending_space = False
        self._pending_prefix = ""


def _is_hidden(tag: str, attributes: dict[str, str | None]) -> bool:
    if tag in _INVISIBLE_TAGS:
        return True
    if tag in _VOID_TAGS or tag in _OPTIONAL_END_TAGS:
        return False  # Waiting for an end tag that never comes would skip the rest of the page.
    return "hidden" in attributes and attributes["hidden"] != "until-found"


def _apply_style(tag: str, text: str) -> str:
    if tag in _STRIKETHROUGH_TAGS:
        return f"~~{text}~~"
    is_number = not text.strip(_DIGITS_AND_SIGNS)
    if tag == "sup":
        return text.translate(_SUPERSCRIPTS) if is_number else f"^({text})"
    return text.translate(_SUBSCRIPTS) if is_number else f"_({text})"


class _TableFormatter:
    """Formats the rows of one table as lines of text, keeping each value in its column."""

    def __init__(self) -> None:
        self.cell_start: int | None = None
        """The index in the extractor's `parts` at which the open cell starts."""
        self.has_output = False
        self._colspan = 1
        self._rowspan = 1
        self._column = 0
        self._cell_count = 0
        self._row: dict[int, str] = {}
        """The text of the current row, by column."""
        self._spanning_cells: dict[int, tuple[str, int]] = {}
        """By column, the text of a cell and the number of later rows that it still spans."""

    def start_cell(self, start: int, attributes: dict[str, str | None]) -> None:
        self.cell_start = start
        self._colspan = _parse_span(attributes.get("colspan"))
        self._rowspan = _parse_span(attributes.get("rowspan"))

    def end_cell(self, text: str) -> None:
        """Add a cell to the row.

        A data cell is joined into one line and repeated in every position that it spans. Any other cell keeps its
        lines and appears once.
        """
        is_data = len(text) <= _MAX_DATA_CELL_LENGTH and not _BLOCK_MARKUP.search(text)
        repeated_text = re.sub(r"\n+", "; ", text) if is_data else ""
        while self._column in self._row:
            self._column += 1
        for column in range(self._column, self._column + self._colspan):
            self._row[column] = repeated_text
            self._spanning_cells[column] = (repeated_text, self._rowspan - 1)
        if not is_data:
            needs_own_lines = "\n" in text or text.startswith("#")
            self._row[self._column] = f"\n{text}\n" if needs_own_lines else text
        self.cell_start = None
        self._cell_count += 1

    def end_row(self) -> str:
        """Return the current row as text, or an empty string if it has none, and start the next row."""
        if not self._cell_count:
            return ""
        cells = [self._row.get(column, "") for column in range(max(self._row) + 1)]
        if self._cell_count == 1 and len(cells) == self._colspan:  # One cell spans the whole row.
            cells = cells[:1]
        self._start_row()
        if not any(cells):
            return ""
        line = " | ".join(cells)
        return line.replace(" \n", "\n").replace("\n | ", "\n| ").strip("\n")

    def _start_row(self) -> None:
        """Start a row that contains only the cells that span into it from above."""
        self._column = 0
        self._cell_count = 0
        self._row = {}
        still_spanning = {}
        for column, (text, rows_left) in self._spanning_cells.items():
            if rows_left:
                self._row[column] = text
                still_spanning[column] = (text, rows_left - 1)
        self._spanning_cells = still_spanning


def _parse_span(attribute: str | None) -> int:
    match = re.match(r"\s*([1-9][0-9]{0,3})", attribute or "")
    return min(int(match[1]), _MAX_SPAN) if match else 1
