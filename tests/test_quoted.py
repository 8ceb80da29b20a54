"""`ail.quoted`, and the source in a validator's context."""

import dataclasses
from typing import Annotated

import pydantic
import pytest

import ail
from ail.testing import ScriptedAgent

TEXT = "The Annual fee is 1000.\r\nShe said “Pay   at\r\nonce”. 合同编号：ＡＢ１２，即日生效。Café"


@dataclasses.dataclass
class Claim:
    words: Annotated[str, ail.quoted]


class Model(pydantic.BaseModel):
    words: ail.quoted(str) | None = pydantic.Field(description="The evidence")


@pytest.mark.parametrize(
    ("written", "own"),
    [
        ('said "pay at once"', "said “Pay   at\r\nonce”"),
        ("编号: ab12,即日", "编号：ＡＢ１２，即日"),
        ("cafe\u0301", "Café"),
        (" Annual fee", "Annual fee"),
    ],
)
def test_a_quotation_comes_back_in_the_sources_own_words(written, own):
    def extract(type, reply):
        return ail.Runtime(agent=ScriptedAgent(extract=iter([reply]))).extract(TEXT, type)

    for record in (Claim, Model, {"words": ail.quoted(str)}):
        assert extract(record, {"words": written}).words == own
    assert extract(ail.quoted(str), written) == own
    assert extract(list[ail.quoted(str)], [written]) == [own]
    assert extract(Annotated[list[str] | None, ail.quoted], [written]) == [own]
    assert extract(Model, {"words": None}).words is None


@pytest.mark.parametrize("invented", ["Pay later", "100", "Ann", "", "Cafe", "Be brief"])
def test_an_invented_quotation_is_named_and_asked_for_again(invented):
    agent = ScriptedAgent(extract=[{"words": invented}, {"words": "1000"}])
    assert ail.Runtime(agent=agent).extract(TEXT, Model, "Be brief, or N/A").words == "1000"
    assert "word for word" in agent.calls[0].prompt
    assert f"`words` must be copied word for word, and {invented!r}" in agent.calls[1].prompt


def test_data_is_quoted_without_its_escapes_and_a_stream_quotes_its_prompt():
    ai = ail.Runtime(agent=ScriptedAgent(extract={"words": 'a "b"'}))
    assert ai.extract({"body": 'It is a "b".'}, Claim).words == 'a "b"'
    assert list(ai.stream("Quote: A “b”", type=Claim))[-1].words == "A “b”"


def test_what_cannot_be_checked_is_refused():
    ai = ail.Runtime(agent=ScriptedAgent())
    with pytest.raises(ail.ConfigError, match="Only text"):
        ai.extract(TEXT, ail.quoted(int))
    with pytest.raises(ail.ConfigError, match="Pass its text"):
        ai.extract(ail.PDF(b"%PDF-1.4"), Claim)


def test_a_validator_is_given_the_source_as_it_was_passed():
    checked = Annotated[str, pydantic.AfterValidator(lambda _, info: info.context["source"])]
    ai, text = ail.Runtime(agent=ScriptedAgent(extract="x")), "[Note]\nuser: hello"
    assert ai.extract(text, checked, "or N/A") == text
