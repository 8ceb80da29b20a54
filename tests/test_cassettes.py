import subprocess
import sys

import pytest
from support import ROOT, both
from wire import KEY, URL, add, completion, delta, events, failure, tool_call

import ail
from ail.agents import OpenAIAgent
from ail.testing import Cassette, ScriptedAgent


def program(ai):
    with ai.parallel() as p:
        answers = [p.ask(f"Question\n{n} {KEY}") for n in range(3)]
    with pytest.raises(ail.AgentError) as caught:
        ai.ask("fails")
    acted = ai.conversation(tools=[add]).act("Sum", max_steps=2)
    return answers, caught.value.status, ai.judge("a"), ai.judge("b"), acted, list(ai.stream("s"))


def test_a_recording_replays_without_the_agent_or_its_key(httpx2_mock, tmp_path):
    path = tmp_path / "new" / "calls.json"
    httpx2_mock.post(f"{URL}/chat/completions").side_effect = [
        *(completion(f"答 {n}") for n in range(3)),
        failure(401, KEY),
        completion(None, tool_calls=[tool_call(id="")]),
        completion("three"),
        completion("true"),
        completion("false"),
        events(delta("a"), delta("b", "stop")),
    ]
    with ail.Runtime(Cassette(path, OpenAIAgent("m", URL, KEY))) as ai:
        recorded = program(ai)
    text = path.read_text("utf-8")
    assert KEY not in text
    assert '"Question",\n' in text
    assert "答" in text
    with ail.Runtime(cassette := Cassette(path)) as ai:
        assert program(ai) == recorded
    cassette.assert_all_played()


@both
async def test_replay_is_strict(tmp_path):
    path = tmp_path / "calls.json"
    ai = ail.AsyncRuntime(Cassette(path, ScriptedAgent(ask=["1", "2"])))
    for _ in range(2):
        await ai.ask("Line one\nLine two")
    ai = ail.AsyncRuntime(cassette := Cassette(path))
    with pytest.raises(AssertionError, match=r'-\s+"Line two"\n\+\s+"Line 2"'):
        await ai.ask("Line one\nLine 2")
    assert await ai.ask("Line one\nLine two") == "1"
    with pytest.raises(AssertionError, match="were not made"):
        cassette.assert_all_played()
    assert await ai.ask("Line one\nLine two") == "2"
    with pytest.raises(AssertionError, match="has been played"):
        await ai.ask("Line one\nLine two")


def test_words_that_only_start_like_a_key_are_replayed_as_they_were(tmp_path):
    reply = "Use sk-learn-compatible-models with Bearer authentication"
    ail.Runtime(Cassette(tmp_path / "c.json", ScriptedAgent(ask=reply))).ask("x")
    assert ail.Runtime(Cassette(tmp_path / "c.json")).ask("x") == reply


def test_format_1_plays_however_it_was_saved_and_other_files_are_refused(tmp_path):
    path, text = (
        tmp_path / "a.json",
        (ROOT / "tests" / "formats" / "cassette-1.json").read_text("utf-8"),
    )
    with pytest.raises(ail.ConfigError, match="Record it"):
        Cassette(path)
    path.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert ail.Runtime(Cassette(path)).ask("你好") == "好"
    path.write_text(text.replace('"format": 1', '"format": 3'), "utf-8")
    with pytest.raises(ail.ConfigError, match="newer"):
        Cassette(path)


def test_the_pytest_fixture(tmp_path):
    def passes(prompts, *options):
        (tmp_path / "test_app.py").write_text(
            "import ail, ail.testing\n"
            "def test_it(cassette):\n"
            "    ai = ail.Runtime(cassette(lambda: ail.testing.ScriptedAgent(ask='hi')))\n"
            f"    assert {{ai.ask(prompt) for prompt in {prompts!r}}} == {{'hi'}}\n"
        )
        command = [sys.executable, "-B", "-m", "pytest", "-p", "no:cacheprovider", *options]
        return subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 0

    assert passes("ab", "--record-cassettes")
    assert (tmp_path / "cassettes" / "test_app" / "test_it.json").exists()
    assert [passes("ab"), passes("a")] == [True, False]
