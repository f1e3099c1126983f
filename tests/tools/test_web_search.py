import asyncio
import json
from urllib.parse import parse_qs, urlsplit

import pytest

import runner
from runner.errors import InvalidError
from tests.tools.kinds import closed_port, opened
from tests.tools.web import DROP, reply, serving

KEY = "search-key-12345"
FOUND = [{"title": "환불 & more", "source": "https://a.example/1", "text": "It's a list<int>."}]
RESULT = {"title": "환불 & more", "url": "https://a.example/1", "content": "It's a list<int>.", "score": 0.9}
TAVILY = {"query": "환불", "answer": None, "images": [], "results": [RESULT], "response_time": 1.2}
SEARXNG = {"query": "환불", "results": [RESULT | {"engine": "bing", "publishedDate": None}] * 9, "answers": []}
MARKED = {
    "title": "환불 &amp; more",
    "url": RESULT["url"],
    "description": "It&#x27;s a <strong>list</strong>&lt;int&gt;.",
}
BRAVE = {"type": "search", "query": {"original": "환불"}, "web": {"type": "search", "results": [MARKED]}}


def answer(body, status=200, **headers):
    return reply(status, json.dumps(body).encode(), content_type="application/json", **headers)


def search(folder, env=None, *, fails=False, **settings):
    async def once():
        async with opened(folder, {"builtin": "web_search", "with": settings}, env=env) as it:
            return await (it.failure if fails else it)(query="환불")

    return asyncio.run(once())


def notices_on_opening(folder, env=None, **settings):
    async def once():
        async with opened(folder, {"builtin": "web_search", "with": settings}, env=env) as it:
            return it.notices

    return asyncio.run(once())


def test_tavily(tmp_path, capfd):
    with serving(answer(TAVILY)) as server:
        assert search(tmp_path, provider="tavily", api_key=KEY, base_url=server.url) == FOUND
    [request] = server.requests
    assert (request.method, request.path, request.headers["Authorization"]) == ("POST", "/search", f"Bearer {KEY}")
    assert json.loads(request.body) == {"query": "환불", "max_results": 5}
    assert capfd.readouterr() == ("", "")


def test_brave_set_by_variables_wins_over_the_offline_folder(tmp_path):
    with serving(answer(BRAVE), answer({"type": "search"})) as server:
        env = {"RUNNER_SEARCH": "Brave", "BRAVE_API_KEY": KEY, "BRAVE_API_BASE": f"{server.url}/res/v1/web/search"}
        assert search(tmp_path, env, offline=".") == FOUND
        assert search(tmp_path, env) == []
    request = server.requests[0]
    assert request.headers["X-Subscription-Token"] == KEY
    assert parse_qs(urlsplit(request.path).query).items() >= {"q": ["환불"], "count": ["5"]}.items()


def test_searxng_is_cut_to_max_results(tmp_path):
    with serving(answer(SEARXNG)) as server:
        found = search(tmp_path, {"RUNNER_SEARCH": "brave"}, provider="searxng", base_url=server.url, max_results=2)
    assert found == FOUND * 2
    assert parse_qs(urlsplit(server.requests[0].path).query) == {"q": ["환불"], "format": ["json"]}


@pytest.mark.parametrize("provider", ["tavily", "brave"])
@pytest.mark.parametrize(
    ("step", "message", "transient", "wait"),
    [
        (answer({"detail": "no"}, 401), "answered 401; check `api_key`", False, None),
        (answer({"detail": "too long"}, 400), "too long", False, None),
        (answer({}, 429, retry_after="7"), "answered 429", True, 7),
        (answer({}, 503), "answered 503", True, None),
        (reply(body=b"<html>"), "a reply that cannot be read", False, None),
    ],
)
def test_a_failure_takes_one_request_and_prints_nothing(tmp_path, capfd, provider, step, message, transient, wait):
    with serving(step, step) as server:
        error = search(tmp_path, fails=True, provider=provider, api_key=KEY, base_url=server.url)
    assert message in str(error)
    assert (error.transient, error.retry_after, error.in_doubt, len(server.requests)) == (transient, wait, False, 1)
    assert capfd.readouterr() == ("", "")


def brave_error(status, code, detail, **headers):
    error = {"status": status, "code": code, "detail": detail, "meta": {"quota_limit": 2000}}
    return answer({"type": "ErrorResponse", "error": error}, status, **headers)


def engines_down(*reasons):
    return answer({"results": [], "unresponsive_engines": [["bing", reason] for reason in reasons]})


@pytest.mark.parametrize(
    ("provider", "step", "message", "transient", "wait"),
    [
        ("brave", brave_error(422, "SUBSCRIPTION_TOKEN_INVALID", "Invalid."), "check `api_key`", False, None),
        ("brave", brave_error(422, "VALIDATION", "Bad count"), "(VALIDATION: Bad count)", False, None),
        ("brave", brave_error(429, "QUOTA_LIMITED", "Over."), "the quota is spent", False, None),
        ("brave", brave_error(402, "USAGE_LIMIT_EXCEEDED", "Over."), "the quota is spent", False, None),
        ("brave", brave_error(429, "RATE_LIMITED", "Slow.", x_ratelimit_reset="1, 99999"), "try again", True, 1),
        ("brave", brave_error(200, "QUOTA_LIMITED", "Over."), "the quota is spent", False, None),
        ("brave", answer({"status": "ok"}), "another form", False, None),
        ("tavily", answer({"detail": {"error": "Over."}}, 432), "(Over.): the quota is spent", False, None),
        ("tavily", answer({"detail": {"error": "Over."}}, 433), "the quota is spent", False, None),
        ("tavily", answer({"detail": {"error": "Missing or invalid API key."}}), "check `api_key`", False, None),
        ("tavily", answer({}), "another form", False, None),
        ("searxng", answer({"error": "search error", "results": []}), "an error (search error)", False, None),
        ("searxng", reply(body=b"<html>"), "`search.formats`", False, None),
        ("searxng", reply(401), "user and password", False, None),
        ("searxng", reply(429, b"Too Many Requests"), "`server.limiter`", False, None),
        ("searxng", reply(429, b"Too Many Requests", retry_after="2"), "`server.limiter`", True, 2),
        ("searxng", engines_down("timeout", "CAPTCHA"), "(bing: timeout, bing: CAPTCHA)", True, None),
        ("searxng", engines_down("Suspended: too many requests"), "unresponsive engines", False, None),
    ],
)
def test_a_failure_is_named_and_retried_only_if_that_can_help(tmp_path, provider, step, message, transient, wait):
    with serving(step) as server:
        error = search(tmp_path, fails=True, provider=provider, api_key=KEY, base_url=server.url)
    assert message in str(error)
    assert (error.transient, error.retry_after, error.in_doubt) == (transient, wait, False)


def test_searxng_behind_a_password_with_one_engine_down_or_nothing_found(tmp_path):
    partial = {"results": [RESULT], "unresponsive_engines": [["bing", "timeout"]]}
    with serving(answer(partial), engines_down()) as server:
        base_url = server.url.replace("//", "//me:pw@") + "/find/search/"
        assert search(tmp_path, provider="searxng", base_url=base_url) == FOUND
        assert search(tmp_path, provider="searxng", base_url=base_url) == []
    request = server.requests[0]
    assert (urlsplit(request.path).path, request.headers["Authorization"]) == ("/find/search", "Basic bWU6cHc=")


def test_another_provider_goes_through_litellm(tmp_path):
    hit = {"title": None, "link": RESULT["url"], "snippet": "Found."}
    with serving(answer({"organic": [hit]}), answer({}, 402)) as server:
        settings = {"provider": "serper", "api_key": KEY, "base_url": server.url}
        assert search(tmp_path, **settings) == [{"title": hit["link"], "source": hit["link"], "text": "Found."}]
        assert "the quota is spent" in str(search(tmp_path, fails=True, **settings))


def test_a_dropped_connection_can_be_tried_again(tmp_path):
    with serving(DROP) as server:
        error = search(tmp_path, fails=True, provider="tavily", api_key=KEY, base_url=server.url)
    assert (error.transient, len(server.requests)) == (True, 1)


def test_searxng_without_json_or_down(tmp_path):
    with serving(reply(403)) as server:
        assert "`search.formats`" in str(search(tmp_path, fails=True, provider="searxng", base_url=server.url))
    with closed_port() as port:
        error = search(tmp_path, fails=True, provider="searxng", base_url=f"http://127.0.0.1:{port}")
    assert error.transient and "cannot be reached" in str(error)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "has no provider; set RUNNER_SEARCH"),
        ({"offline": "nowhere"}, "not a readable folder"),
        ({"provider": "tavily", "offline": "."}, "needs a key; set TAVILY_API_KEY"),
        ({"provider": "searxng"}, "needs an address; set SEARXNG_API_BASE"),
        ({"provider": "searxng", "base_url": "here"}, r"not an http\(s\) URL"),
        ({"provider": "brave", "api_key": "two\nlines of it"}, "copy the key again"),
        ({"provider": "tavilly"}, "did you mean `tavily`"),
        ({"provider": "serper"}, "SERPER_API_KEY"),
    ],
)
def test_a_setup_that_cannot_work_is_rejected_before_the_run(tmp_path, monkeypatch, settings, message):
    monkeypatch.delenv("SERPER_API_KEY", raising=False)
    with pytest.raises(InvalidError, match=rf"flow\.yaml:1:\d+: .*{message}"):
        notices_on_opening(tmp_path, **settings)


def test_without_a_provider_the_folder_is_searched_with_a_notice(tmp_path):
    (tmp_path / "a.md").write_text("# 안내\n환불은 됩니다.", encoding="utf-8")
    settings = {"provider": "{{ env.CHOICE }}", "offline": ".", "env": {"CHOICE": "", "RUNNER_SEARCH": ""}}
    assert search(tmp_path, **settings) == [{"title": "안내", "source": "a.md", "text": "환불은 됩니다."}]
    [notice] = notices_on_opening(tmp_path, **settings)
    assert "not the web" in notice and "RUNNER_SEARCH" in notice


def test_a_literal_key_stays_out_of_the_journal(tmp_path, monkeypatch):
    monkeypatch.setenv("RUNNER_HOME", str(tmp_path / "home"))
    key = "literal-key-67890"
    with serving(answer({"detail": f"{key} is odd"}, 400)) as server:
        tool = {"builtin": "web_search", "with": {"provider": "tavily", "api_key": key, "base_url": server.url}}
        workflow = {"tools": {"web": tool}, "nodes": {"found": {"tool": "web", "args": {"query": "x"}}}}
        (tmp_path / "flow.yaml").write_text(json.dumps(workflow))
        result = runner.run(tmp_path / "flow.yaml")
    assert result.status == "failed" and "is odd" in result.error
    assert not any(key.encode() in file.read_bytes() for file in (tmp_path / "home").glob("journal.db*"))


@pytest.mark.parametrize("provider", ["tavily", "searxng"])
def test_a_null_in_one_result_does_not_affect_the_others(tmp_path, capfd, provider):
    results = [RESULT | {"content": None, "title": None}, RESULT | {"url": None}, RESULT]
    with serving(answer({"results": results}), answer({"results": 3})) as server:
        settings = {"provider": provider, "api_key": KEY, "base_url": server.url}
        assert search(tmp_path, **settings) == [{"title": RESULT["url"], "source": RESULT["url"], "text": ""}, *FOUND]
        assert "(its reply has another form)" in str(search(tmp_path, fails=True, **settings))
    assert capfd.readouterr() == ("", "")
