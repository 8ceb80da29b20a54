"""The promises of `ai.learn` that are statistical, on simulated data whose truth is known."""

import random
import re

import numpy as np
import pytest
from scipy.special import expit

import ail
from ail._learn import classifier, guarantee
from ail._learn.blend import blended, fit_blend
from ail._learn.classifier import Classifier
from ail._learn.run import _sample
from ail.testing import ScriptedAgent


class Cloud:
    """An embedder of the texts "0", "1", ..., which are True by chance, in about `share` of cases.

    The embedding shows that chance with a strength of `signal`.
    """

    name = "cloud"

    def __init__(self, count, share=0.5, signal=3.0, seed=0):
        rng = np.random.default_rng(seed)
        self.labels = rng.random(count) < share
        self.vectors = rng.normal(size=(count, 8))
        self.vectors[:, 0] += signal * self.labels
        self.texts = [str(at) for at in range(count)]

    def embed(self, texts):
        return self.vectors[[int(text) for text in texts]].tolist()

    def teach(self, folder, inputs, **options):
        def answer(call):
            return bool(self.labels[int(re.findall(r"Item (\d+)", call.prompt)[-1])])

        self.ai = ail.Runtime(ScriptedAgent(judge=answer), embedder=self, learned=folder)
        return self.ai.learn(self.judge, inputs, **options)

    def judge(self, text):
        return self.ai.judge("Item {n}", n=text)

    def fit(self, count):
        labels = self.labels[:count].astype(int).tolist()
        return Classifier(self.texts[:count], self.vectors[:count], labels, 2, None)


@pytest.mark.parametrize("order", ["random", "sorted", "repeated", "shuffled by seed 0"])
def test_the_guarantee_fails_at_most_one_time_in_twenty(order):
    """Each population is known whole, so the true share of changed answers is exact."""
    rng, count, failures, shares = np.random.default_rng(0), 4_000, 0, []
    positions = list(range(count))
    if order == "shuffled by seed 0":
        random.Random(0).shuffle(positions)
    certifying = _sample(positions, 0.95, 1_000)[guarantee.split(1_000, 0.95) :]
    for _ in range(1_000):
        sure = rng.random(count)
        differs = rng.random(count) < (1 - sure) * rng.uniform(0.15, 0.6)
        at = np.arange(count) if order == "random" else np.lexsort([sure, differs])
        if order == "repeated":
            at = np.sort(rng.choice(at[::20], count))
        sure, differs = sure[at], differs[at]
        local = sure >= (guarantee.certify(sure[certifying], differs[certifying], 0.95) or 2)
        failures += (local & differs).mean() > 0.05
        shares.append(local.mean())
    assert failures <= 50
    assert np.mean(shares) > 0.35


def test_the_smallest_sample_certifies_only_a_flawless_classifier():
    needed = guarantee.items_needed(0.95)
    count = needed - guarantee.split(needed, 0.95)
    sure, differs = np.ones(count), np.zeros(count, bool)
    assert guarantee.certify(sure, differs, 0.95) is not None
    assert guarantee.certify(sure[1:], differs[1:], 0.95) is None
    assert guarantee.certify(sure, np.arange(count) == 0, 0.95) is None


def test_the_promise_holds_for_inputs_that_are_sorted_and_repeated(tmp_path):
    cloud = Cloud(1_500, signal=1.5)
    inputs = sorted(cloud.texts[:500] * 2 + cloud.texts[500:], key=lambda t: cloud.labels[int(t)])
    report = cloud.teach(tmp_path, inputs, agree=0.9, calls=400)
    later = random.Random(5).sample(inputs, 500)
    changed = [cloud.judge(text) != cloud.labels[int(text)] for text in later]
    assert report.local_share > 0.3
    assert 0 < np.mean(changed) < 0.1


def test_the_questions_of_one_input_count_as_one_piece_of_evidence(tmp_path):
    ai = ail.Runtime(ScriptedAgent(judge=True), learned=tmp_path)

    def ask_thrice(count):
        return lambda n: [ai.judge("Item {n}", n=f"part {i}") for i in range(3 * (n < count))]

    report = ai.learn(ask_thrice(40), range(40), agree=0.8)
    assert report.examples + report.tested == 40
    with pytest.raises(ail.ConfigError, match="20 were answered"):
        ai.learn(ask_thrice(20), range(40), agree=0.8)


def test_a_rare_answer_that_the_classifier_cannot_see_is_left_to_the_model(tmp_path):
    cloud = Cloud(6_000, share=0.03, signal=0)
    report = cloud.teach(tmp_path, cloud.texts[:1_000], agree=0.9)
    rare = [text for text in cloud.texts[1_000:] if cloud.labels[int(text)]]
    assert np.mean([cloud.judge(text) for text in rare]) > 0.5
    assert (report.guarded, report.too_rare) == ([True], [])
    assert "wherever they may apply: True" in str(report)


def test_a_rare_answer_that_the_classifier_sees_costs_nothing(tmp_path):
    cloud = Cloud(600, share=0.03, signal=8)
    report = cloud.teach(tmp_path, cloud.texts, agree=0.95)
    assert (report.guarded, report.too_rare, report.local_share > 0.9) == ([], [], True)


def test_an_answer_too_rare_to_check_is_named(tmp_path):
    cloud = Cloud(100, share=0)
    report = cloud.teach(tmp_path, cloud.texts, agree=0.9)
    assert report.too_rare == [True]
    assert "may be missed: True" in str(report)


@pytest.mark.parametrize("count", [5, 12, 30])
@pytest.mark.parametrize(("unguarded", "most"), [(1, 0.35), (0.7, 0.5), (0.5, 0.5)])
def test_on_average_under_half_of_a_class_is_lost(count, unguarded, most):
    rng, lost = np.random.default_rng(0), []
    for chances in rng.random((1_000, count)):
        lost.append(guarantee.guard(chances, chances < unguarded) or unguarded)
    assert np.mean(lost) < most


@pytest.mark.parametrize(("share", "signal"), [(0.5, 1.5), (0.5, 0), (0.05, 2), (0.05, 0)])
def test_probabilities_are_calibrated(share, signal):
    said, truth = [], []
    for seed in range(8):
        cloud = Cloud(700, share, signal, seed)
        fitted = cloud.fit(300)
        said += [fitted.predict(vector)[0][1] for vector in cloud.vectors[300:]]
        truth += cloud.labels[300:].tolist()
    for part in np.array_split(np.argsort(said), 4):
        assert np.mean(np.take(said, part)) == pytest.approx(
            np.mean(np.take(truth, part)), abs=0.03 if share < 0.5 else 0.08
        )


def test_a_blend_mends_a_biased_and_overconfident_model():
    rng = np.random.default_rng(0)
    odds = rng.normal(size=500) * 1.5
    labels = (rng.random(500) < expit(odds)).astype(int).tolist()
    model = np.stack([expit(-2 * odds - 2), expit(2 * odds + 2)], axis=1)
    parameters, held_out = fit_blend([model], labels)
    assert np.abs(held_out[:, 1] - expit(odds)).mean() < 0.04
    assert blended(parameters, [expit(np.array([-2.0, 2]))])[1] == pytest.approx(0.5, abs=0.06)


def test_a_method_that_only_ties_with_the_model_does_not_replace_it(tmp_path):
    cloud = Cloud(20, signal=30)
    cloud.vectors[:, 0] -= 15
    labels = [not cloud.labels[0], *cloud.labels[1:].tolist()]
    report = cloud.teach(tmp_path, cloud.texts, labels=labels)
    assert (report.method, report.accuracy, report.before) == ("model", 0.95, 0.95)


def test_an_embedder_that_puts_all_texts_close_together_does_as_well():
    cloud = Cloud(200)
    spread = cloud.fit(200).held_out
    units = cloud.vectors / np.linalg.norm(cloud.vectors, axis=1, keepdims=True)
    cloud.vectors = np.hstack([units, np.full((200, 1), 3)])
    assert cloud.fit(200).held_out == pytest.approx(spread, abs=1e-3)


def test_a_cut_in_the_examples_spares_a_rare_class(monkeypatch):
    monkeypatch.setattr(classifier, "_MOST_FITTED", 60)
    cloud = Cloud(600, share=0.02, signal=8)
    said = cloud.fit(600).held_out.argmax(axis=1)
    assert said[cloud.labels].mean() > 0.7 > 0.02 > said[~cloud.labels].mean()


@pytest.mark.parametrize(("rate", "least", "most"), [(0.1, 0, 4), (0.4, 195, 200)])
def test_the_audit_sounds_for_drift_and_seldom_otherwise(rate, least, most):
    """With half of the items local, a tenth of those may differ."""
    counts = (np.random.default_rng(0).random((200, 100)) < rate).cumsum(axis=1)
    alarms = sum(
        any(guarantee.has_drifted(at, count, 0.5, 0.95) for at, count in enumerate(run, 1))
        for run in counts
    )
    assert least <= alarms <= most
    assert not guarantee.has_drifted(100, 100, 0.05, 0.9)


@pytest.mark.parametrize(
    ("inputs", "labels", "expected"),
    [
        (["a b", "c d", "e f"], [True] * 3, True),
        (["same"] * 8, [False] * 8, False),
        (["", " ", "words", "more words"], [True, True, False, False], True),
    ],
    ids=["one class", "equal texts", "empty text"],
)
def test_degenerate_labels(tmp_path, inputs, labels, expected):
    ai = ail.Runtime(ScriptedAgent(judge=not expected), learned=tmp_path)
    ai.learn(lambda text: ai.judge("Is it? {text}", text=text), inputs, labels, calls=0)
    with ai.decisions() as made:
        assert ai.judge("Is it? {text}", text=inputs[0]) is expected
    assert 0.5 < made[0].probability < 1


def test_one_text_teaches_nothing_about_another(tmp_path):
    cloud = Cloud(2, share=1)
    assert cloud.teach(tmp_path, ["0"] * 100, agree=0.9).local_share == 1
    with cloud.ai.decisions() as made:
        cloud.judge("1")
    assert made[0].source == "model"


def test_vectors_that_say_nothing_give_the_base_rate():
    fitted = Classifier(list("abcdefgh"), np.zeros((8, 4)), [0, 1] * 4, 2, None)
    assert fitted.predict(np.zeros(4))[0] == pytest.approx([0.5, 0.5])
