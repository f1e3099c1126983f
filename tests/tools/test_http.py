import asyncio
import gzip
import json
import socket
import time
from email.utils import formatdate

import pytest

from runner.language.diagnostics import Source, SourceLocation
from runner.language.templates import Template
from runner.tools.kinds.http_request import render_url
from runner.tools.protocol import ToolError
from tests.tools.kinds import IN_DOUBT, NOT_STARTED, REFUSED, call, closed_port, failure, flags, opened
from tests.tools.web import DROP, certificate, reply, serving


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


def reader(url, **more):
    return {"http": {"url": url, **more}, "risk": "read"}


def writer(url, method="POST", **more):
    return {"http": {"url": url, "method": method, **more}}


def built(text, value):
    """The URL alone: nothing is sent."""
    template = Template(text, SourceLocation(Source("flow.yaml", text)))
    return str(render_url(template, {"args": {"a": value}, "inputs": {"a": value}, "env": {"A": value}}))


def test_arguments_reach_the_server_escaped(tmp_path):
    with serving() as server:
        query = {"tag": "{{ args.tags }}", "none": None, "on": True}
        tool = reader(server.url + "/방 1/{{ args.a }}?q={{ args.a }}", query=query)
        call(tmp_path, tool, a="../a?b#c&d=%2e+", tags=["x y", "&"])
    escaped = "..%2Fa%3Fb%23c%26d%3D%252e%2B"
    assert server.requests[0].path == f"/%EB%B0%A9%201/{escaped}?q={escaped}&tag=x%20y&tag=%26&on=true"


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("http://shop.test/a/{{ args.a }}/b", ".."),
        ("http://shop.test/a/{{ args.a }}", "."),
        ("http://shop.test/a/{{ inputs.a }}", ".."),
        ("http://shop.test/a/{{ args.a }}{{ args.a }}", "."),
        ("http://shop.test/a/{{ args.a }}..{{ args.a }}", ""),
        ("http://shop.test/a/%{{ args.a }}", "2e"),
        ("{{ args.a }}", "http://shop.test/"),
        ("http{{ args.a }}://shop.test/", "s"),
        ("http://{{ args.a }}/", "other"),
        ("http://{{ args.a }}.test/", "other"),
        ("http://api.shop.test{{ args.a }}", "ing"),
        ("http://api.shop.test{{ args.a }}", "@other.test"),
        ("http://api.shop.test:{{ args.a }}/", "81"),
        ("http://127.{{ args.a }}.0.1/", "0"),
        ("http://{{ args.a }}.shop.test/", "other.test/"),
        ("http://{{ args.a }}.shop.test/", "a.b"),
        ("http://shop.test:port/", ""),
        ("ftp://shop.test/", ""),
    ],
)
def test_value_cannot_lead_elsewhere(text, value):
    with pytest.raises(ToolError) as caught:
        built(text, value)
    assert flags(caught.value) == REFUSED


@pytest.mark.parametrize(
    ("text", "value", "url"),
    [
        ("https://api-{{ args.a }}.shop.test:81/x", "eu", "https://api-eu.shop.test:81/x"),
        ("{{ inputs.a }}/x", "http://shop.test:81/v1", "http://shop.test:81/v1/x"),
        ("{{ env.A }}/x", "http://shop.test/v1", "http://shop.test/v1/x"),
        ("http://{{ inputs.a }}/x", "shop.test", "http://shop.test/x"),
        ("http://shop.test/{{ inputs.a }}", "a/b", "http://shop.test/a%2Fb"),
        ("http://shop.test/{% set x = env.A %}{{ x }}", "a/b", "http://shop.test/a%2Fb"),
        ("http://shop.test/{% for env in [args.a] %}{{ env }}{% endfor %}", "a/b", "http://shop.test/a%2Fb"),
        ("http://shop.test/{{ args.a }}", "a\ud800/b", "http://shop.test/a%2Fb"),
    ],
)
def test_what_a_url_may_take(text, value, url):
    assert built(text, value) == url


def test_bodies_and_headers(tmp_path):
    with serving() as server:
        call(tmp_path, writer(server.url, json={"n": "{{ args.n }}", "t": "한"}, headers={"X-N": "{{ args.n }}"}), n=2)
        call(tmp_path, writer(server.url.replace("//", "//kim:p%40ss@"), form={"t": "a&b"}))
        call(tmp_path, writer(server.url, body="a,b", headers={"content-type": "text/csv"}))
        error = failure(tmp_path, writer(server.url, headers={"X-N": "{{ args.n }}"}), n="1\r\nX-Admin: yes")
    first, second, third = server.requests
    assert (json.loads(first.body), first.headers["X-N"]) == ({"n": 2, "t": "한"}, "2")
    assert first.headers["Content-Type"] == "application/json"
    assert (second.body, second.headers["Authorization"]) == (b"t=a%26b", "Basic a2ltOnBAc3M=")
    assert (third.body, third.headers.get_all("Content-Type")) == (b"a,b", ["text/csv"])
    assert flags(error) == REFUSED


@pytest.mark.parametrize(
    ("step", "value"),
    [
        (reply(body=b'{"a": ["\\ud800", 1]}', content_type="text/plain"), {"a": ["\ufffd", 1]}),
        (reply(body=b"\xef\xbb\xbf42", content_type="application/json"), 42),
        (reply(body=b"1.10", content_type="text/plain"), "1.10"),
        (reply(body=b"[NaN]", content_type="application/json"), "[NaN]"),
        (reply(body="똠방".encode("cp949"), content_type="text/plain; charset=euc-kr"), "똠방"),
        (reply(body=b'<meta charset="latin-1">\xe9', content_type="text/html"), '<meta charset="latin-1">é'),
        (reply(body="한".encode(), content_type="text/plain; charset=unheard-of"), "한"),
        (reply(204, b""), ""),
    ],
)
def test_reply_is_json_or_text(tmp_path, step, value):
    with serving(step) as server:
        assert call(tmp_path, reader(server.url)) == value


@pytest.mark.parametrize(
    ("status", "in_doubt", "transient"),
    [(400, False, False), (404, False, False), (408, False, True), (429, False, True), (503, True, True)],
)
def test_failing_status(tmp_path, status, in_doubt, transient):
    with serving(reply(status, b"no\nstock " + b"x " * 9000, retry_after="7")) as server:
        error = failure(tmp_path, writer(server.url.replace("//", "//kim:secret@") + "/secret?key=secret"))
    assert flags(error) == {"started": True, "in_doubt": in_doubt, "transient": transient}
    assert error.retry_after == (7 if transient else None)
    assert f"{status} (no stock" in str(error) and "secret" not in str(error) and len(str(error)) < 700


def test_retry_after_as_a_date(tmp_path):
    with serving(reply(429, retry_after=formatdate(time.time() + 100, usegmt=True))) as server:
        assert 80 < failure(tmp_path, reader(server.url)).retry_after <= 100


def test_no_connection_means_not_started(tmp_path, monkeypatch):
    def unknown(*_, **__):
        raise socket.gaierror(socket.EAI_NONAME, "unknown")

    with closed_port() as port:
        assert flags(failure(tmp_path, writer(f"http://127.0.0.1:{port}"))) == NOT_STARTED
        monkeypatch.setattr(socket, "getaddrinfo", unknown)
        error = failure(tmp_path, writer(f"http://localhost:{port}"))
    assert (flags(error), "name is unknown" in str(error)) == (NOT_STARTED, True)


@pytest.mark.parametrize("risk", ["read", "write"])
@pytest.mark.parametrize("step", [DROP, reply(body=b"half", content_length="99")])
def test_dropped_request_is_in_doubt_and_sent_once(tmp_path, risk, step):
    async def scenario():
        async with opened(tmp_path, writer(server.url, "PUT") | {"risk": risk}) as it:
            await it()
            return await it.failure()

    with serving(reply(set_cookie="a=b"), step) as server:
        assert flags(asyncio.run(scenario())) == IN_DOUBT
    assert [request.headers["Cookie"] for request in server.requests] == [None, None]


def test_reply_is_bounded_after_unpacking(tmp_path):
    with serving(reply(body=gzip.compress(b"0" * 21_000_000, 1), content_encoding="gzip")) as server:
        error = failure(tmp_path, writer(server.url))
    assert ("20 MB" in str(error), error.in_doubt, error.transient) == (True, True, False)


def test_read_follows_redirects_and_sends_no_headers_to_another_origin(tmp_path):
    with (
        serving(reply(body=b"there")) as other,
        serving(reply(301, location="/b%2Fc?d"), reply(302, location=other.url)) as server,
    ):
        assert call(tmp_path, reader(server.url + "/a", headers={"X-Key": "k"})) == "there"
    assert [(request.path, request.headers["X-Key"]) for request in server.requests] == [("/a", "k"), ("/b%2Fc?d", "k")]
    assert other.requests[0].headers["X-Key"] is None


def test_relative_redirect_keeps_the_path_escaped(tmp_path):
    with serving(reply(302, location="b"), reply(body=b"there")) as server:
        assert call(tmp_path, reader(server.url + "/x%20y/a")) == "there"
    assert server.requests[1].path == "/x%20y/b"


def test_redirects_that_lead_nowhere(tmp_path):
    with serving(*[reply(302, location="/")] * 11, reply(302), reply(302, location="mailto:kim")) as server:
        for expected in ("more than 10", "no valid address", "no valid address"):
            assert expected in str(failure(tmp_path, reader(server.url)))


def test_write_follows_no_redirect(tmp_path):
    with serving(reply(303, location="/orders/7"), reply(307, location="/again")) as server:
        assert call(tmp_path, writer(server.url)) == {"status": 303, "location": "/orders/7"}
        assert failure(tmp_path, writer(server.url)).in_doubt
    assert len(server.requests) == 2


def test_certificates(tmp_path, monkeypatch):
    files = certificate(tmp_path)
    with serving(tls=files) as server:
        error = failure(tmp_path, writer(server.url))
        assert (flags(error), "SSL_CERT_FILE" in str(error)) == (REFUSED, True)
        monkeypatch.setenv("SSL_CERT_FILE", str(files[0]))
        assert call(tmp_path, writer(server.url)) == "ok"


def test_proxies(tmp_path, monkeypatch):
    with serving(reply(body=b"proxied"), reply(403)) as proxy, serving() as server:
        monkeypatch.setenv("ALL_PROXY", proxy.url.replace("//", "//kim:secret@"))
        assert call(tmp_path, reader(server.url + "/a")) == "proxied"
        error = failure(tmp_path, writer(server.url.replace("http", "https")))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        assert call(tmp_path, reader(server.url)) == "ok"
    assert (proxy.requests[0].path, "Proxy-Authorization" in proxy.requests[0].headers) == (server.url + "/a", True)
    assert (flags(error), "secret" in str(error)) == (REFUSED, False)


@pytest.mark.parametrize(
    ("rest", "value", "expected"),
    [
        ("orders/{{ args.a }}", "", "an empty value"),
        ("orders/{{ inputs.a }}{{ args.a }}/items?all=1", "", "an empty value"),
        ("orders/{{ args.a }}", None, "`args.a` is null"),
        ("?q={{ inputs.a | default('x') }}", None, "`inputs.a` is null"),
        ("?q={{ args.a | urlencode }}", "a b", "take out `| urlencode`"),
    ],
)
def test_a_value_that_would_be_sent_as_another_is_refused(rest, value, expected):
    with pytest.raises(ToolError) as caught:
        built(f"http://shop.test/{rest}", value)
    assert (flags(caught.value), expected in str(caught.value)) == (REFUSED, True)


@pytest.mark.parametrize(
    ("rest", "value", "sent"),
    [
        ("orders{{ args.a }}/?q={{ args.a }}", "", "orders/?q="),
        ("{{ args.a }}", "null", "null"),
        ("x{% if args.a %}/{{ args.a }}{% endif %}", None, "x"),
        ("?q={{ args.a | tojson }}", None, "?q=null"),
        ("{{ args.a }}?key={{ env.A | urlencode }}", "a&b", "a%26b?key=a%26b"),
    ],
)
def test_empty_null_and_escaped_values_that_are_meant(rest, value, sent):
    assert built(f"http://shop.test/{rest}", value) == f"http://shop.test/{sent}"
