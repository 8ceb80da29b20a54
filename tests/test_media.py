"""Images and PDFs, against mocks: no model that can see runs in these tests."""

import base64

import pytest
from support import Replies
from test_providers import message
from wire import KEY, URL, bodies, completion

import ail
from ail.agents import AnthropicAgent, OpenAIAgent
from ail.testing import ScriptedAgent

PNG, PDF = b"\x89PNG\r\n\x1a\n...", b"%PDF-1.7 ..."


def test_openai(httpx2_mock, tmp_path):
    route = httpx2_mock.post(f"{URL}/chat/completions")
    route.return_value = completion("0.5")
    (tmp_path / "misnamed.JPG").write_bytes(PNG)
    ai = ail.Runtime(OpenAIAgent("m", URL))
    ai.ask("Compare {a} with {b}", a=ail.Image(tmp_path / "misnamed.JPG"), b=[ail.PDF(PDF)])
    image, file, text = bodies(route)[0]["messages"][1]["content"]
    assert image["image_url"]["url"] == f"data:image/png;base64,{base64.b64encode(PNG).decode()}"
    assert file["file"]["file_data"].startswith("data:application/pdf;base64,")
    assert text["text"] == 'Compare (attachment 1) with ["(attachment 2)"]'


def test_anthropic(httpx2_mock):
    route = httpx2_mock.post("https://api.anthropic.com/v1/messages")
    route.return_value = message("pass")
    ail.Runtime(AnthropicAgent("m", api_key=KEY)).validate(
        ail.PDF(PDF), "Has this logo: {logo}", logo=ail.Image(PNG)
    )
    image, document, text = bodies(route)[0]["messages"][0]["content"]
    assert (image["type"], document["type"], document["source"]["media_type"]) == (
        "image",
        "document",
        "application/pdf",
    )
    assert "[Content]\n(attachment 2)\n[Condition]\nHas this logo: (attachment 1)" in text["text"]


def test_files_stay_in_a_stored_conversation(tmp_path):
    image, agent = ail.Image(PNG), ScriptedAgent(extract=1, eval=0.5, ask="r")
    with ail.Runtime(agent, store=tmp_path / "a.db") as ai, ai.context(id="c"):
        assert (ai.extract(image, int), ai.eval(image)) == (1, 0.5)
    with ail.Runtime(agent, store=tmp_path / "a.db") as ai:
        ai.conversation(id="c").ask("And?")
    assert agent.calls[-1].messages[-1].attachments == (image, image)


@pytest.mark.parametrize(
    ("misuse", "reason"),
    [
        (lambda ai: ai.extract(ail.Image(PNG), str), "cannot see"),
        (lambda ai: ai.ask(f"{ail.Image(PNG)}"), "placeholder"),
        (lambda ai: ai.memory.save(ail.Image(PNG)), "placeholder"),
        (lambda ai: ail.Image(PDF), "none of"),
        (lambda ai: ail.PDF("missing.pdf"), "missing"),
        (lambda ai: ail.PDF(PDF + bytes(32_000_000)), "larger"),
    ],
)
def test_misuse(misuse, reason):
    with pytest.raises(ail.ConfigError, match=reason):
        misuse(ail.Runtime(Replies("ok")))


def test_files_that_meet_in_one_turn_keep_their_own_numbers():
    agent = ScriptedAgent(judge=True)
    chat = ail.Runtime(agent).conversation()
    first, second = ail.Image(PNG), ail.Image(PNG + b"2")
    for photo in (first, second):
        chat.judge("Damaged: {photo}", photo=photo)
    turn = agent.calls[1].messages[-1]
    assert turn.attachments == (first, second)
    assert turn.content.rpartition("Damaged: ")[2].startswith("(attachment 2)")
