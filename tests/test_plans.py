"""`plan` returns the steps, and nothing that stands around or in place of them."""

import pytest
from support import replying
from wire import KEY, URL, bodies, completion

import ail
from ail.agents import OpenAIAgent


@pytest.mark.parametrize(
    "reply",
    [
        "**Before**\n1. Wash\n\n**After**\n2. Dry",
        "**Before**\n1. Wash\n**After:**\n1. Dry",
        "Before:\n- Wash\n\nAfter:\n- Dry",
        "## One\n1. Wash\n\n---\n\n## Two\n### Later\nOnce that is done, go on.\n2. Dry",
        "【准备阶段】\n1. Wash\n【收尾阶段】\n2. Dry",
        "第一阶段：清洗\n1. Wash\n\n第二阶段：晾干\n2. Dry",
        "1. Wash\n\n**After** (10 minutes)\n2. Dry",
        "1. Wash\n2. Dry\nLet me know if you need more!",
        "1. Wash\n2. Dry\nBy following these steps you will have clean dishes.",
        "1. Wash\n2. Dry\n希望对你有帮助！",
        "1. Wash\n2. Dry\nYour dishes are now clean!",
        "1. Wash\n\n**Cleanup**\nThen finish up.\n2. Dry",
        "1. Wash\n*After*\n2. Dry",
        "1. Wash\n\nAfter\n2. Dry",
        "1. Wash\n2. Dry\n按照以上步骤即可。",
        "1. Wash\n2. Dry\n\nThe dishes will shine.\n\nWould you like a checklist?",
        "1. Wash\n2. Dry\n\n**Tips:**\n- Use gloves\n- Hurry",
        "1. Wash\n2. Dry\n\n### Notes\n1. Use gloves",
        "1. Wash\n2. Dry\n\n**Things to keep in mind:**\n- Soap stings",
        "- Wash\n- Dry\n\n注意事项：\n- 戴手套",
        "I can't do the dishes for you, but here is a simple plan:\n1. Wash\n2. Dry",
        "Sorry for the confusion.\n1. Wash\n2. Dry",
        "I need more details to tailor it. Here are the general steps:\n1. Wash\n2. Dry",
    ],
)
def test_only_the_steps_are_kept(reply):
    assert replying(reply).plan("Dishes") == ["Wash", "Dry"]


def test_a_remark_is_dropped_though_other_steps_have_paragraphs():
    reply = "1. Wash\n\nUse soap.\n\n2. Dry\n\nLet me know if you need more!"
    assert replying(reply).plan("Dishes") == ["Wash\n\nUse soap.", "Dry"]
    assert replying("1. Wash.\n2. Dry. Good luck!").plan("Dishes") == ["Wash.", "Dry."]


@pytest.mark.parametrize(
    "steps",
    [
        ["Wash\n**Do not skip this.**", "Dry\nUse a towel."],
        ["Install\n\n**Command:**\n```\npip install x\n```", "Run it"],
        ["Ask yourself: what matters most?", "Decide: rent or buy?"],
        ["Is it plugged in? If not, plug it in.", "Is it on? If not, press the button."],
        ['Call and say "can I book?"', "Open https://example.org/?q=1"],
        ["问自己：目标是什么？", "确认预算是否足够？"],
        ["Tell the customer that we cannot help", "Close the ticket"],
    ],
)
def test_what_belongs_to_a_step_stays(steps):
    assert replying("\n".join(f"{n}. {s}" for n, s in enumerate(steps, 1))).plan("?") == steps


@pytest.mark.parametrize(
    "reply",
    [
        "1. What is your budget?\n2. When do you leave?",
        "Happy to!\n- **Budget**: how much? (roughly)\n- **Dates**: when?",
        "Before I plan this, please tell me:\n1. Your budget\n2. Your dates",
        "为了制定计划，我需要了解：\n1. 预算\n2. 日期",
        "1. 你的预算是多少？\n2. 什么时候出发？",
        '["Where to?", "When?"]',
        "Thanks.\nI won't provide a plan for that, because:\n1. It is illegal\n2. It hurts",
        "That is not something I can help with. Instead you could:\n- Call a locksmith\n- Wait",
        "很抱歉，我不能提供这方面的计划。原因：\n1. 违法\n2. 危险",
        "I don't have enough information. I need:\n1. Budget\n2. Dates",
        "1. Your budget\n2. Your dates\n\nOnce you tell me these, I can make a plan.",
        "这个请求涉及违法行为，无法提供。\n1. 违法\n2. 危险",
        "To tailor this, it'd help to know:\n1. Your budget\n2. The date",
        "- Where are you moving\n- How much stuff do you have",
        "That's not something I'm able to help with. You could:\n1. Call a lawyer\n2. Wait",
        "抱歉，这个请求涉及违法行为。建议您：\n1. 咨询律师\n2. 通过合法途径解决",
        "1. Sorry, I cannot help with that.",
        "Option A:\n1. Wash\n\nOption B:\n1. Throw away",
        "1. Wash\n\n## After\n- Dry\n- Stack",
    ],
)
def test_other_lists_are_not_plans(reply):
    with pytest.raises(ail.ParseError):
        replying(reply).plan("?")


def test_an_agent_that_takes_a_schema_is_held_to_one_when_asked_again(httpx2_mock):
    route = httpx2_mock.post(f"{URL}/chat/completions")
    route.side_effect = map(completion, ["1. Where?\n2. When?", '{"steps": ["Pack", "Go"]}'])
    with ail.Runtime(OpenAIAgent("m", URL, KEY)) as ai:
        assert ai.plan("A trip") == ["Pack", "Go"]
    assert ["response_format" in body for body in bodies(route)] == [False, True]
