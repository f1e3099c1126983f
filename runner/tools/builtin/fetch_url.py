"""`fetch_url`: a page as text, from a public address or a listed host."""

import re
from collections.abc import Awaitable, Callable
from urllib.parse import urljoin

from yarl import URL

from runner.blocking import run_in_thread
from runner.errors import InvalidError, format_names
from runner.json_data import Json, abbreviate
from runner.language.builtins import FetchUrl
from runner.pdfs import pdf_pages
from runner.tools.builtin.addresses import HostRule
from runner.tools.builtin.html_text import html_text
from runner.tools.builtin.safe_http import Page, download
from runner.tools.kinds.http import MAX_REDIRECTS
from runner.tools.kinds.http_reply import text_of
from runner.tools.kinds.http_request import as_sent, server_of
from runner.tools.protocol import Scope, ToolContext, ToolError
from runner.tools.templating import rejection

_TEXT = re.compile(r"text/.+|application/(.+\+)?(json|xml)|application/(x-)?(ndjson|yaml|toml|javascript)")
_PARTS = re.compile(r"((?:\w+:)?//[^/?#]*)?([^#]*)")
_UNLABELLED = "application/octet-stream"
_LOOKS_LIKE_HTML = re.compile(r"\s*<(!doctype html|html)", re.I)


async def open_call(spec: FetchUrl, host: ToolContext, scope: Scope) -> Callable[[Scope], Awaitable[Json]]:
    hosts = spec.with_.hosts
    rules = [_rule(entry, spec) for entry in hosts or ()]

    async def call(scope: Scope) -> Json:
        url = _address(scope["args"]["url"])
        if url is None:
            raise rejection("this is no http(s) address; give one like `https://example.com/page`")
        for _ in range(MAX_REDIRECTS + 1):
            if hosts is not None and not any(rule.allows(url) for rule in rules):
                raise rejection(
                    f"{server_of(url)} is not among this tool's `hosts`; read only from {format_names(hosts)}"
                )
            server, reply = server_of(url), await download(url, public_only=hosts is None)
            if isinstance(reply, Page):
                return await _readable(reply, server)
            if (url := _address(reply, url)) is None:
                raise _unusable(f"{server} redirects to no http(s) address")
        raise _unusable(f"{server} redirects more than {MAX_REDIRECTS} times")

    return call


def _rule(entry: str, spec: FetchUrl) -> HostRule:
    try:
        return HostRule.of(entry)
    except ValueError:
        mend = "write it like `example.com`, `*.example.com` or `localhost:8080`"
        raise InvalidError(f"{spec.at('with', 'hosts')}: {abbreviate(entry)} is no host; {mend}") from None


def _address(text: str, base: URL | None = None) -> URL | None:
    """The host is normalised, so that the one checked is the one asked. The rest stays as written: it may be signed."""
    origin, rest = _PARTS.findall(text.strip())[0]
    try:
        text = (origin and str(URL(origin).with_user(None)).rstrip("/")) + as_sent(rest)
        url = URL(urljoin(str(base), text) if base else text, encoded=True)
        return url if text and url.scheme in ("http", "https") and url.raw_host and url.port else None
    except ValueError:
        return None


async def _readable(page: Page, server: str) -> str:
    try:
        return await run_in_thread(lambda: _text(page))
    except ValueError as error:
        raise _unusable(f"{server} gave nothing to read ({error})") from None


def _text(page: Page) -> str:
    if page.content.startswith(b"%PDF-") or page.type == "application/pdf":
        if not (text := "\n\n".join(filter(None, pdf_pages(page.content)))):
            raise ValueError("the PDF holds no text, as in a scan")
        return text
    text = text_of(page.content, page.charset)
    unlabelled = page.type == _UNLABELLED and "\0" not in text and "\ufffd" not in text
    if page.type in ("text/html", "application/xhtml+xml") or (unlabelled and _LOOKS_LIKE_HTML.match(text)):
        if not (text := html_text(text)):
            raise ValueError("the page shows no text without its scripts")
    elif not (unlabelled or _TEXT.fullmatch(page.type)):
        raise ValueError(f"it is {abbreviate(page.type)}, and only HTML, text, JSON and PDF can be read")
    return text


def _unusable(cause: str) -> ToolError:
    return ToolError(f"{cause}; try another address", transient=False)
