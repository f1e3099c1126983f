"""Building a request in which arguments stay data."""

import re
from base64 import b64encode
from dataclasses import dataclass, field
from urllib.parse import quote, unquote, urlencode

from yarl import URL

from runner.json_data import Json, abbreviate, replace_surrogates, to_json, to_text
from runner.language.jinja_ast import names_in
from runner.language.templates import Template, Tree
from runner.language.tools import HttpRequest
from runner.tools.protocol import Scope
from runner.tools.templating import Piece, filters_in, named_texts, named_values, pieces_of, rejection

_PARTS = re.compile(r"(?P<origin>https?://(?:[^/?#]*@)?(?P<host>[^/?#]*))(?P<path>[^?#]*)(?P<query>[^#]*)", re.I)
_ARGUMENT, _INPUT = "\ud800", "\ud801"
"""Stand for escaped text in a URL's shape. Such text holds no delimiter, so URL and shape split alike."""
_SUBDOMAIN = re.compile(rf"[^:\[]*(\.[^.:{_ARGUMENT}]+)(\.(?![0-9])[^.:{_ARGUMENT}]+)(:[^{_ARGUMENT}]*)?")
_LABEL = re.compile(r"[A-Za-z0-9-]{1,63}")
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


@dataclass(frozen=True)
class Request:
    method: str
    url: URL = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    body: bytes | None = field(repr=False)


def request_of(spec: HttpRequest, scope: Scope) -> Request:
    url = url_of(spec.url, scope, _encoded(named_values(spec.query, scope, "query")))
    body, content_type = _body(spec, scope)
    implied = {"content-type": content_type} if content_type else {}
    if url.user or url.password:
        login = f"{url.user or ''}:{url.password or ''}"
        implied["authorization"] = f"Basic {b64encode(login.encode()).decode()}"
    headers = headers_of(spec.headers, scope)
    given = {name.lower() for name in headers}
    headers |= {name.title(): value for name, value in implied.items() if name not in given}
    return Request(spec.method, url.with_user(None), headers, body)


def headers_of(tree: Tree | None, scope: Scope) -> dict[str, str]:
    headers = named_texts(tree, scope, "headers")
    for name, value in headers.items():
        if not _HEADER_NAME.fullmatch(name):
            raise rejection(f"{abbreviate(name)} cannot name a header; use letters, digits and `-`")
        if _CONTROL.search(value):
            raise rejection(f"the header `{name}` holds a line break or another control character; leave that out")
    return {name: replace_surrogates(value).strip() for name, value in headers.items()}


def url_of(template: Template, scope: Scope, more_query: str = "") -> URL:
    """The URL exactly as it is to be sent. No message quotes it, since it may hold a key."""
    pieces = pieces_of(template, scope, ", or leave that part out with `{% if %}`")
    if pieces and pieces[0].origin == "inputs":
        pieces[0] = Piece(pieces[0].text, "file")
    _check_escaped_once(template, pieces)
    text = "".join(piece.text if piece.origin == "file" else quote(piece.text, safe="") for piece in pieces)
    parts, shape = _PARTS.match(text.strip()), _PARTS.match(_shape(pieces).strip())
    if not parts or not shape:
        raise rejection("`url` has to start with `http://` or `https://` and a host, and no argument can give those")
    _check_host(pieces, shape)
    for segment, its_shape in zip(parts["path"].split("/"), shape["path"].split("/"), strict=True):
        if its_shape and not segment:
            raise rejection("an empty value leaves out a part of the URL's path, which would lead elsewhere; give one")
        if segment != its_shape and unquote(segment) in (".", ".."):
            raise rejection(f"a value puts `{segment}` in the URL's path, which would lead elsewhere; give another")
    query = "&".join(part for part in (parts["query"][1:], more_query) if part)
    return URL(_origin(parts["origin"]) + as_sent(parts["path"] + (query and f"?{query}")), encoded=True)


def as_sent(text: str) -> str:
    """Escapes only what a URL cannot hold, such as spaces and Hangul."""
    return quote(re.sub("%(?![0-9A-Fa-f]{2})", "%25", text), safe="%/?:@!$&'()*+,;=[]", errors="surrogateescape")


def server_of(url: URL) -> str:
    """What a message may say of a URL."""
    return str(url.origin())


def _shape(pieces: list[Piece]) -> str:
    return "".join({"args": _ARGUMENT, "inputs": _INPUT}.get(piece.origin, piece.text) for piece in pieces)


def _check_escaped_once(template: Template, pieces: list[Piece]) -> None:
    by_hand = any(names_in(use) - {"env"} for use in filters_in(template, "urlencode"))
    if by_hand and any(piece.origin != "file" for piece in pieces):
        raise rejection(f"{template.location}: values in `url` are escaped already; take out `| urlencode`")


def _check_host(pieces: list[Piece], shape: re.Match[str]) -> None:
    """An argument may name a subdomain, so long as the file fixes the last two labels."""
    before, inside = shape.string[: shape.start("host")].count(_ARGUMENT), shape["host"].count(_ARGUMENT)
    labels = [piece.text for piece in pieces if piece.origin == "args"][before : before + inside]
    if labels and not _SUBDOMAIN.fullmatch(shape["host"]):
        raise rejection("an argument cannot choose the URL's host or port; write those and a `/` before it in `url`")
    if not all(_LABEL.fullmatch(label) for label in labels):
        raise rejection("an argument in the URL's host has to be one word of letters, digits and `-`; give another")


def _origin(text: str) -> str:
    try:
        url = URL(text)
        if url.raw_host and "%" not in url.raw_host:
            return str(url).rstrip("/")
    except ValueError:
        pass
    raise rejection("`url` has no valid host and port; mend it, or the value that it reads")


def _body(spec: HttpRequest, scope: Scope) -> tuple[bytes | None, str | None]:
    if spec.json_:
        return to_json(spec.json_.value(scope)).encode(), "application/json"
    if spec.form:
        return _encoded(named_values(spec.form, scope, "form")).encode(), "application/x-www-form-urlencoded"
    if spec.body:
        return spec.body.render(scope).encode(), "text/plain; charset=utf-8"
    return None, None


def _encoded(values: dict[str, Json]) -> str:
    """A list repeats its name."""
    lists = {name: value if isinstance(value, list) else [value] for name, value in values.items()}
    pairs = [(name, to_text(item)) for name, items in lists.items() for item in items if item is not None]
    return urlencode(pairs, quote_via=quote, errors="replace")
