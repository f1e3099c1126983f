"""Every request goes to a server of the test's own. Other addresses are only classified."""

import asyncio
import gzip
import socket

import pytest
from yarl import URL

from runner.errors import InvalidError
from runner.tools.builtin import safe_http
from runner.tools.builtin.html_text import html_to_text
from runner.tools.builtin.safe_http import HostRule, is_public
from runner.tools.output_limits import MAX_BYTES
from tests.tools.kinds import NOT_STARTED, REFUSED, closed_port, flags, opened
from tests.tools.pdf import pdf
from tests.tools.web import certificate, reply, serving

PAGE = """<!doctype html><title>The  shop</title><style>p {}</style><script>if (a < b) say("<p>")</script>
<h2>Re<b>funds</b></h2><!-- note --><div hidden><div>no</div>no</div><p>Within
  7&nbsp;days &amp; <a href=/x>free</a>.<br>Really.<ul><li><p>one</li><li></li><li>two</ul>
<table><tr><th>a<th>b<tr><td>1<td>2</table><pre>if x:
    <i>y</i></pre><![odd]><svg><title>icon</title></svg>End"""
TEXT = "# The shop\n\n## Refunds\n\nWithin 7 days & free.\nReally.\n\n- one\n- two\n\na | b\n1 | 2\n\n"
TEXT += "```\nif x:\n    y\n```\n\nEnd"


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    real = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *rest, **more: real("127.0.0.1", *rest, **more))
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


def fetch(folder, url, hosts="127.0.0.1", *, fails=False):
    async def once():
        async with opened(folder, {"builtin": "fetch_url", "with": {"hosts": hosts} if hosts else {}}) as it:
            return await (it.failure if fails else it)(url=url)

    return asyncio.run(once())


def test_html_becomes_what_a_reader_sees():
    assert html_to_text(PAGE) == TEXT


@pytest.mark.parametrize(
    ("body", "kind", "text"),
    [
        (PAGE.encode(), "text/html", TEXT),
        ('<meta charset="EUC-KR"><p>똠방 환불'.encode("cp949"), "text/html", "똠방 환불"),
        ("<p>환불".encode("euc-kr"), "text/html; charset=euc-kr", "환불"),
        (b"a <b>\n  c", "text/plain", "a <b>\n  c"),
        (b'{"a": 1}', "application/ld+json", '{"a": 1}'),
        (pdf("One", "둘"), "application/pdf", "One\n\n둘"),
        (pdf("One"), "application/octet-stream", "One"),
        (b"<html><p>Hi", "application/octet-stream", "Hi"),
    ],
    ids=range(8),
)
def test_a_page_is_read_by_its_type(tmp_path, body, kind, text):
    with serving(reply(body=body, content_type=kind)) as server:
        assert fetch(tmp_path, server.url) == text


@pytest.mark.parametrize(
    ("step", "message", "transient"),
    [
        (reply(body=b"\x89PNG", content_type="image/png"), '"image/png", and only HTML', False),
        (reply(body=b"\0\1"), "octet-stream", False),
        (reply(body=b"%PDF-", content_type="application/pdf"), "damaged", False),
        (reply(body=b"<script>x</script>", content_type="text/html"), "no text", False),
        (reply(body=gzip.compress(b" " * (MAX_BYTES + 1), 1), content_encoding="gzip"), "20 MB", False),
        (reply(content_length="9"), "no whole reply", True),
        (reply(403), "403", False),
        (reply(404), "404", False),
        (reply(503), "503", True),
        (reply(302), "redirects to no http", False),
    ],
)
def test_what_cannot_be_read_says_why(tmp_path, step, message, transient):
    with serving(step) as server:
        error = fetch(tmp_path, server.url, fails=True)
    assert message in str(error)
    assert (error.transient, error.in_doubt, len(server.requests)) == (transient, False, 1)


def test_redirects_are_followed_up_to_a_limit(tmp_path):
    with serving(reply(301, location="b?x=%2F#part"), reply()) as server:
        assert fetch(tmp_path, server.url.replace("http://", " HTTP://me:pw@") + "/한 글/a#top") == "ok"
    paths = ["/%ED%95%9C%20%EA%B8%80/a", "/%ED%95%9C%20%EA%B8%80/b?x=%2F"]
    assert [request.path for request in server.requests] == paths
    assert "Authorization" not in server.requests[0].headers
    with serving(*[reply(302, location="/")] * 11) as server:
        assert "more than 10 times" in str(fetch(tmp_path, server.url, fails=True))


def test_only_http_is_read(tmp_path):
    with serving() as server:
        for url in ((tmp_path / "flow.yaml").as_uri(), server.url.replace("http", "ftp"), server.url[7:], "http://"):
            assert flags(fetch(tmp_path, url, fails=True)) == REFUSED
    assert server.requests == []


@pytest.mark.parametrize("name", ["127.0.0.1", "shop.test"])
def test_a_private_address_is_rejected_under_any_name_and_despite_a_proxy(tmp_path, monkeypatch, name):
    with serving() as server:
        monkeypatch.setenv("http_proxy", server.url)
        error = fetch(tmp_path, f"http://{name}:{server.server_port}", None, fails=True)
    assert "not at a public address" in str(error)
    assert (flags(error), server.requests) == (REFUSED, [])


def test_the_address_is_checked_again_after_a_redirect(tmp_path, monkeypatch):
    answers = [True, True, False]
    monkeypatch.setattr(safe_http, "is_public", lambda address: answers.pop(0))
    with serving() as inner, serving(reply(), reply(302, location=inner.url)) as outer:
        assert fetch(tmp_path, outer.url, None) == "ok"
        assert "not at a public address" in str(fetch(tmp_path, outer.url, None, fails=True))
    assert (len(outer.requests), inner.requests) == (2, [])


def test_a_redirect_cannot_leave_the_hosts(tmp_path):
    with serving() as inner, serving(reply(302, location=inner.url)) as outer:
        error = fetch(tmp_path, outer.url, f"127.0.0.1:{outer.server_port}", fails=True)
    assert "not among this tool's `hosts`" in str(error)
    assert inner.requests == []


def test_listed_hosts_are_read_through_the_proxy(tmp_path, monkeypatch):
    with serving() as server, serving() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        assert fetch(tmp_path, f"{server.url}/a") == "ok"
    assert ([request.path for request in proxy.requests], server.requests) == ([f"{server.url}/a"], [])


def test_certificates_are_checked(tmp_path, monkeypatch):
    with serving(tls=(files := certificate(tmp_path))) as server:
        assert "not trusted" in str(fetch(tmp_path, server.url, fails=True))
        monkeypatch.setenv("SSL_CERT_FILE", str(files[0]))
        assert fetch(tmp_path, server.url) == "ok"


def test_a_server_that_is_down_can_be_tried_again(tmp_path):
    with closed_port() as port:
        assert flags(fetch(tmp_path, f"http://127.0.0.1:{port}", fails=True)) == NOT_STARTED


def test_addresses_are_classified():
    public = ["93.184.216.34", "2606:4700::1", "::ffff:93.184.216.34", "64:ff9b::5db8:d822"]
    other = ["127.0.0.1", "0.0.0.0", "10.0.0.1", "172.16.0.1", "192.168.0.1", "169.254.0.1", "100.64.0.1", "224.0.0.1"]
    other += ["192.0.0.192", "255.255.255.255", "::", "::1", "fe80::1%eth0", "fd00::1", "fec0::1", "ff0e::1", "name"]
    other += ["::ffff:10.0.0.1", "::10.0.0.1", "64:ff9b::a00:1", "64:ff9b:1::1", "2002:a00:1::", "2001::1"]
    assert list(filter(is_public, public + other)) == public


@pytest.mark.parametrize(
    ("entry", "allowed", "other"),
    [
        ("Shop.test", "https://shop.TEST.:8443/", "http://a.shop.test"),
        ("*.shop.test", "http://a.b.shop.test", "http://shop.test"),
        ("*.shop.test", "http://a.shop.test", "http://myshop.test"),
        ("shop.test:80", "http://shop.test", "https://shop.test"),
        ("[::1]:81", "http://[::1]:81", "http://[::1]"),
        ("가게.test", "http://가게.test", "http://가게.test.other.test"),
    ],
)
def test_host_rules(entry, allowed, other):
    assert [HostRule.parse(entry).allows(URL(url)) for url in (allowed, other)] == [True, False]


@pytest.mark.parametrize("entry", ["https://shop.test", "shop.test/a", "*", "shop.test:99999"])
def test_a_malformed_host_is_rejected_before_the_run(tmp_path, entry):
    with pytest.raises(InvalidError, match=r"flow\.yaml:1:\d+: .* is not a valid host"):
        fetch(tmp_path, "", entry)


@pytest.mark.parametrize(
    ("html", "text"),
    [
        (
            "$19<sup>99</sup>, 10<sup>-6</sup> g CO<sub>2</sub>, 2<sup>n+1</sup><sup> </sup>",
            "$19⁹⁹, 10⁻⁶ g CO₂, 2^(n+1)",
        ),
        ("Now <del>$20</del><ins>$15</ins> <s>a <b>b</b></s>", "Now ~~$20~~$15 ~~a b~~"),
        ("<table><tr><td>a<td><td>c<tr><td><td>b<td><tr><td><td></table>x", "a |  | c\n | b | \n\nx"),
        ("<table><tr><td><p>a</p><td><div>b<br>c</div><td><s>d</s>", "a | b; c | ~~d~~"),
        (
            "<table><tr><td rowspan=2>a<td colspan=2>b</tr><tr><td>c<td>d<tr><td colspan=3>e</table>",
            "a | b | b\na | c | d\ne",
        ),
        ("<table><tr><td>menu<td><h2>A</h2><table><tr><td>1<td>2</table></table>", "menu |\n## A\n\n1 | 2"),
    ],
)
def test_html_keeps_its_facts(html, text):
    assert html_to_text(html) == text
