"""The `fetch_url` tool, which returns the text of a page at a public address or on an allowed host."""

import re
from collections.abc import Awaitable, Callable
from urllib.parse import urljoin

from yarl import URL

from runner.blocking import run_in_thread
from runner.errors import InvalidError, format_names
from runner.json_data import Json, abbreviate
from runner.language.builtins import FetchUrl
from runner.pdfs import extract_pdf_pages
from runner.tools.builtin.html_text import html_to_text
from runner.tools.builtin.safe_http import HostRule, WebPage, download
from runner.tools.kinds.http import MAX_REDIRECTS
from runner.tools.kinds.http_reply import decode_body
from runner.tools.kinds.http_request import escape_url, format_origin
from runner.tools.protocol import Scope, ToolContext, ToolError
from runner.tools.templating import rejection_error

_HTML_TYPES = ("text/html", "application/xhtml+xml")
_TEXT_TYPE = re.compile(r"text/.+|application/(.+\+)?(json|xml)|application/(x-)?(ndjson|yaml|toml|javascript)")
_UNKNOWN_TYPE = "application/octet-stream"
_HTML_START = re.compile(r"\s*<(!doctype html|html)", re.IGNORECASE)
_URL_PARTS = re.compile(r"((?:\w+:)?//[^/?#]*)?([^#]*)")
"""Captures a URL's origin, and its path with the query. The fragment is dropped."""


async def open_call(spec: FetchUrl, context: ToolContext, scope: Scope) -> Callable[[Scope], Awaitable[Json]]:
    hosts = spec.with_.hosts
    rules = [_parse_host_rule(entry, spec) for entry in hosts or ()]

    async def call(scope: Scope) -> Json:
        url = _parse_url(scope["args"]["url"])
        if url is None:
            raise rejection_error("this is no http(s) address; give one like `https://example.com/page`")
        for _ in range(MAX_REDIRECTS + 1):
            server = format_origin(url)
            if hosts is not None and not any(rule.allows(url) for rule in rules):
                raise rejection_error(
                    f"{server} is not among this tool's `hosts`; read only from {format_names(hosts)}"
                )
            response = await download(url, public_only=hosts is None)
            if isinstance(response, WebPage):
                return await _read_page(response, server)
            url = _parse_url(response.location, base=url)
            if url is None:
                raise _unusable_page_error(f"{server} redirects to no http(s) address")
        raise _unusable_page_error(f"{server} redirects more than {MAX_REDIRECTS} times")

    return call


def _parse_host_rule(entry: str, spec: FetchUrl) -> HostRule:
    try:
        return HostRule.parse(entry)
    except ValueError as error:
        hint = "write it like `example.com`, `*.example.com` or `localhost:8080`"
        raise InvalidError(
            f"{spec.locate('with', 'hosts')}: {abbreviate(entry)} is not a valid host; {hint}"
        ) from error


def _parse_url(text: str, base: URL | None = None) -> URL | None:
    """Return `text` as an http(s) URL without credentials, resolved against `base`, or None if it is not one.

    The host is normalized, so that the host that is checked is the one that is contacted. The path and the query
    stay as they are written, because they may be signed.
    """
    origin, path_and_query = _URL_PARTS.findall(text.strip())[0]
    try:
        if origin:
            origin = str(URL(origin).with_user(None)).rstrip("/")
        target = origin + escape_url(path_and_query)
        if not target:
            return None
        if base:
            target = urljoin(str(base), target)
        url = URL(target, encoded=True)
        is_http = url.scheme in ("http", "https") and url.raw_host and url.port
    except ValueError:
        return None
    return url if is_http else None


async def _read_page(page: WebPage, server: str) -> str:
    try:
        return await run_in_thread(lambda: _extract_text(page))
    except ValueError as error:
        raise _unusable_page_error(f"{server} gave nothing to read ({error})") from error


def _extract_text(page: WebPage) -> str:
    """Return the text of a page, or raise a `ValueError` that says why it has none."""
    if page.content.startswith(b"%PDF-") or page.content_type == "application/pdf":
        return _extract_pdf_text(page.content)

    text = decode_body(page.content, page.charset)
    looks_binary = "\0" in text or "\ufffd" in text
    is_untyped_text = page.content_type == _UNKNOWN_TYPE and not looks_binary
    if page.content_type in _HTML_TYPES or (is_untyped_text and _HTML_START.match(text)):
        visible_text = html_to_text(text)
        if not visible_text:
            raise ValueError("the page shows no text without its scripts")
        return visible_text
    if is_untyped_text or _TEXT_TYPE.fullmatch(page.content_type):
        return text
    raise ValueError(f"it is {abbreviate(page.content_type)}, and only HTML, text, JSON and PDF can be read")


def _extract_pdf_text(content: bytes) -> str:
    text = "\n\n".join(page for page in extract_pdf_pages(content) if page)
    if not text:
        raise ValueError("the PDF holds no text, as in a scan")
    return text


def _unusable_page_error(cause: str) -> ToolError:
    return ToolError(f"{cause}; try another address", transient=False)
