"""The support desk, over real sockets and in a real browser, with a stand-in for the provider."""

import contextlib
import json
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from support import free_port, listening
from test_durable import until

PAID = "$49.00 was refunded for order A17."


@pytest.fixture(scope="module")
def provider():
    with listening(port := free_port(), "tests/mock_provider.py", port) as url:
        yield url


class Server(contextlib.ExitStack):
    """`close` is a kill -9, and `start` brings it back on the same port and store."""

    def __init__(self, provider, folder, store=None, **env):
        super().__init__()
        self.port, self.log, self.env = free_port(), folder / "log", os.environ | env
        self.options = "--base-url", f"{provider}/v1", "--store", store or folder / "desk.db"
        self.start()

    def start(self):
        log = self.enter_context(self.log.open("a"))
        command = "examples/service/app.py", "--port", self.port, *self.options
        self.url = self.enter_context(listening(self.port, *command, env=self.env, stderr=log))


@pytest.fixture(scope="module")
def desk(provider, tmp_path_factory):
    with Server(provider, tmp_path_factory.mktemp("desk")) as server:
        yield server


class Visitor(httpx2.Client):
    def __init__(self, desk):
        super().__init__(base_url=desk.url, timeout=30)
        self.get("/")

    def do(self, path, **body):
        return [json.loads(line) for line in self.post(path, json=body).text.splitlines()]

    def say(self, text):
        events = self.do("/chat", text=text)
        assert events[-1] == {"done": True}
        return "".join(event.get("text", "") for event in events)

    def lines(self, kind, field="text"):
        return [line[field] for line in self.get("/state").json()["lines"] if line["kind"] == kind]


@pytest.fixture
def visitors(desk):
    with contextlib.closing(Visitor(desk)) as ada, contextlib.closing(Visitor(desk)) as bob:
        yield ada, bob


def test_history_memory_and_approvals_are_each_visitors_own(desk, visitors):
    ada, bob = visitors
    ada.say("remember <<fact>>")
    assert ada.say("again") == "You said: again <<fact>>"
    assert bob.say("{max_steps} {x}") == "You said: {max_steps} {x} "
    assert [each.get("/state").json()["facts"] for each in visitors] == [["<<fact>>"], []]
    ada.say("Refund A17")
    (id,) = ada.lines("approval", "key")
    assert "no longer open" in bob.do(f"/approvals/{id}", yes=True)[-1]["error"]
    assert ada.lines("approval", "key") == [id]
    assert httpx2.get(f"{desk.url}/state").status_code == 401
    assert ada.get("/state", headers={"host": "other.test"}).status_code == 400
    other = {"origin": "http://127.0.0.1:1"}
    assert ada.post(f"/approvals/{id}", json={"yes": True}, headers=other).status_code == 403


def test_requests_that_race_refund_once(provider, tmp_path, database):
    with Server(provider, tmp_path, database) as desk, contextlib.closing(Visitor(desk)) as ada:
        with ThreadPoolExecutor() as pool:
            list(pool.map(ada.say, ["Refund A17"] * 2))
            ids = ada.lines("approval", "key") * 2
            list(pool.map(lambda id: ada.do(f"/approvals/{id}", yes=True), ids))
        ada.say("Refund A17")
        ada.do(f"/approvals/{ada.lines('approval', 'key')[0]}", yes=True)
        lines = ada.lines("refund")  # either of the two racing turns may be the one that pays
        assert [line for line in lines if "not refunded again" not in line] == [PAID] != lines
        assert "Traceback" not in desk.log.read_text()


def test_a_new_message_withdraws_what_was_not_approved_and_keeps_what_was(visitors):
    ada = visitors[0]
    ada.say("Refund A17 B22 C35 <<earlier>>")
    ada.do(f"/approvals/{ada.lines('approval', 'key')[0]}", yes=True)
    assert ada.say("hi").endswith("You said: hi <<earlier>>")
    assert (ada.lines("refund"), ada.lines("approval")) == ([PAID], [])
    assert ["withdrawn" in line for line in ada.lines("note")] == [True, True]


def test_a_visitor_who_leaves_still_gets_the_refund_they_approved(visitors):
    ada = visitors[0]
    ada.say("Refund A17 <<earlier>>")
    path = f"/approvals/{ada.lines('approval', 'key')[0]}"
    with ada.stream("POST", path, json={"yes": True}) as response:
        next(line for line in response.iter_lines() if "started" in line)
    until(lambda: ada.lines("note") and not ada.get("/state").json()["working"])
    assert (ada.lines("refund"), ada.say("hi")) == ([PAID], "You said: hi <<earlier>>")


def test_a_long_chat_is_summarised(visitors):
    ada = visitors[0]
    replies = [ada.say(text) for text in ("<<first>>", "x" * 4_000, "short")]
    assert ["<<first>>" in reply for reply in replies] == [True, True, False]


@pytest.fixture(scope="module")
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        program = shutil.which("chromium") or shutil.which("google-chrome")
        yield playwright.chromium.launch(executable_path=program)


class Tab:
    def __init__(self, profile, url):
        from playwright.sync_api import expect

        self.page, self.expect = profile.new_page(), expect
        self.page.goto(url)

    def say(self, text):
        self.page.get_by_label("Message").fill(text)
        self.click("Send")

    def click(self, name):
        self.page.get_by_role("button", name=name).click()

    def shows(self, selector, *texts):
        self.expect(self.page.locator(selector)).to_have_text(list(texts), timeout=10_000)

    def has_refunded(self, *orders):
        names = ("Refunded" if id in orders else "Not refunded" for id in ("A17", "B22", "C35"))
        self.shows("#orders span", *names)

    def until_paying(self):
        """Playwright's own polling is slow enough to miss it."""
        self.page.evaluate("""async () => {
            while (!document.querySelector(".running")) await new Promise(requestAnimationFrame);
        }""")

    def asks(self, what):
        self.shows(".approval", f"Refund {what}? ApproveDecline")


@pytest.fixture
def open_tab(chromium, desk, request):
    """Opens tabs of one new browser profile. With SCREENSHOTS=folder, keeps a picture of each."""
    with chromium.new_context(viewport={"width": 900, "height": 560}) as profile:
        errors = []
        profile.on("weberror", lambda event: errors.append(event.error))
        yield lambda server=desk: Tab(profile, server.url)
        for at, page in enumerate(profile.pages if "SCREENSHOTS" in os.environ else ()):
            page.screenshot(path=f"{os.environ['SCREENSHOTS']}/{request.node.name}-{at}.png")
        assert not errors


@pytest.mark.browser
def test_one_refund_approved_and_one_declined(open_tab):
    tab = open_tab()
    tab.say("Please refund A17 and B22")
    tab.asks("$49.00 for order A17 (Kettle)")
    tab.click("Approve")
    tab.until_paying()
    tab.asks("$25.50 for order B22 (Desk lamp)")
    tab.page.reload()
    tab.has_refunded("A17")
    tab.click("Decline")
    for _ in range(2):
        tab.shows(
            "#chat > div",
            *("Please refund A17 and B22", "One moment.", "Contacting the payment service", PAID),
            "You declined the refund of order B22.",
        )
        tab.has_refunded("A17")
        tab.page.reload()
    tab.say("Refund C35")
    tab.asks("$18.00 for order C35 (Teapot)")


@pytest.mark.browser
def test_a_click_claims_nothing_until_the_server_has_answered(open_tab):
    tab, held = open_tab(), []
    tab.page.route("**/approvals/*", lambda route: held.append(route))
    tab.say("Refund A17")
    tab.click("Approve")
    tab.shows("#chat > div:nth-child(n+4)", "Working")
    tab.has_refunded()
    held[0].abort()
    tab.shows("#problem", "The connection was lost before the desk had answered.")
    tab.asks("$49.00 for order A17 (Kettle)")


@pytest.mark.browser
def test_two_tabs_refund_once(open_tab, desk):
    one, two = open_tab(), open_tab()
    one.say("Refund A17")
    two.asks("$49.00 for order A17 (Kettle)")
    state = two.page.request.get(f"{desk.url}/state").json()
    two.page.route("**/state", lambda route: route.fulfill(json=state))  # it has not heard yet
    one.click("Approve")
    one.shows(".refund", PAID)
    two.click("Approve")
    two.page.unroute("**/state")
    two.shows("#problem", "That request is no longer open, so your click changed nothing.")
    two.shows(".approval")
    two.say("Refund A17")
    two.click("Approve")
    for tab in (one, two):
        tab.shows(
            ".refund", PAID, "Order A17 had been refunded already, and was not refunded again."
        )


@pytest.mark.browser
def test_an_approval_that_comes_too_late_refunds_nothing(open_tab, provider, tmp_path):
    with Server(provider, tmp_path, DESK_APPROVAL_SECONDS="2") as desk:
        tab, held = open_tab(desk), []
        tab.page.route("**/approvals/*", lambda route: held.append(route))
        tab.say("Refund A17")
        tab.click("Approve")
        expired = "The request to refund order A17 expired before it was approved."
        tab.shows(".note", expired)
        held[0].continue_()
        tab.shows(".working")
        tab.page.reload()
        tab.shows("#chat > div", "Refund A17", "One moment.", expired)
        tab.has_refunded()


@pytest.mark.browser
def test_the_page_is_right_after_a_kill_at_each_stage(open_tab, provider, tmp_path):
    with Server(provider, tmp_path) as desk:
        tab = open_tab(desk)

        def kill():
            desk.close()
            tab.shows("#problem", "The desk cannot be reached, so this page may be out of date.")
            assert "Not refunded" not in tab.page.inner_text("#orders")
            desk.start()
            tab.page.reload()

        tab.say(text := f"Refund A17 and hang {time.time()}")
        tab.asks("$49.00 for order A17 (Kettle)")
        kill()  # while it waits for the approval
        tab.click("Approve")
        tab.until_paying()
        kill()  # while it pays
        tab.shows(".interrupted", "This reply was interrupted. Try again")
        tab.click("Try again")
        tab.shows(".assistant", "One moment.", "You said:")
        kill()  # once it has paid
        tab.shows(".refund", PAID)
        tab.has_refunded("A17")
        httpx2.post(f"{provider}/mend", params={"text": text})
        tab.click("Try again")
        lines = text, "One moment.", "Contacting the payment service", PAID, f"You said: {text}"
        tab.shows("#chat > div", *lines)


@pytest.mark.browser
def test_a_link_from_another_site_keeps_the_chat_and_its_form_changes_nothing(open_tab, desk):
    tab = open_tab()
    tab.say(markup := "<img src=x onerror=alert(1)> 你好")
    tab.shows("#chat > div", markup, f"You said: {markup}")
    site = f"http://localhost:{desk.port}/elsewhere"
    html = f"<a href={desk.url}>Desk</a><form method=post action={desk.url}/continue><button>Go"
    tab.page.route(site, lambda route: route.fulfill(body=html, content_type="text/html"))
    tab.page.goto(site)
    with tab.page.expect_response("**/continue") as posted:
        tab.click("Go")
    assert posted.value.status == 403
    tab.page.wait_for_url("**/continue")
    tab.page.goto(site)
    tab.page.get_by_role("link").click()
    tab.shows("#chat > div", markup, f"You said: {markup}")
    tab.shows("img")


@pytest.mark.browser
def test_stop_ends_the_model_call(open_tab, provider):
    def cancelled():
        return httpx2.get(f"{provider}/counts").json()["cancelled"]

    tab, before = open_tab(), cancelled()
    tab.say("hang")
    tab.shows(".assistant", "You said:")
    tab.click("Stop")
    tab.shows("#chat > div", "hang", "This reply was stopped.")
    assert cancelled() == before + 1
    tab.say("my orders")
    tab.shows(".tool", "Looking up your orders")


@pytest.mark.browser
def test_a_failure_is_plain_on_the_page_and_has_its_cause_in_the_log(open_tab, desk, provider):
    tab = open_tab()
    tab.say(text := "Refund A17 in an outage")
    tab.click("Approve")
    tab.shows("#problem", "The desk could not finish its reply. Please try again.")
    tab.has_refunded("A17")
    assert "the GPU is on fire" in desk.log.read_text()
    assert "GPU" not in tab.page.content()
    httpx2.post(f"{provider}/mend", params={"text": text})
    tab.click("Try again")
    tab.shows(".assistant", "One moment.", f"You said: {text}")
    tab.shows(".refund", PAID)


@pytest.mark.browser
def test_facts_are_listed_and_can_be_removed(open_tab):
    tab = open_tab()
    tab.say("Remember I live in <b>Lyon</b>")
    tab.shows("#facts li", "I live in <b>Lyon</b>Remove")
    tab.say("Remember 我喜欢茶")
    tab.shows("#facts li", "我喜欢茶Remove", "I live in <b>Lyon</b>Remove")
    tab.page.get_by_role("button", name="Remove").first.click()
    for _ in range(2):
        tab.shows("#facts li", "I live in <b>Lyon</b>Remove")
        tab.page.reload()
    tab.has_refunded()
