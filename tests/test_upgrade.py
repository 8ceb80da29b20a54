"""What an earlier release stored, by running shop.py, is carried on by this one."""

import json
import re
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
import shop
from faults import everything_in, until
from support import ROOT

import ail

ADA = "ada-lovelace"
REFUND = ["paid A1-private", "APOLOGISE FOR A1-PRIVATE", "mailed A1-private"]
CHAT = ["Hello-private", "HELLO-PRIVATE", "Apologise for A1-private", "APOLOGISE FOR A1-PRIVATE"]
APPROVED = ["paid A3-private deposit", "paid A3-private rest"]


def sample(version, kind):
    return (ROOT / "tests" / "formats" / f"shop-{version}.{kind}.sql").read_text("utf-8")


@pytest.fixture(params=[1, 2])
def version(request):
    return request.param


@pytest.fixture
def keys(database, version):
    """Fills the store. Gives the key that each tool call had then."""
    if database.startswith("postgresql:"):
        import psycopg

        with psycopg.connect(database) as connection:
            connection.execute(script := sample(version, "postgres"))
    else:
        for suffix, kind in [(".runs", "sqlite-runs")] * (version == 1) + [("", "sqlite")]:
            with closing(sqlite3.connect(database + suffix)) as connection:
                connection.executescript(script := sample(version, kind))
    return json.loads(script.splitlines()[1].removeprefix("-- Keys: "))


@pytest.fixture
def old(database, keys):
    opened = shop.Shop(database)
    with opened.ai:
        yield opened


def chat_of(old):
    return [message.content for message in old.ai.conversations.read("chat", user=ADA)]


def approve(old):
    (question,) = until(lambda: old.ai.questions.list(ADA))
    assert question.text == "Refund the rest of A3-private?"
    assert old.ai.questions.answer(question.id, True, user=ADA)


def test_the_same_call_carries_a_run_on(old, keys):
    assert old.in_stored_chat() == REFUND
    assert old.in_passing_chat() == ["paid B2", "mailed B2"]
    assert old.effects == [[name, keys[name]] for name in ("mail A1-private", "mail B2")]
    assert (old.asked, chat_of(old)) == ([], CHAT)


def test_an_answer_given_after_the_upgrade_reaches_its_run(old):
    approve(old)
    assert old.with_approval() == APPROVED
    assert [name for name, _ in old.effects] == ["pay A3-private rest"]
    assert old.ai.questions.list(ADA) == []


def test_resume_carries_every_run_on(old, keys):
    with ThreadPoolExecutor() as pool:
        resumed = pool.submit(old.ai.resume)
        approve(old)
        assert sorted(resumed.result()) == [REFUND, APPROVED, ["paid B2", "mailed B2"]]
    effects = dict(old.effects)
    assert effects.pop("pay A3-private rest") not in keys.values()
    assert effects == {name: keys[name] for name in ("mail A1-private", "mail B2")}
    assert (len(old.effects), old.asked, chat_of(old), old.ai.resume()) == (3, [], CHAT, [])


def test_unfinished_runs_are_listed_and_can_be_given_up(old):
    refund, waiting = old.ai.runs.list(user=ADA)
    assert (refund.conversation, refund.running, waiting.running) == ("chat", False, False)
    assert old.ai.runs.cancel(waiting.id, user=ADA)
    assert (old.ai.runs.list(user=ADA), old.ai.questions.list(ADA)) == ([refund], [])


def test_what_was_finished_is_not_paid_for_again(old):
    for _ in range(2):
        assert old.named() == ["paid May-private", "ANNOUNCE MAY-PRIVATE"]
        assert old.finished_job() == [
            [f"paid {fruit}", f"DESCRIBE {fruit.upper()}", True] for fruit in shop.FRUIT
        ]
        assert old.users_job() == [["paid fig-private", "DESCRIBE FIG-PRIVATE", True]]
    assert (old.effects, old.asked) == ([], [])


def test_a_finished_job_follows_a_changed_prompt(old, monkeypatch):
    monkeypatch.setitem(shop.WORDING, "label", "Praise")
    assert [text for _, text, _ in old.finished_job()] == [
        f"PRAISE {fruit.upper()}" for fruit in shop.FRUIT
    ]
    assert old.effects == []


def test_a_job_goes_on_from_the_tool_that_it_died_in(old, keys):
    assert old.unfinished_job() == [
        [f"paid {parcel}", f"ADDRESS {parcel.upper()}", f"mailed {parcel}"]
        for parcel in shop.PARCELS
    ]
    assert old.effects[0] == ["mail p2", keys["mail p2"]]
    assert [name for name, _ in old.effects[1:]] == ["pay p3", "mail p3", "pay p4", "mail p4"]
    assert len(old.asked) == 2


@pytest.mark.parametrize("is_used_first", [False, True])
def test_erasing_a_user_leaves_no_trace_in_what_was_stored(database, old, is_used_first):
    assert "-private" in everything_in(database)
    if is_used_first:
        old.users_job(), old.in_stored_chat(), old.named()
    old.ai.erase_user(ADA)
    left = everything_in(database)
    assert [word for word in (ADA, "-private") if word in left] == []
    old.effects.clear()
    assert old.ai.resume() == [["paid B2", "mailed B2"]]
    assert (len(old.finished_job()), len(old.effects), old.asked) == (3, 1, [])


@pytest.mark.parametrize("version", [1])
def test_a_store_is_not_upgraded_under_a_live_worker_of_the_earlier_release(database, keys):
    is_postgres = database.startswith("postgresql:")
    worker = re.search(r"worker-\w+", sample(1, "postgres" if is_postgres else "sqlite-runs"))[0]
    with ExitStack() as stack:
        if is_postgres:
            import psycopg

            connection = stack.enter_context(psycopg.connect(database))
            connection.execute("SELECT pg_advisory_lock(hashtextextended(%s, 0))", [worker])
            stack.callback(connection.execute, "SELECT pg_advisory_unlock_all()")
        else:
            fcntl = pytest.importorskip("fcntl")
            Path(f"{database}.locks").mkdir()
            lock = stack.enter_context(Path(f"{database}.locks", worker).open("w"))
            fcntl.flock(lock, fcntl.LOCK_EX)
        with pytest.raises(ail.ConfigError, match="Stop its workers"):
            shop.Shop(database)
    with (old := shop.Shop(database)).ai:
        assert old.in_stored_chat() == REFUND
