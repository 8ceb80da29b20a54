"""`ai.learn`, with a simulated model and an embedder of words."""

import enum
import json
import random
import re
import shutil
import zlib
from dataclasses import dataclass

import pytest
from support import ROOT, both

import ail
from ail.testing import ScriptedAgent

WORDS = {
    "billing": "invoice charged card refund".split(),
    "delivery": "parcel courier late tracking".split(),
    "technical": "crash login error screen".split(),
}
TEAMS = list(WORDS)


def tickets(count, seed=0):
    rng = random.Random(seed)
    labels = sorted(rng.choice(TEAMS) for _ in range(count))
    filler = "please hello my the today again help thanks".split()
    return [" ".join([*rng.sample(WORDS[t], 2), *rng.sample(filler, 3)]) for t in labels], labels


class Words:
    def __init__(self, name="words"):
        self.name, self.embedded = name, 0

    def embed(self, texts):
        self.embedded += len(texts)
        places = [{zlib.crc32(word.encode()) % 256 for word in text.split()} for text in texts]
        return [[float(at in held) for at in range(256)] for held in places]


def truth(call):
    ticket = re.findall(r"Which team\? (.*)", call.prompt)[-1]
    return next((team for team in TEAMS if set(ticket.split()) & set(WORDS[team])), "technical")


def desk(folder, pick="billing", embedder=None, **script):
    agent = ScriptedAgent(pick=pick, **script)
    ai = ail.Runtime(agent, embedder=embedder or Words(), learned=folder)
    return ai, agent, lambda ticket: ai.pick("Which team? {ticket}", TEAMS, ticket=ticket)


def sources(ai, function, inputs):
    with ai.decisions() as made:
        results = list(ai.map(function, inputs))
    return results, [each.source for each in made]


@both
async def test_labels_make_an_unchanged_function_right_here_and_in_a_later_process(tmp_path):
    async def team_for(ticket):
        return await ai.pick("Which team? {ticket}", TEAMS, ticket=ticket)

    ai = ail.AsyncRuntime(
        agent := ScriptedAgent(pick="billing"), embedder=Words(), learned=tmp_path
    )
    inputs, labels = tickets(60)
    report = await ai.learn(team_for, inputs, [f" {each.upper()}" for each in labels], calls=40)
    assert (report.method, report.accuracy, report.tested) == ("classifier", 1, 20)
    assert report.before < 0.6
    assert report.calls == len(agent.calls) == 40
    assert "accuracy: 100% (84% to 100%) on 20 held out" in str(report)
    ai = ail.AsyncRuntime(agent, embedder=(embedder := Words()), learned=tmp_path)
    with ai.decisions() as made, ai.trace() as trace:
        assert await team_for("the parcel courier hello today") == "delivery"
    assert (made[0].source, len(agent.calls), embedder.embedded) == ("classifier", 40, 1)
    assert sum(made[0].probabilities.values()) == pytest.approx(1)
    assert "classifier pick" in str(trace)
    assert await team_for("zebra quartz") == "billing"
    assert len(agent.calls) == 41


def test_a_model_that_is_better_than_the_classifier_is_kept(tmp_path):
    rng = random.Random(0)
    numbers = [str(number) for number in rng.sample(range(10**6), 60)]
    is_even = lambda call: int(re.findall(r"Even: (\d+)", call.prompt)[-1]) % 2 == 0  # noqa: E731
    ai, _, _ = desk(tmp_path, judge=is_even)
    report = ai.learn(
        lambda n: ai.judge("Even: {n}", n=n), numbers, [int(n) % 2 == 0 for n in numbers]
    )
    assert (report.accuracy, report.before) == (1, 1)
    assert all(ai.judge("Even: {n}", n=n) == (n % 2 == 0) for n in range(30))


class Team(enum.Enum):
    BILLING, DELIVERY, TECHNICAL = TEAMS


def test_a_label_reaches_the_decision_however_the_function_returns_it(tmp_path):
    ai, agent, _ = desk(tmp_path, judge=True, validate=True, eval=0.5)
    inputs, labels = tickets(45)
    numbers = {team: n for n, team in enumerate(TEAMS)}
    is_billing = [label == "billing" for label in labels]
    cases = [
        (lambda t: ai.pick("A {t}", Team, t=t), labels),
        (lambda t: numbers[ai.pick("B {t}", TEAMS, t=t)], [numbers[each] for each in labels]),
        (lambda t: not ai.judge("C {t}", t=t), is_billing),
        (
            lambda t: "money" if ai.judge("D {t}", t=t) else "no",
            ["money" if b else "no" for b in is_billing],
        ),
        (lambda t: ai.eval(t, "E") > 0.5, is_billing),
    ]
    for function, wanted in cases:
        assert ai.learn(function, inputs, wanted, calls=0).examples == len(set(inputs))
        assert ai.measure(function, inputs, wanted).accuracy == 1
    ai.learn(
        lambda t: ai.validate(t, "F"), inputs, ["yes" if b else "no" for b in is_billing], calls=0
    )
    ai.validate(inputs[0], "F")
    with pytest.raises(ail.ValidationError, match="F"):
        ai.validate(inputs[-1], "F")
    assert agent.calls == []


def test_scores_are_learned(tmp_path):
    ai, _, _ = desk(tmp_path, eval=0.5)
    inputs, labels = tickets(60)
    scores = [{"billing": 0.9, "delivery": 0.5, "technical": 0.1}[each] for each in labels]
    report = ai.learn(lambda t: ai.eval(t, "urgency"), inputs, scores)
    assert report.accuracy > 0.95 > 0.8 > report.before
    assert ai.eval("invoice card help my today", "urgency") == pytest.approx(0.9, abs=0.1)


def test_a_function_of_several_calls_learns_from_the_runs_that_ended_right(tmp_path):
    ai, _, team_for = desk(tmp_path, judge=lambda call: "crash" in call.prompt.split("Spam")[-1])
    inputs, labels = tickets(60)

    def route(ticket):
        return "spam" if ai.judge("Spam: {t}", t=ticket) else team_for(ticket)

    report = ai.learn(route, inputs, labels, calls=0)
    examples = {each.verb: each.examples for each in (report, *report.others)}
    assert examples == {
        "judge": len({t for t, team in zip(inputs, labels, strict=True) if team == "billing"}),
        "pick": len({t for t in inputs if "crash" not in t}),
    }


@dataclass
class Order:
    id: str


def test_extract_and_ask_get_their_nearest_examples(tmp_path):
    ai, agent, _ = desk(tmp_path, ask="ok", extract=Order("B2"))
    inputs = [f"{word} order X{n}" for n, word in enumerate("a b c d e f g h".split())]
    ai.learn(lambda t: ai.extract(t, Order), inputs, [{"id": t[-2:]} for t in inputs])
    ai.learn(lambda t: ai.ask("Reply to {t}", t=t), inputs, [f"said {t[0]}" for t in inputs])
    assert agent.calls == []
    assert (ai.extract("g order B2", Order), ai.ask("Reply to {t}", t="h thing")) == (
        Order("B2"),
        "ok",
    )
    first, second = (str(call.messages) for call in agent.calls)
    assert ("X6" in first, "said h" in second, second.count("said ")) == (True, True, 4)


def test_a_label_of_the_wrong_shape_is_named(tmp_path):
    ai, _, _ = desk(tmp_path, extract=Order("B2"))
    with pytest.raises(ail.ConfigError, match=r"label \{'number': 1\} does not fit.*id"):
        ai.learn(lambda t: ai.extract(t, Order), ["a 1", "b 2"], [{"number": 1}, {"number": 2}])
    report = ai.learn(lambda t: ai.extract(t, ail.quoted(str)), ["a x", "b y"], ["x", "y"])
    assert (report.examples, report.calls) == (2, 0)


def test_what_cannot_be_learned_is_refused_before_much_is_paid(tmp_path):
    ai, agent, team_for = desk(tmp_path)
    inputs, labels = tickets(200)
    for function in (
        lambda t: ai.pick(f"Which team? {t}", TEAMS),
        lambda t: ai.pick(f"Which team? {t} {{x}}", TEAMS, x=1),
        lambda t: "billing",
    ):
        for options in {"labels": labels[::7]}, {"agree": 0.5}:
            with pytest.raises(ail.ConfigError, match=r"\{ticket\}"):
                ai.learn(function, inputs[::7], **options)
    assert len(agent.calls) <= 24
    with pytest.raises(ail.ConfigError, match="label 'sales'"):
        ai.learn(team_for, inputs, ["sales", *labels[1:]])
    with pytest.raises(ail.ConfigError, match=r"at least \d+ items .* there are 10"):
        ai.learn(team_for, inputs[:10], agree=0.95)
    with pytest.raises(ail.ConfigError, match="either labels or agree"):
        ai.learn(team_for, inputs)
    with pytest.raises(ail.ConfigError, match="learned="):
        ail.Runtime(agent).learn(team_for, inputs, labels)
    with pytest.raises(ail.BudgetError), ai.budget(calls=5):
        ai.learn(team_for, inputs, labels)
    assert list(tmp_path.glob("*.json")) == []


def test_nothing_of_a_user_is_learned(tmp_path):
    ai, agent, team_for = desk(tmp_path)
    with ai.context(user="ada"), pytest.raises(ail.ConfigError, match="user's context"):
        ai.learn(team_for, *tickets(20))
    with pytest.raises(ail.ConfigError, match="user's context"):
        ai.learn(lambda t: ai.conversation(user="ada").judge("{t}", t=t), ["a", "b"], [True, False])
    ai.learn(team_for, *tickets(4))
    before = {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}
    for user in "ada", "bob":
        with ai.context(user=user):
            team_for(f"parcel MARK-{user}")
    assert "MARK-ada" not in str(agent.calls[-1].messages)
    assert before == {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}


def test_a_redaction_inside_the_function_holds_while_methods_are_tested(tmp_path):
    ai, agent, team_for = desk(tmp_path)

    def redacted(ticket):
        with ai.around(lambda call, go: go(call.map_text(lambda t: t.replace("card", "****")))):
            return team_for(ticket)

    ai.learn(redacted, *tickets(30))
    assert agent.calls
    assert not any("card" in str(call.messages) for call in agent.calls)


def test_the_model_teaches_and_is_then_asked_only_the_unfamiliar(tmp_path):
    ai, agent, team_for = desk(tmp_path, truth)
    report = ai.learn(team_for, tickets(2_000)[0], agree=0.95, calls=400)
    assert (report.calls, report.local_share > 0.8) == (400, True)
    assert "agreement with the model, not accuracy" in str(report)
    inputs, labels = tickets(500, seed=1)
    results, who = sources(ai, team_for, [*inputs, "zebra quartz"])
    assert (results[:-1], who[-1]) == (labels, "model")
    assert 0 < who.count("model") == len(agent.calls) - 400 < 100


def test_the_audit_notices_drift(tmp_path, caplog):
    ai, _, team_for = desk(tmp_path, truth)
    ai.learn(team_for, tickets(400)[0], agree=0.95)
    ai, _, team_for = desk(tmp_path, "technical")
    inputs = tickets(3_000, seed=2)[0][:1_500]
    _, who = sources(ai, team_for, inputs)
    assert (who[:50].count("classifier") > 30, set(who[-300:])) == (True, {"model"})
    assert "no longer agrees" in caplog.text


@pytest.mark.parametrize("options", [{"labels": tickets(300)[1]}, {"agree": 0.9}])
@pytest.mark.parametrize("change", ["embedder", "model", "system", "history", "edit", "prompt"])
def test_a_change_keeps_the_examples_and_never_uses_the_fit(tmp_path, options, change):
    ai, _, team_for = desk(tmp_path, truth)
    ai.learn(team_for, inputs := tickets(300)[0], **options)
    (file,) = tmp_path.glob("*.json")
    assert "classifier" in sources(ai, team_for, inputs[:9])[1]
    if change == "edit":
        file.write_text(file.read_text().replace('"answer": "billing"', '"answer": "delivery"', 1))
    kept = file.read_bytes()
    if change == "embedder":
        ai, _, _ = desk(tmp_path, truth, Words("other"))
    context = {
        "model": {"model": "other"},
        "system": {"system": "Parcels go to billing."},
        "history": {
            "history": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hi"}]
        },
    }
    template = "Now: " * (change == "prompt") + "Which team? {ticket}"

    def changed(ticket):
        return ai.conversation(**context.get(change, {})).pick(template, TEAMS, ticket=ticket)

    assert set(sources(ai, changed, inputs[:9])[1]) == {"model"}
    assert file.read_bytes() == kept


def test_a_job_and_a_cache_notice_a_new_lesson(tmp_path):
    agent, (inputs, labels) = ScriptedAgent(pick="billing"), tickets(30)
    paths = {name: tmp_path / name for name in ("learned", "cache", "store")}
    with ail.Runtime(agent, embedder=Words(), **paths) as ai:

        def team_for(ticket):
            return ai.pick("Which team? {ticket}", TEAMS[::-1], ticket=ticket)

        assert set(ai.map(team_for, inputs, job="j")) == {"billing"}
        for taught in labels, [TEAMS[TEAMS.index(each) - 1] for each in labels]:
            ai.learn(team_for, inputs, taught, calls=0)
            assert list(ai.map(team_for, inputs, job="j")) == taught


def test_it_learns_chinese_with_no_embedder(tmp_path):
    ai = ail.Runtime(ScriptedAgent(pick="退款"), learned=tmp_path)
    inputs = [f"{a}{b}" for b in ("想要退钱", "快递没到") for a in "我他她你您咱"]
    ai.learn(
        lambda t: ai.pick("哪个组？{t}", ["退款", "物流"], t=t), inputs, ["退款"] * 6 + ["物流"] * 6
    )
    assert ai.pick("哪个组？{t}", ["退款", "物流"], t="我快递没到啊") == "物流"
    assert "快递没到" in next(tmp_path.glob("*.json")).read_text("utf-8")


def test_format_1_opens_and_a_damaged_lesson_is_named(tmp_path):
    shutil.copytree(ROOT / "tests/formats/learned-1", tmp_path, dirs_exist_ok=True)
    ai, _, team_for = desk(tmp_path)
    assert sources(ai, team_for, tickets(30)[0][-1:]) == (["technical"], ["classifier"])
    (file,) = tmp_path.glob("*.json")
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert team_for(tickets(30)[0][-1]) == "technical"
    for text, message in (json.dumps({"format": 2}), "newer release"), ("{", file.name):
        file.write_text(text)
        with pytest.raises(ail.ConfigError, match=message):
            team_for("x")


def test_a_new_value_of_a_fixed_placeholder_goes_to_the_model(tmp_path):
    ai, _, _ = desk(tmp_path, judge=False)
    inputs, labels = tickets(45)
    labels = [each == "billing" for each in labels]
    about = lambda t, topic="billing": ai.judge("Is {t} about {k}?", t=t, k=topic)  # noqa: E731
    ai.learn(about, inputs, labels, calls=0)
    assert (about(inputs[0]), about(inputs[0], "delivery")) == (True, False)
    turned = lambda t: ai.judge("Is {t} about {k}?", k="billing", t=t)  # noqa: E731
    assert ai.learn(turned, inputs, labels, calls=0).examples == 45


def test_an_option_with_no_example_is_not_given_up(tmp_path):
    ai, _, team_for = desk(tmp_path, truth)
    inputs, labels = tickets(45)
    taught = labels.index("technical")
    assert ai.learn(team_for, inputs[:taught], labels[:taught]).too_rare == ["technical"]
    assert list(map(team_for, inputs)) == labels


@pytest.mark.parametrize("count", [1, 8])
def test_a_few_corrections_keep_the_classifier(tmp_path, count):
    ai, _, team_for = desk(tmp_path)
    ai.learn(team_for, *tickets(45), calls=20)
    report = ai.learn(team_for, [f"odd{n}" for n in range(count)], ["technical"] * count)
    assert (report.method, report.examples, report.calls) == ("classifier", 45 + count, 0)
    assert (team_for("parcel courier hello my today"), team_for("odd0")) == tuple(TEAMS[1:])


def test_a_fit_holds_for_one_history_and_none_is_promised_where_it_varies(tmp_path, caplog):
    ai, agent, _ = desk(tmp_path)
    inputs, labels = tickets(90)

    def after(ticket, rule="Be fair."):
        history = [{"role": "user", "content": rule}, {"role": "assistant", "content": "OK"}]
        return ai.conversation(history=history).pick("Which team? {ticket}", TEAMS, ticket=ticket)

    with pytest.raises(ail.ConfigError, match="from input to input"):
        ai.learn(lambda t: after(t, t), inputs, agree=0.9)
    assert len(agent.calls) == 8
    assert ai.learn(lambda t: after(t, t), inputs, labels).method == "model with examples"
    assert (after(inputs[-1]), caplog.text) == ("billing", "")
    ai.learn(after, inputs, labels, calls=0)
    assert (after(inputs[-1]), after(inputs[-1], "All go to billing.")) == ("technical", "billing")


def test_a_folder_that_cannot_be_written_costs_no_call(tmp_path):
    (tmp_path / "file").touch()
    ai, agent, team_for = desk(tmp_path / "file" / "learned")
    with pytest.raises(ail.StoreError, match="could not be written"):
        ai.learn(team_for, tickets(90)[0], agree=0.9)
    assert not agent.calls
