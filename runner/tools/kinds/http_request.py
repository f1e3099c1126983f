"""Builds the request of an `http` tool, so that an argument cannot change its structure or its destination."""

import re
from base64 import b64encode
from dataclasses import dataclass, field
from urllib.parse import quote, unquote, urlencode

from yarl import URL

from runner.json_data import Json, abbreviate, replace_surrogates, to_json, to_text
from runner.language.jinja_ast import find_names
from runner.language.templates import DataTemplate, Template
from runner.language.tools import HttpRequest
from runner.tools.protocol import Scope
from runner.tools.templating import (
    Fragment,
    find_filters,
    rejection_error,
    render_fragments,
    render_mapping,
    render_text_mapping,
)

_URL_PARTS = re.compile(
    r"(?P<origin>https?://(?:[^/?#]*@)?(?P<host>[^/?#]*))(?P<path>[^?#]*)(?P<query>[^#]*)",
    re.IGNORECASE,
)

# A URL's skeleton is the URL with a placeholder for each escaped value. Escaped text contains no delimiter, so the URL
# and its skeleton split into the same parts, and the skeleton shows in which part each value ended up.
_ARGUMENT_PLACEHOLDER = "\ud800"
_INPUT_PLACEHOLDER = "\ud801"
_PLACEHOLDERS = {"args": _ARGUMENT_PLACEHOLDER, "inputs": _INPUT_PLACEHOLDER}

_HOST_WITH_FIXED_DOMAIN = re.compile(
    r"[^:\[]*"  # Subdomains, which may contain arguments.
    rf"(\.[^.:{_ARGUMENT_PLACEHOLDER}]+)"  # The domain.
    rf"(\.(?![0-9])[^.:{_ARGUMENT_PLACEHOLDER}]+)"  # The top-level domain. A digit would mean an IP address.
    rf"(:[^{_ARGUMENT_PLACEHOLDER}]*)?"  # The port.
)
_DNS_LABEL = re.compile(r"[A-Za-z0-9-]{1,63}")
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_BARE_PERCENT_SIGN = re.compile("%(?![0-9A-Fa-f]{2})")


@dataclass(frozen=True)
class PreparedRequest:
    """A request that is ready to send. Its `repr` omits the fields that may contain a secret."""

    method: str
    url: URL = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    body: bytes | None = field(repr=False)


def build_request(spec: HttpRequest, scope: Scope) -> PreparedRequest:
    query = _encode_form(render_mapping(spec.query, scope, "query"))
    url = render_url(spec.url, scope, query)
    body, content_type = _render_body(spec, scope)
    headers = render_headers(spec.headers, scope)
    explicit_names = {name.lower() for name in headers}
    if content_type and "content-type" not in explicit_names:
        headers["Content-Type"] = content_type
    if (url.user or url.password) and "authorization" not in explicit_names:
        credentials = f"{url.user or ''}:{url.password or ''}"
        headers["Authorization"] = f"Basic {b64encode(credentials.encode()).decode()}"
    return PreparedRequest(spec.method, url.with_user(None), headers, body)


def render_headers(tree: DataTemplate | None, scope: Scope) -> dict[str, str]:
    headers = render_text_mapping(tree, scope, "headers")
    for name, value in headers.items():
        if not _HEADER_NAME.fullmatch(name):
            raise rejection_error(f"{abbreviate(name)} cannot name a header; use letters, digits and `-`")
        if _CONTROL_CHARACTER.search(value):
            raise rejection_error(
                f"the header `{name}` holds a line break or another control character; leave that out"
            )
    return {name: replace_surrogates(value).strip() for name, value in headers.items()}


def render_url(template: Template, scope: Scope, extra_query: str = "") -> URL:
    """Return the URL exactly as it will be sent. No error message quotes it, because it may contain a key."""
    fragments = render_fragments(template, scope, null_hint=", or leave that part out with `{% if %}`")
    if fragments and fragments[0].origin == "inputs":
        fragments[0] = Fragment(fragments[0].text, "file")  # A leading input is a base URL, so it is not escaped.
    _check_not_escaped_twice(template, fragments)

    url_text = "".join(_escape_fragment(fragment) for fragment in fragments)
    skeleton_text = "".join(_PLACEHOLDERS.get(fragment.origin, fragment.text) for fragment in fragments)
    parts = _URL_PARTS.match(url_text.strip())
    skeleton = _URL_PARTS.match(skeleton_text.strip())
    if not parts or not skeleton:
        raise rejection_error(
            "`url` must start with `http://` or `https://` and a host, and no argument can give those"
        )
    _check_host(fragments, skeleton)
    _check_path(parts["path"], skeleton["path"])

    own_query = parts["query"].removeprefix("?")
    query = "&".join(part for part in (own_query, extra_query) if part)
    path_and_query = f"{parts['path']}?{query}" if query else parts["path"]
    return URL(_normalize_origin(parts["origin"]) + escape_url(path_and_query), encoded=True)


def escape_url(text: str) -> str:
    """Escape only the characters that a URL cannot contain, such as spaces and Hangul."""
    text = _BARE_PERCENT_SIGN.sub("%25", text)
    return quote(text, safe="%/?:@!$&'()*+,;=[]", errors="surrogateescape")


def format_origin(url: URL) -> str:
    """Return the scheme, host and port: the only parts of a URL that are safe to show in a message."""
    return str(url.origin())


def _escape_fragment(fragment: Fragment) -> str:
    if fragment.origin == "file":
        return fragment.text
    return quote(fragment.text, safe="")


def _check_not_escaped_twice(template: Template, fragments: list[Fragment]) -> None:
    """Reject `| urlencode` on anything but `env`, whose values are not escaped automatically."""
    is_escaped_by_filter = any(find_names(node) - {"env"} for node in find_filters(template, "urlencode"))
    if is_escaped_by_filter and any(fragment.origin != "file" for fragment in fragments):
        raise rejection_error(f"{template.location}: values in `url` are escaped already; take out `| urlencode`")


def _check_host(fragments: list[Fragment], skeleton: re.Match[str]) -> None:
    """Allow an argument to name a subdomain, as long as the workflow fixes the last two labels of the host."""
    arguments = [fragment.text for fragment in fragments if fragment.origin == "args"]
    first = skeleton.string[: skeleton.start("host")].count(_ARGUMENT_PLACEHOLDER)
    count = skeleton["host"].count(_ARGUMENT_PLACEHOLDER)
    arguments_in_host = arguments[first : first + count]
    if arguments_in_host and not _HOST_WITH_FIXED_DOMAIN.fullmatch(skeleton["host"]):
        raise rejection_error(
            "an argument cannot choose the URL's host or port; write those and a `/` before it in `url`"
        )
    if not all(_DNS_LABEL.fullmatch(argument) for argument in arguments_in_host):
        raise rejection_error("an argument in the URL's host must be one word of letters, digits and `-`; give another")


def _check_path(path: str, skeleton_path: str) -> None:
    """Reject a value that makes a path segment empty, `.` or `..`."""
    for segment, skeleton_segment in zip(path.split("/"), skeleton_path.split("/"), strict=True):
        if segment == skeleton_segment:  # It contains no value.
            continue
        if not segment:
            raise rejection_error(
                "an empty value leaves out a part of the URL's path, which would lead elsewhere; give one"
            )
        if unquote(segment) in (".", ".."):
            raise rejection_error(
                f"a value puts `{segment}` in the URL's path, which would lead elsewhere; give another"
            )


def _normalize_origin(text: str) -> str:
    try:
        url = URL(text)
        if url.raw_host and "%" not in url.raw_host:
            return str(url).rstrip("/")
    except ValueError:
        pass  # Not chained, because it may quote a password.
    raise rejection_error("`url` has no valid host and port; fix it, or the value that it reads")


def _render_body(spec: HttpRequest, scope: Scope) -> tuple[bytes | None, str | None]:
    """Return the body and its content type."""
    if spec.json_:
        return to_json(spec.json_.value(scope)).encode(), "application/json"
    if spec.form:
        form = render_mapping(spec.form, scope, "form")
        return _encode_form(form).encode(), "application/x-www-form-urlencoded"
    if spec.body:
        return spec.body.render(scope).encode(), "text/plain; charset=utf-8"
    return None, None


def _encode_form(values: dict[str, Json]) -> str:
    """Encode a query string or a form body. A list repeats its name for each item."""
    pairs: list[tuple[str, str]] = []
    for name, value in values.items():
        items = value if isinstance(value, list) else [value]
        pairs.extend((name, to_text(item)) for item in items if item is not None)
    return urlencode(pairs, quote_via=quote, errors="replace")
