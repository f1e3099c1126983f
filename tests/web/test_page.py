"""The page, used in headless Chromium."""

import threading

import pytest

import runner
from tests.control.shop import AGENT, STOP, each, edit, flow, pay
from tests.models.providers import openai
from tests.project import calls, observed
from tests.web.served import eventually

expect = pytest.importorskip("playwright.sync_api").expect

HTML = '<img src=x onerror="document.title=1"><script>document.title=1</script><b>굵게</b></div>'


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def status(page):
    return page.locator(".name .pill")


def open_at(api, person, route, **options):
    page = person(**options)
    page.goto(f"{api.origin}/#/{route}")
    return page


def test_a_person_starts_a_run_watches_it_pause_edits_and_approves_and_sees_it_finish(project, model, person):
    model.says(calls(("pay", {"to": "ann", "amount": 30}), text="She is owed."), "Paid.")
    nodes = {"agent": {"prompt": "{{ inputs.wish }} {{ inputs.times + 1 }} {{ inputs.tags }}", "tools": ["pay"]}}
    inputs = {"wish": "string", "times": {"type": "integer", "default": 2}, "tags": "string[]"}
    project.write("desk/flow.yaml", flow(nodes, name="환불", inputs=inputs))
    project.write("desk/shop.py", (project.folder / "shop.py").read_text())
    page = person()
    page.get_by_role("navigation").get_by_text("Start").click()
    page.get_by_role("link", name="환불").click()
    page.get_by_label("wish").fill("환불해 주세요")
    page.get_by_label("tags").fill('["a"]')
    press(page, "Start run")
    expect(status(page)).to_have_text("paused")
    expect(page.locator('.node[data-node="agent"]')).to_have_attribute("data-state", "paused")
    for part in ("pay", "write", '"ann"', "She is owed."):
        expect(page.locator(".approval")).to_contain_text(part)

    press(page, "Edit…")
    page.get_by_label("amount").fill("2.5")
    press(page, "Approve with edits")
    expect(page.locator(".approval .callout")).to_contain_text("integer")
    page.get_by_label("amount").fill("25")
    page.get_by_label("Your name").fill("민지")
    press(page, "Approve with edits")
    expect(status(page)).to_have_text("done")
    expect(page.get_by_role("region", name="Result")).to_contain_text("Paid.")
    expect(page.locator('.node[data-node="agent"]')).to_have_attribute("data-state", "ok")
    assert (project.folder / "desk/effects.txt").read_text() == "pay ann 25\n"

    page.locator('.step[data-type="tool"] > summary').click()
    expect(page.locator('.step[data-type="tool"]')).to_contain_text("approved by 민지")
    page.locator('.step[data-type="model"] > summary').last.click()
    expect(page.locator(".turn")).to_contain_text(['환불해 주세요 3 ["a"]', "She is owed.", "paid ann 25"])


def test_html_stays_text_on_every_page(project, model, api, person):
    model.says(HTML, HTML + "!", calls((HTML, {}), ("look", {"item": HTML}), ("pay", {"to": HTML}), text=HTML), HTML)
    nodes = {"drafts": {"loop": {"max": 2, "nodes": {"draft": {"prompt": HTML}}}}}
    nodes["agent"] = {"prompt": "{{ drafts }}", "tools": ["look", "pay"]}
    run = project.run(flow(nodes, name=HTML, description=HTML)).run
    page = open_at(api, person, "inbox")

    def stays_text(where):
        expect(page.locator(where).first).to_contain_text(HTML)
        assert page.locator("main :is(img, script, b)").count() == 0

    stays_text(".approval")
    press(page, "Approve")
    api.when(run, "done")
    for route, where in (
        ("runs", ".what .faint:not(code)"),
        ("start", ".choice"),
        (f"runs/{run}", "[aria-label=Result]"),
    ):
        page.goto(f"{api.origin}/#/{route}")
        stays_text(where)
    for row in page.locator(".step > summary").all():
        row.click()
    for where in (".turn", ".step[data-type=tool] .step-body >> nth=1", "[aria-label=Rounds]", "h1"):
        stays_text(where)
    assert page.title() != "1"


def test_without_the_token_the_page_shows_nothing_until_it_is_pasted(project, api, person):
    project.run({"name": "payroll", "nodes": {"a": {"value": 1}}})
    page = person(f"{api.origin}/#token=wrong")
    expect(page.locator("main")).to_contain_text("The last token was rejected")
    expect(page.locator("main")).not_to_contain_text("payroll")
    page.get_by_label("Link or token").fill(api.link)
    page.keyboard.press("Enter")
    expect(page.locator(".runs")).to_contain_text("payroll")
    page.reload()
    expect(page.locator(".runs")).to_contain_text("payroll")
    assert api.token not in person().url


def test_a_page_of_another_origin_is_rejected_even_with_the_token(project, model, api, browser):
    id = project.run(flow({"a": pay("ann")})).pending[0].id
    page = browser.new_page()
    page.route(f"{model.url}/", lambda route: route.fulfill(content_type="text/html", body="<p>Another site"))
    page.goto(f"{model.url}/")
    send = """([url, token, mode]) => fetch(url, {
        method: "POST", mode, body: '{"decision": "approved"}',
        headers: {"Authorization": `Bearer ${token}`, "Content-Type": "application/json"},
    }).then((answer) => answer.ok, () => false)"""
    url = f"{api.origin}/api/pending/{id}"
    assert not any(page.evaluate(send, [url, api.token, mode]) for mode in ("cors", "no-cors"))
    assert project.events("approval.decided") == []
    page.goto(api.origin)
    assert page.evaluate(send, [url, api.token, "cors"])
    page.close()


def test_two_people_deciding_at_once_give_one_decision(project, api, person):
    run = project.run(flow({"a": pay("ann")})).run
    pages, held = [open_at(api, person, "inbox") for _ in range(2)], []
    for page in pages:
        page.route("**/api/pending/*", lambda route: held.append(route))
        press(page, "Approve")
    eventually(lambda: pages[1].wait_for_timeout(10) or len(held) == 2)
    for route in held:
        route.continue_()
    toasts = [page.locator("#toast p").inner_text() for page in pages]
    assert sorted("already approved" in text for text in toasts) == [False, True]
    api.when(run, "done")
    assert (len(project.events("approval.decided")), project.effects) == (1, ["pay ann 1"])
    for page in pages:
        expect(page.locator("main")).to_contain_text("Nothing is waiting")


def test_a_denial_with_a_note_by_keyboard_alone(project, model, api, person):
    model.says(calls(("pay", {"to": "ann"})), "Sorry.")
    run = project.run(flow(AGENT)).run
    page = open_at(api, person, "inbox")
    deny = page.get_by_role("button", name="Deny…")
    deny.wait_for()
    eventually(lambda: page.keyboard.press("Tab") or deny.evaluate("button => button === document.activeElement"))
    page.keyboard.press("Enter")
    page.keyboard.type("ask for a photo\n")
    api.when(run, "done")
    assert observed(model.requests[1])[0].endswith("ask for a photo") and project.effects == []


def test_a_call_is_shown_exactly_and_an_edit_changes_nothing_else(project, api, person):
    big, odd = 2**53 + 1, "ann\u202e\u200b\r\nlee"
    run = project.run(flow({"a": pay(odd, big)})).run
    page = open_at(api, person, "inbox")
    expect(page.locator(".approval dd")).to_have_text([r'"ann\u202e\u200b\u000d lee"', str(big), "0"])
    press(page, "Edit…")
    page.get_by_label("seconds").fill("0.01")
    press(page, "Approve with edits")
    api.when(run, "done")
    assert project.events("tool.called")[0]["args"] == {"to": odd, "amount": big, "seconds": 0.01}


def test_a_write_that_an_edit_would_repeat_is_left_standing(project, api, person):
    project.run(flow({"a": pay("ann"), **STOP}), approve="write")
    run = edit(project, flow({"a": pay("bob")})).run
    page = open_at(api, person, "inbox")
    press(page, "It has happened already…")
    page.get_by_label("Result").fill("paid before")
    press(page, "Record this result")
    assert (api.when(run, "done")["output"], project.effects) == ("paid before", ["pay ann 1"])


def test_questions_are_answered_and_a_write_in_doubt_is_resolved(project, api, person):
    nodes = {
        "size": {"ask": "Size?", "choices": ["1", 2]},
        "who": {"ask": "Who?", "returns": {"name": "string", "adult": "boolean"}},
        "sent": {"tool": "send", "args": {"to": "{{ who.name }} {{ size }}"}},
    }
    tools = {"send": {"command": ["sh", "-c", "kill -9 $$"], "approval": "allow", "params": {"to": "string"}}}
    run = project.run(flow(nodes, tools, output=["{{ size }}", "{{ who }}", "{{ sent }}"])).run
    page = open_at(api, person, "inbox")
    size, who = (page.locator(".approval", has_text=question) for question in ("Size?", "Who?"))
    size.get_by_label("Answer").select_option(label="2")
    size.get_by_role("button", name="Answer").click()
    who.get_by_label("name", exact=True).fill("007")
    who.get_by_label("adult").select_option(label="false")
    who.get_by_role("button", name="Answer").click()
    press(page, "It did happen…")
    page.get_by_label("Result").fill('{"id": 7}')
    press(page, "Record this result")
    assert api.when(run, "done")["output"] == [2, {"name": "007", "adult": False}, {"id": 7}]


def test_what_is_typed_into_a_card_outlasts_changes_to_the_inbox(project, api, person):
    first, _ = project.run(flow({"fan": each("['ann', 'bob']", {"a": pay("{{ item }}")})})).pending
    page = open_at(api, person, "inbox")
    page.get_by_role("button", name="Deny…").last.click()
    page.keyboard.type("half a no")
    api.decide(first.id)
    expect(page.locator(".approval")).to_have_count(1)
    page.keyboard.type("te")
    expect(page.get_by_label("Note")).to_have_value("half a note")


def test_a_loop_shows_its_scores_and_what_changed_and_a_node_narrows_the_timeline(project, model, api, person):
    model.says(
        "비가 조용히 온다", {"score": 0.4}, "비가 세차게 온다", {"score": 0.9}, "눈이 세차게 온다", {"score": 0.2}
    )
    nodes = {"draft": {"prompt": "Write."}, "judge": {"prompt": "{{ draft }}", "returns": {"score": "number"}}}
    loop = {"max": 3, "best": "judge.score", "nodes": nodes, "output": "{{ draft }}"}
    page = open_at(
        api,
        person,
        f"runs/{project.run({'nodes': {'poem': {'loop': loop}}}).run}",
        viewport={"width": 360, "height": 700},
    )
    expect(page.locator(".round strong")).to_have_text(["0.4", "0.9", "0.2"])
    expect(page.locator("del, ins")).to_have_text(["비가", "눈이"])
    press(page, "Round 2, score 0.9, kept")
    expect(page.locator("del, ins")).to_have_text(["조용히", "세차게"])
    page.locator('.node[data-node="poem/judge"]').press("Enter")
    expect(page.locator('.step[data-type="node"] strong')).to_have_text(["judge"] * 3)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_run_is_stopped_resumed_and_given_a_higher_budget(project, model, api, person):
    stopped = threading.Event()
    model.says(lambda seen: stopped.wait(60) and openai("late")(seen), "ok", "ok")
    project.write("flow.yaml", {"nodes": {"a": {"prompt": "Go."}, "b": {"prompt": "{{ a }}"}}})
    page = person()
    page.goto(f"{api.origin}/#/runs/{api.start(budget={'model_calls': 1})}")
    expect(page.locator('.node[data-node="a"]')).to_have_attribute("data-state", "running")
    press(page, "Stop")
    expect(status(page)).to_have_text("interrupted")
    stopped.set()
    press(page, "Resume")
    page.get_by_label("Model calls").fill("2")
    press(page, "Resume with this budget")
    expect(status(page)).to_have_text("done")


def test_the_list_is_filtered_and_paged(project, person):
    project.run({"name": "broken", "nodes": {"a": {"fail": "no luck"}}})
    file = project.write("flow.yaml", {"name": "fine", "nodes": {"a": {"value": 1}}})
    for _ in range(51):
        runner.run(file)
    page = person()
    names = page.locator(".runs a")
    expect(names).to_have_text(["fine"] * 50)
    page.get_by_role("link", name="Older").click()
    expect(names).to_have_text(["fine", "broken"])
    page.get_by_label("Filter by status").select_option("failed")
    expect(names).to_have_text(["broken"])
    page.get_by_label("Filter by workflow").select_option("fine")
    expect(page.locator("main")).to_contain_text("No runs match")
