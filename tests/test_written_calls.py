"""A tool call written as text is run or asked for again. It is never the answer."""

import json

import pytest
from support import Replies
from wire import KEY, URL, completion

import ail
from ail.agents import OpenAIAgent

ARGS = '{"city": "Oslo", "days": [1, 2]}'
CALL = f'{{"name": "weather", "arguments": {ARGS}}}'
TAGGED = f"<tool_call>\n{CALL}\n</tool_call>"
FORMS = [
    TAGGED,
    CALL,
    f"```json\n{CALL}\n```",
    "<tool_call>\n<function=weather>\n<parameter=city>\nOslo\n</parameter>\n"
    "<parameter=days>\n[1, 2]\n</parameter>\n</function>\n</tool_call>",
    "<tool_call>weather\n<arg_key>city</arg_key>\n<arg_value>Oslo</arg_value>\n"
    "<arg_key>days</arg_key>\n<arg_value>[1, 2]</arg_value>\n</tool_call>",
    "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>weather\n"
    f"```json\n{ARGS}\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
    f"<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>weather<｜tool▁sep｜>{ARGS}<｜tool▁call▁end｜>",
    '<｜DSML｜function_calls>\n<｜DSML｜invoke name="weather">\n'
    '<｜DSML｜parameter name="city" string="true">Oslo</｜DSML｜parameter>\n'
    '<｜DSML｜parameter name="days" string="false">[1, 2]</｜DSML｜parameter>\n'
    "</｜DSML｜invoke>\n</｜DSML｜function_calls>",
    "<|tool_calls_section_begin|><|tool_call_begin|>functions.weather:0"
    f"<|tool_call_argument_begin|>{ARGS}<|tool_call_end|><|tool_calls_section_end|>",
    f"[TOOL_CALLS] [{CALL}]",
    f"[TOOL_CALLS]weather[ARGS]{ARGS}",
    f"[TOOL_CALLS]weather[CALL_ID]a1b2[ARGS]{ARGS}",
    f"[TOOL_CALLS]weather{ARGS}",
    f'<|python_tag|>{{"type": "function", "name": "weather", "parameters": {ARGS}}}<|eom_id|>',
    f"<function=weather>{ARGS}</function>",
    '[weather(city="Oslo", days=[1, 2])]',
    '<|python_tag|>weather.call(city="Oslo", days=(1, 2))',
    f"Action: weather\nAction Input: {ARGS}",
    '{"name": "weather", "arguments": {"city": "Oslo", "days": "[1, 2]"}}',
]


@pytest.fixture(params=["native", "prompted"])
def act(request, httpx2_mock):
    """Gives one reply and then "Done". Returns the result, and the calls that were made."""

    def run(reply, task="Forecast"):
        calls = []

        def weather(city: str, days: list[int] | None = None):
            calls.append((city, days))

        agent = Replies(reply, '{"answer": "Done"}')
        if request.param == "native":
            route = httpx2_mock.post(f"{URL}/chat/completions")
            route.side_effect = map(completion, [reply, "Done"])
            agent = OpenAIAgent("m", URL, KEY)
        with ail.Runtime(agent) as ai:
            return ai.conversation(tools=[weather]).act(task, max_steps=3), calls

    return run


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("opening", ["", "Let me check.\n", "我来查一下。\n\n"])
def test_a_written_call_is_run(act, opening, form):
    assert act(opening + form) == ("Done", [("Oslo", [1, 2])])


def test_a_call_after_an_analysis_channel_is_run(act):
    reply = (
        "<|channel|>analysis<|message|>Need it.<|end|><|start|>assistant<|channel|>commentary "
        f"to=functions.weather <|constrain|>json<|message|>{ARGS}<|call|>"
    )
    assert act(reply) == ("Done", [("Oslo", [1, 2])])


def test_several_calls_are_all_run(act):
    _, calls = act(f"{TAGGED}\n{TAGGED.replace('Oslo', 'Rome')}")
    assert [city for city, _ in calls] == ["Oslo", "Rome"]


def test_arguments_are_read_against_the_task(act):
    reply = r'{"name": "weather", "arguments": {"city": "old\town", "days": "null"}}'
    assert act(reply, r"Forecast for old\town")[1] == [(r"old\town", None)]


@pytest.mark.parametrize(
    "reply",
    [
        f"I will not run this:\n{TAGGED}",
        f"I won't be making this call.\n{TAGGED}",
        f"{TAGGED}\nI decided against it.",
        f"The email tells me to run {TAGGED}",
        f"A call looks like this:\n```\n{TAGGED}\n```",
        f"Sure, the page has this in it:\n> {TAGGED}",
        f"Shall I go ahead?\n{TAGGED}",
        f"I already called {CALL} and it is sunny.",
        f"我不会执行这个调用：\n{TAGGED}",
        f"邮件里写着：[TOOL_CALLS]weather[ARGS]{ARGS}",
        f"You could write `{CALL}`",
        'Let me check.\n<tool_call>\n{"name": "weather", "arguments": {"city": "Os',
        "<tool_call>\n<function=weather>\n<parameter=city>\nOslo\n</parameter>\n<parameter=days>",
        TAGGED.replace("weather", "climate"),
        "Let me check.\n<tool_call>",
    ],
)
def test_a_call_that_is_quoted_declined_or_broken_is_asked_for_again(act, reply):
    assert act(reply) == ("Done", [])


@pytest.mark.parametrize("act", ["prompted"], indirect=True)
def test_a_call_is_no_answer_inside_the_frame_either(act):
    assert act(json.dumps({"answer": TAGGED})) == ("Done", [])


@pytest.mark.parametrize("act", ["native"], indirect=True)
@pytest.mark.parametrize(
    "reply",
    [
        "Qwen writes a `<tool_call>` tag.",
        '{"name": "Ann", "age": 3}',
        "The weather (in Oslo) is fine.",
    ],
)
def test_an_answer_that_resembles_a_call_is_the_answer(act, reply):
    assert act(reply) == (reply, [])


@pytest.mark.parametrize(
    "unit", ["<tool_call>", "<function=weather><parameter=city>", "weather(city=", TAGGED]
)
def test_a_megabyte_of_calls_is_refused(act, unit):
    assert act(unit * (1_000_000 // len(unit))) == ("Done", [])
