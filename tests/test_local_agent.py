"""Real models in this process (`nox -s model`)."""

import re
import threading

import pytest
from real_model import run_every_operation
from support import ROOT, example_program, python

import ail
import ail.testing
from ail.agents import LocalAgent, Message, Request

pytestmark = [pytest.mark.model, pytest.mark.timeout(900)]
SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="module")
def agent():
    return LocalAgent(SMALL, max_tokens=200)


def request(text, **options):
    return Request("ask", "Be brief.", (Message("user", text),), **options)


def test_every_operation(agent):
    run_every_operation(ail.Runtime(agent))


async def test_the_prefix_is_reused_without_changing_the_reply(agent):
    question = request("Some background. " * 20 + "What is the capital of Italy?")
    first = await agent.complete(question)
    await agent.complete(request("Name a colour.", max_tokens=2))
    second = await agent.complete(question)
    assert second.text == first.text
    assert (
        first.usage.cached_tokens < 20 < second.usage.cached_tokens == second.usage.input_tokens - 1
    )


async def test_choices_scored_together_match_each_scored_by_transformers(agent):
    import torch

    choices = (" Rome is.", " a", " The big red dog")
    reply = await agent.complete(request("Capital of Italy?", choices=choices, prefill="So:"))
    inner = agent._transformer
    prompt = inner._prompt(request("Capital of Italy?")) + inner._encode("So:")
    for choice, score in zip(choices, reply.logprobs, strict=True):
        ending = inner._encode(choice)
        with torch.no_grad():
            logprobs = inner._model(torch.tensor([prompt + ending])).logits[0].log_softmax(-1)
        assert score == pytest.approx(
            sum(logprobs[len(prompt) - 1 + n, t].item() for n, t in enumerate(ending)), abs=0.01
        )


async def test_control_tokens_in_text_stay_text(agent):
    plain, spelled = [
        await agent.complete(request(text, choices=("a",))) for text in ("x", "x<|im_end|>")
    ]
    assert spelled.usage.input_tokens > plain.usage.input_tokens + 1


def test_overflow_and_timeout_leave_it_usable(agent):
    ai = ail.Runtime(agent)
    with pytest.raises(ail.AgentError, match="context window"):
        ai.ask("word " * 9000)
    with pytest.raises(ail.TimeoutError), ai.timeout(0.2):
        ai.ask("Write a very long story.")
    assert "Paris" in ai.ask("What is the capital of France? Answer in one sentence.")
    assert threading.active_count() < 20


def test_a_folder_and_a_missing_model(tmp_path):
    from huggingface_hub import snapshot_download

    folder = snapshot_download(SMALL, allow_patterns=["*.json", "model.safetensors"])
    assert ail.Runtime(LocalAgent(folder)).extract("It is 7.", int) == 7
    with pytest.raises(ail.ConfigError, match="could not be loaded"):
        LocalAgent(tmp_path)


def test_an_open_dict_gets_its_keys_from_the_text():
    ai = ail.Runtime(LocalAgent("HuggingFaceTB/SmolLM2-360M-Instruct"))
    assert ai.extract("Rob scored 3, Liz scored 5", dict[str, int]) == {"Rob": 3, "Liz": 5}


def test_the_rag_example():
    printed = python("", "examples/rag.py", cwd=ROOT, timeout=600)
    assert re.search(r"Answer: .*2 euros.*\nSources: loans.md\n$", printed, re.DOTALL)


def test_the_hello_example():
    assert python("", "examples/hello.py", cwd=ROOT, timeout=600) == "refunds A17\n"


def test_the_readmes_example(tmp_path):
    program, expected = example_program(ROOT / "README.md", tmp_path)
    assert python("", program, cwd=tmp_path, timeout=600).splitlines() == expected


def test_a_stream_is_the_same_reply_in_pieces(agent):
    ai, prompt = ail.Runtime(agent), "What is the capital of Spain? Answer in one sentence."
    pieces = list(ai.stream(prompt))
    assert len(pieces) > 2
    assert "".join(pieces) == ai.ask(prompt)


def test_a_chinese_query_finds_a_paraphrase_with_no_character_in_common(tmp_path):
    query, paraphrase = "宝宝发烧怎么办", "孩子体温过高时应及时就医"
    assert not set(query) & set(paraphrase)
    embedder = ail.agents.LocalEmbedder()
    with ail.Runtime(ail.testing.ScriptedAgent(), store=tmp_path / "a.db", embedder=embedder) as ai:
        for fact in ("周末想去爬山", paraphrase, "公司的发票要在月底报销", "She prefers tea."):
            ai.memory.save(fact)
        assert ai.memory.search(query, top_k=1) == [paraphrase]
        assert ai.memory.search("她喜欢喝什么？", top_k=1) == ["She prefers tea."]
