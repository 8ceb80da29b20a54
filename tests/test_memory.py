import threading

import pytest
from support import Replies, both

import ail
from ail.testing import ScriptedAgent


class Topics:
    """Embeds by topic words, so that texts with no word in common can be near."""

    name = "topics"
    groups = (("猫", "宠物", "cat"), ("咖啡", "饮料", "tea"), ("order",))

    def __init__(self):
        self.embedded = []

    def embed(self, texts):
        self.embedded += texts
        return [
            [0.1] + [float(any(word in text for word in group)) for group in self.groups]
            for text in texts
        ]


@both
async def test_save_get_replace_delete(store):
    async with ail.AsyncRuntime(ScriptedAgent(), store=store) as ai:
        await ai.memory.save("用户偏好简洁回答", key="user_pref", tags=["preference"])
        assert await ai.memory.get("user_pref") == "用户偏好简洁回答"
        await ai.memory.save({"a": "\x00'; --"}, key="user_pref")
        assert await ai.memory.search("anything") == ['{"a": "\\u0000\'; --"}']
        assert [await ai.memory.delete("user_pref") for _ in range(2)] == [True, False]
        with pytest.raises(KeyError, match="user_pref") as caught:
            await ai.memory.get("user_pref")
        assert isinstance(caught.value, ail.AIError)
        assert await ai.memory.get("user_pref", default=None) is None
        keys = [await ai.memory.save("same \x00") for _ in range(2)]
        assert [await ai.memory.get(key) for key in set(keys)] == ["same \x00"] * 2


@both
async def test_without_an_embedder_the_agent_ranks_a_keyword_shortlist(store):
    agent = ScriptedAgent(sort=["他要退款", *(f"note {n}" for n in range(60)), "退款政策"])
    async with ail.AsyncRuntime(agent, store=store) as ai, ai.context() as ctx:
        for text in ("退款政策", "他要退款", *(f"note {n}" for n in range(60))):
            await ai.memory.save(text)
        await ctx.remember("private")
        assert await ai.memory.search("退款", top_k=2) == ["他要退款", "note 42"]
        assert await ai.memory.search("退款", top_k=0) == []
        assert len(ctx.history) == 1
    (call,) = agent.calls
    assert "退款政策" in call.prompt
    assert "private" not in call.prompt


@both
async def test_with_an_embedder_meaning_and_keywords_combine(store):
    async with ail.AsyncRuntime(ScriptedAgent(), store=store, embedder=Topics()) as ai:
        for n in range(80):
            await ai.memory.save(f"order A{n} shipped", tags=["orders"])
        await ai.memory.save("家里养了一只猫", tags=["home", "家"])
        await ai.memory.save("每天喝咖啡", tags="home")
        assert await ai.memory.search("宠物", top_k=1) == ["家里养了一只猫"]
        assert await ai.memory.search("ORDER order Ａ３", top_k=1) == ["order A3 shipped"]
        assert await ai.memory.search("饮料", tags=["home"]) == ["每天喝咖啡", "家里养了一只猫"]
        assert await ai.memory.search("饮料", tags=["home", "家"]) == ["家里养了一只猫"]
        assert len(await ai.memory.search('" OR * NEAR( & !', top_k=70)) == 70


@both
async def test_users_are_kept_apart_and_a_call_with_no_user_is_refused(store):
    async with ail.AsyncRuntime(ScriptedAgent(), store=store, embedder=Topics()) as ai:
        await ai.memory.save("nobody's cat", key="k")
        for user in ("a", "A", "a "):
            async with ai.context(user=user):
                assert await ai.memory.search("cat") == []
                assert await ai.memory.delete("k") is False
                await ai.memory.save(f"{user}'s cat", key="k")
        assert await ai.conversation(user="a").memory.search("cat") == ["a's cat"]
        with pytest.raises(ail.ConfigError, match="outside any user"):
            await ai.memory.get("k")


def test_a_plain_thread_inherits_no_user():
    ai, errors = ail.Runtime(ScriptedAgent()), []

    def work():
        with pytest.raises(ail.ConfigError) as caught:
            ai.memory.save("secret")
        errors.append(caught.value)

    with ai.context(user="u"):
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
    assert len(errors) == 1


class Remembering(Replies):
    def __init__(self):
        super().__init__("")
        self.kept = {}

    def memory_save(self, content, key, tags, user=None):
        self.kept[user, key] = content

    async def memory_get(self, key, user=None):
        return self.kept[user, key]

    def memory_search(self, query, top_k, **ignored):
        return [f"{query} {top_k} {ignored}"]


@both
async def test_the_agents_own_memory():
    ai = ail.AsyncRuntime(agent := Remembering())
    await ai.memory.save("text", key="k")
    assert (await ai.memory.get("k"), await ai.memory.get("other", "none")) == ("text", "none")
    assert await ai.memory.search("q", top_k=3, tags=["t"]) == ["q 3 {'tags': ['t']}"]
    with pytest.raises(ail.ConfigError, match="memory_delete"):
        await ai.memory.delete("k")
    async with ai.context(user="u"):
        await ai.memory.save("mine", key="k")
        with pytest.raises(ail.ConfigError, match="no `user` parameter"):
            await ai.memory.search("q")
    assert agent.kept == {(None, "k"): "text", ("u", "k"): "mine"}


@pytest.mark.parametrize("rows", [[], [[float("nan")]], [[]]])
def test_a_broken_embedder(rows):
    broken = type("Broken", (), {"name": "b", "embed": lambda self, texts: rows})()
    with pytest.raises(ail.AgentError, match="embedder"):
        ail.Runtime(ScriptedAgent(), embedder=broken).memory.save("x")
    with pytest.raises(ail.ConfigError, match="`name`"):
        ail.Runtime(ScriptedAgent(), embedder=len)
