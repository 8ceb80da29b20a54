import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
import sqlalchemy
from support import ROOT, Replies, both, contents, last_line
from test_agents import Complete
from test_memory import Topics
from wire import URL, completion, failure

import ail
from ail.testing import ScriptedAgent


def echo(store, **options):
    return ail.Runtime(Replies(last_line), store=store, **options)


@both
async def test_a_conversation_resumes_after_a_restart_for_its_own_user_only(database):
    text = "你好 \x00 \ud800 '; --"
    async with (
        ail.AsyncRuntime(Replies("r"), store=database) as ai,
        ai.context(id="c", user="a") as ctx,
    ):
        await ctx.remember("fact")
        await ai.ask(text)
    async with ail.AsyncRuntime(agent := Replies("r"), store=database) as ai:
        async with ai.context(id="c", user="a") as ctx:
            assert contents(ctx) == ["fact", text, "r"]
        for user in ({"user": "b"}, {"user": "A"}, {}):
            await ai.conversation(id="c", **user).ask("other")
            assert "你好" not in agent.sent[-1]
        assert len(await ai.conversations.read("c", user="a")) == 3


@both
async def test_two_workers_on_one_conversation_see_each_other(database):
    async with (
        ail.AsyncRuntime(Replies(last_line), store=database) as one,
        ail.AsyncRuntime(Replies(last_line), store=database) as two,
    ):
        first, second = one.conversation(id="c"), two.conversation(id="c")
        for chat, text in ((first, "1"), (second, "2"), (first, "3")):
            await chat.ask(text)
        assert contents(first) == list("112233")
        assert await two.conversations.delete("c") is True
        await second.ask("4")
        await first.ask("5")
        assert contents(first) == list("4455")


WORKER = """
import sys, ail, ail.testing, os
agent = ail.testing.ScriptedAgent(ask="r", validate=True)
with ail.Runtime(agent, store=sys.argv[1]) as ai, ai.context(id="c"):
    for n in range(25):
        ai.ask(f"{sys.argv[2]}{n}")
    with ai.retry():
        ai.ask("never validated")
        os.kill(os.getpid(), 9)
"""


def test_processes_that_start_together_and_are_killed_lose_no_turn_and_keep_no_draft(database):
    workers = [subprocess.Popen([sys.executable, "-c", WORKER, database, name]) for name in "abc"]
    assert [worker.wait(100) for worker in workers] == [-9] * 3
    with echo(database) as ai:
        asked = [message.content for message in ai.conversations.read("c")[::2]]
    assert len(asked) == 75
    for name in "abc":
        assert [text for text in asked if text[0] == name] == [f"{name}{n}" for n in range(25)]


@both
async def test_a_rejected_turn_is_never_stored(database):
    agent = ScriptedAgent(ask=["bad", "aside", "good", "aside", "bad"], validate=["no", True, "no"])
    async with ail.AsyncRuntime(agent, store=database) as ai:
        async with ai.retry():
            async with ai.context(id="c"):
                draft = await ai.ask("Write")
            await ai.conversation(id="c").ask("Again")
            assert agent.calls[-1].messages[2].content == draft
            assert await ai.conversations.read("c") == []
            await ai.validate(draft, "Good")
        with pytest.raises(ail.ValidationError):
            async with ai.context(id="c"), ai.retry(max=1):
                await ai.validate(await ai.ask("Write"), "Good")
        assert [m.content for m in await ai.conversations.read("c")] == [
            "Write",
            "good",
            "Again",
            "aside",
        ]


async def test_what_async_code_cannot_wait_for_is_refused(database):
    async with ail.AsyncRuntime(ScriptedAgent(), store=database) as ai:
        chat = ai.conversation(id="c")
        with pytest.raises(ail.ConfigError, match=r"conversations\.read"):
            contents(chat)
        with pytest.raises(ail.ConfigError, match="async with attempt"):
            for attempt in ai.retry():
                with attempt:
                    await chat.ask("x")


@both
async def test_branches_and_streams_are_stored_but_nested_and_outer_turns_are_not(database):
    async with (
        ail.AsyncRuntime(agent := Replies(last_line), store=database) as ai,
        ai.context(user="u"),
    ):
        await ai.ask("outer")
        async with ai.context(id="c"):
            async with ai.parallel() as p:
                p.ask("1")
                p.ask("2")
            async with ai.context():
                await ai.ask("inner")
            stream = ai.stream("3")
        assert [piece async for piece in stream] == ["3"]
        assert "outer" in agent.sent[-1]
        assert [m.content for m in await ai.conversations.read("c")] == list("112233")


def test_edits_of_the_history_last_and_the_transcript_stays_whole(database):
    def resumed():
        with echo(database) as other:
            return contents(other.conversation(id="c"))

    with ail.Runtime(ScriptedAgent(ask="r", compact="gist"), store=database) as ai:
        chat = ai.conversation(id="c")
        chat.ask("1")
        snapshot = chat.save()
        chat.compact()
        chat.ask("2")
        assert resumed() == contents(chat) == ["gist", "2", "r"]
        chat.reset()
        assert resumed() == []
        chat.restore(snapshot)
        assert resumed() == ["1", "r"]
        assert [message.content for message in ai.conversations.read("c")] == list("1r2r")


def test_a_compaction_loses_no_turn_added_meanwhile_and_yields_to_a_reset(database):
    with echo(database) as other:
        meanwhile = [
            lambda: other.conversation(id="c").ask("2"),
            lambda: other.conversation(id="c").reset(),
        ]
        with ail.Runtime(
            ScriptedAgent(ask="r", compact=lambda _: [meanwhile.pop(0)(), "gist"][1]),
            store=database,
        ) as ai:
            chat = ai.conversation(id="c")
            chat.ask("1")
            chat.compact()
            assert contents(chat) == ["gist", "2", "2"]
            chat.compact()
            assert contents(chat) == []


def test_a_long_chat_compacts_itself(store):
    agent = ScriptedAgent(ask="好" * 10, compact="gist")
    with ail.Runtime(agent, store=store) as ai:
        chat = ai.conversation(id=store and "c", compact_at=100)
        chat.remember("fact " * 200)
        for n in range(30):
            chat.ask(f"question {n}")
        assert [message.role for message in chat.history[:3]] == ["background", "summary", "user"]
        assert len(chat.history) < 20
        assert 2 < sum(call.operation == "compact" for call in agent.calls) < 8
        assert not store or len(ai.conversations.read("c")) == 61


def test_an_overflow_compacts_once(httpx2_mock):
    overflow = failure(400, "maximum context length")
    route = httpx2_mock.post(f"{URL}/chat/completions")
    route.side_effect = [
        completion("r"),
        overflow,
        overflow,
        completion("a"),
        completion("b"),
        completion("ok"),
        overflow,
        completion("gist"),
        overflow,
    ]
    chat = ail.Runtime(ail.agents.OpenAIAgent("m", URL)).conversation()
    chat.ask("long " * 100)
    assert chat.ask("next") == "ok"
    assert contents(chat) == ["a\nb", "next", "ok"]
    with pytest.raises(ail.AgentError, match="context length"):
        chat.ask("too long")


def test_a_snapshotting_agent_is_sent_only_what_is_new(database):
    with ail.Runtime(agent := Complete(), store=database) as ai:
        chat = ai.conversation(id="c")
        chat.ask("one")
        chat.ask("two")
    assert agent.log[-1] == "user: two"


@both
async def test_list_delete_and_erase(database):
    async with ail.AsyncRuntime(Replies("r"), store=database, embedder=Topics()) as ai:
        for user, id in (("a", "1"), ("a", "2"), ("a", "1"), ("b", "3")):
            async with ai.context(user=user, id=id):
                await ai.ask("x")
                await ai.memory.save("cat", key="k")
        async with ai.context(user="a"):
            assert await ai.conversations.list() == ["1", "2"]
            assert await ai.conversations.delete("3") is False
            with pytest.raises(ail.ConfigError, match="cannot change"):
                await ai.conversations.read("3", user="b")
        await ai.erase_user("a")
        for user, ids, found in (("a", [], []), ("b", ["3"], ["cat"])):
            assert await ai.conversations.list(user) == ids
            assert await ai.conversation(user=user).memory.search("cat") == found
    engine = connect(database)
    with engine.connect() as connection:
        for table in ("ail_changes", "ail_memories", "ail_memory_tokens"):
            assert connection.scalar(sqlalchemy.text(f"SELECT count(*) FROM {table}")) == 1
    engine.dispose()


def connect(database):
    if database.startswith("postgresql"):
        return sqlalchemy.create_engine(database.replace("://", "+psycopg://"))
    return sqlalchemy.create_engine(sqlalchemy.URL.create("sqlite", database=database))


def test_a_newer_format_is_refused(database):
    echo(database).close()
    engine = connect(database)
    with engine.begin() as connection:
        connection.execute(sqlalchemy.text("UPDATE ail_meta SET version = 99"))
    engine.dispose()
    with pytest.raises(ail.ConfigError, match=r"version 99.*Upgrade"):
        echo(database)


def test_changing_the_embedder_never_mixes_vectors(database):
    class Reversed(Topics):
        name = "reversed"

        def embed(self, texts):
            return [row[::-1] for row in super().embed(texts)]

    for embedder, text in ((None, "一只猫"), (Topics(), "黑咖啡"), (Reversed(), "an order")):
        with echo(database, embedder=embedder) as ai:
            ai.memory.save(text)
    for embedder in (Reversed(), Topics()):
        with echo(database, embedder=embedder) as ai:
            assert ai.memory.search("宠物", top_k=1) + ai.memory.search("饮料", top_k=1) == [
                "一只猫",
                "黑咖啡",
            ]
        assert embedder.embedded.count("一只猫") == 1


def test_the_nearest_is_found_among_more_than_the_shortlist(database):
    import random

    class Noisy:
        name = "noisy"

        def embed(self, texts):
            """All positive, and `near N` is a blurred copy of `N`."""
            rows = [(random.Random(text.split()[-1]), random.Random(text)) for text in texts]
            return [[base.random() + noise.random() / 4 for _ in range(64)] for base, noise in rows]

    with echo(database, embedder=Noisy()) as ai:
        for n in range(700):
            ai.memory.save("+" * (n + 1))  # no words, so only the vectors can find it
        assert [len(ai.memory.search("near " + "+" * n, top_k=1)[0]) for n in (1, 350, 700)] == [
            1,
            350,
            700,
        ]


def test_a_store_of_format_1_opens_whole(tmp_path):
    with closing(sqlite3.connect(tmp_path / "old.db")) as connection:
        connection.executescript((ROOT / "tests" / "formats" / "store-1.sql").read_text("utf-8"))
    embedder = Topics()
    with echo(tmp_path / "old.db", embedder=embedder) as ai, ai.context(user="王", id="c") as ctx:
        assert contents(ctx) == ["fact", "gist", "2", "r"]
        assert [message.content for message in ai.conversations.read("c")] == [
            "fact",
            "1",
            "r",
            "2",
            "r",
        ]
        assert ai.memory.get("pet") == "一只猫"
        assert ai.memory.search("宠物", tags=["home"]) == ["一只猫"]
    assert embedder.embedded == ["宠物"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_after_fork(database):
    with echo(database) as ai:
        ai.conversation(id="c").ask("parent")
        if (child := os.fork()) == 0:
            try:
                ai.conversation(id="c").ask("child")
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        assert contents(ai.conversation(id="c"))[::2] == ["parent", "child"]


def test_bad_stores(tmp_path):
    shutil.copy(__file__, tmp_path / "text.db")
    for location in (tmp_path / "missing" / "a.db", tmp_path / "text.db"):
        with pytest.raises(ail.StoreError):
            echo(location)
    for location in ("", ":memory:", "mysql://me:hunter2@host/db"):
        with pytest.raises(ail.ConfigError) as caught:
            echo(location)
        assert "hunter2" not in str(caught.value)
    with pytest.raises(ail.ConfigError, match="needs a store"):
        echo(None).conversation(id="c")
    with (
        echo(f"sqlite:///{tmp_path}/a.db") as ai,
        pytest.raises(ail.ConfigError, match="control characters"),
    ):
        ai.conversation(id="a\x00")


def test_a_call_in_flight_does_not_bring_an_erased_conversation_back(database):
    with echo(database) as desk:

        def erase_meanwhile(_):
            desk.erase_user("ada")
            return "As you told me..."

        with ail.Runtime(Replies("Noted.", erase_meanwhile, "Hello"), store=database) as ai:
            chat = ai.conversation(user="ada", id="c")
            chat.ask("My secret")
            with pytest.raises(ail.StoreError, match="deleted"):
                chat.ask("Repeat it")
            assert desk.conversations.list(user="ada") == []
            chat.ask("Hi")
            assert contents(chat) == ["Hi", "Hello"]


def test_no_history_is_seen_or_stored_twice(database):
    with echo(database) as ai, ai.context() as outer:
        outer.remember("preface")
        with ai.context(id="c") as chat:
            ai.ask("one")
            chat.restore(chat.save())
            with ai.context(id="c") as again:
                assert contents(again) == contents(chat) == ["preface", "one", "one"]
