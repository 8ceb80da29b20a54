"""`learn`: finds a function's questions and their examples, and stores a lesson for each."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from ail._blocks.progress import Tally
from ail._concurrency.execution import blocking
from ail._conversation.conversation import Conversation
from ail._data.errors import ConfigError, UnreadableError
from ail._learn import guarantee
from ail._learn.fitting import Each, from_labels, from_the_model
from ail._learn.lesson import load, write_whole
from ail._learn.place import VARIES, Place, answer_of, setting_of
from ail._learn.report import Learned
from ail._learn.trials import FOR_NO_USER, UNKNOWN, Asked, Supplier, Trial, each_of, meant_by
from ail._learn.tutor import Tutor
from ail._measure.labels import labelled, listed, plain
from ail._scope import ScopeChange, scope

CALLS_TO_TEST = 200
CALLS_TO_TEACH = 1_000
MOST_EXAMPLES = 10_000
PILOT = 8  # inputs that are run first, so that a function that cannot learn costs little

_NO_PLACE = (
    "This function asks no question twice in the same words, with text as its data, so there is "
    "nothing to learn for. An f-string makes a new question of each input. Give the data by "
    'placeholder, and keep the options the same: ai.pick("Which team? {ticket}", TEAMS, '
    "ticket=ticket)."
)


async def learn(
    conversation: Conversation,
    tutor: Tutor,
    function: Callable[[Any], Any],
    inputs: Iterable[Any],
    labels: Iterable[Any] | None,
    agree: float | None,
    calls: int | None,
    limit: int,
    progress: bool | None,
) -> Learned:
    if conversation.settings.user is not None or conversation.settings.is_visitor:
        raise ConfigError(FOR_NO_USER)
    if not callable(function) or (labels is None) == (agree is None):
        raise ConfigError("learn takes a function, its inputs, and either labels or agree=0.95.")
    if agree is not None and not (isinstance(agree, float) and 0.5 <= agree < 1):
        raise ConfigError(f"`agree` is a share from 0.5 up to but not 1, not {agree!r}.")
    if calls is not None and not (type(calls) is int and 0 <= calls <= MOST_EXAMPLES):
        raise ConfigError(f"`calls` is a whole number up to {MOST_EXAMPLES:,}, not {calls!r}.")
    await blocking(_require_writable, tutor)
    each: Each = partial(each_of, conversation, limit=limit, progress=progress)
    with ScopeChange(budgets=(*scope().budgets, tally := Tally(conversation.settings))):
        if labels is not None:
            found = await _examples(tutor, function, *labelled(inputs, labels), each)
        else:
            assert agree is not None
            sample = _sample(
                listed("inputs", inputs), agree, CALLS_TO_TEACH if calls is None else calls
            )
            trials = await _natural(tutor, function, sample, each, teaches=True)
            found = _one_at_each_place(trials)
        places = _by_place(found, tutor)
        if agree is not None:
            needed, most = guarantee.items_needed(agree), max(map(len, places.values()))
            places = {place: asked for place, asked in places.items() if len(asked) >= needed}
            if not places:
                raise _too_few(agree, f"{most:,} were answered")
            places = _steady(places, tutor)
        lessons, reports = [], []
        for place, asked in places.items():
            lessons.append(lesson := await blocking(load, tutor.folder, place))
            setting = _setting(asked, tutor)
            if agree is None:
                most = (CALLS_TO_TEST if calls is None else calls) // len(places)
                reports.append(await from_labels(lesson, asked, tutor.vectors, most, each, setting))
            else:
                reports.append(await from_the_model(lesson, asked, tutor.vectors, agree))
            lesson.fitted_to = lesson.circumstances(setting)
    for lesson in lessons:  # only now, so that a failure changes nothing
        await blocking(lesson.save, tutor.folder)
    unused = sum(all(one.answer is UNKNOWN for one in asked) for asked in found)
    return replace(reports[-1], calls=tally.calls, unused=unused, others=reports[:-1])


def _setting(asked: list[Asked], tutor: Tutor) -> str:
    settings = {setting_of(one.context, one.query, tutor.vectors.name) for one in asked}
    return settings.pop() if len(settings) == 1 else VARIES


def _steady(places: dict[Place, list[Asked]], tutor: Tutor) -> dict[Place, list[Asked]]:
    if steady := {p: asked for p, asked in places.items() if _setting(asked, tutor) != VARIES}:
        return steady
    raise ConfigError(
        "`agree` holds for one model, system text, history and set of descriptions, and this "
        "function changes them from input to input. Give what varies by placeholder."
    )


def _require_writable(tutor: Tutor) -> None:
    """Before any call is paid for."""
    write_whole(probe := tutor.folder / ".writable", b"")
    probe.unlink(missing_ok=True)


def _too_few(agree: float, fact: str) -> ConfigError:
    needed = guarantee.items_needed(agree)
    return ConfigError(
        f"agree={agree} needs at least {needed:,} items of one judge, pick or validate, and {fact}."
    )


def _sample(inputs: list[Any], agree: float, calls: int) -> list[Any]:
    """In random order, since inputs are often sorted."""
    if (count := min(len(inputs), calls)) < guarantee.items_needed(agree):
        raise _too_few(agree, f"there are {count:,}" if count == len(inputs) else f"calls={calls}")
    return random.Random(0).sample(inputs, count)


def _one_at_each_place(trials: list[Trial]) -> list[list[Asked]]:
    """The questions of one input are alike, so the guarantee may count only one, at random."""
    rng, verbs = random.Random(1), ("judge", "validate", "pick")
    mixed = [rng.sample(trial.asked, len(trial.asked)) for trial in trials]
    return [list({a.place: a for a in asked if a.place.verb in verbs}.values()) for asked in mixed]


def _by_place(found: list[list[Asked]], tutor: Tutor) -> dict[Place, list[Asked]]:
    places = defaultdict(list)
    for asked in found:
        for one in asked:
            if one.answer is not UNKNOWN:
                places[one.place].append(one)
    if not (repeated := {p: a for p, a in places.items() if len(a) > 1 or tutor.knows(p)}):
        raise ConfigError("Too few runs ended right to learn from." if places else _NO_PLACE)
    return repeated


def _require_place(trials: list[Trial]) -> None:
    places = [one.place for trial in trials for one in trial.asked]
    if len(set(places)) == len(places) and not any(map(trials[0].tutor.knows, places)):
        errors = [trial.error for trial in trials if trial.error and not trial.has_several]
        raise errors[0] if errors and not places else ConfigError(_NO_PLACE)


async def _natural(
    tutor: Tutor,
    function: Callable[[Any], Any],
    inputs: list[Any],
    each: Each,
    teaches: bool = False,
) -> list[Trial]:
    """Runs in which the model answers."""

    async def run(given: object) -> Trial:
        return await Trial(tutor).run(function, given)

    trials = await each("trying", run, inputs[:PILOT])
    if any(trial.asked or trial.has_no_data for trial in trials) or len(inputs) <= PILOT:
        _require_place(trials)
    if teaches and (asked := [one for trial in trials for one in trial.asked]):
        _steady({p: [a for a in asked if a.place == p] for p in {a.place for a in asked}}, tutor)
    return trials + await each("asking", run, inputs[PILOT:])


async def _examples(
    tutor: Tutor, function: Callable[[Any], Any], inputs: list[Any], labels: list[Any], each: Each
) -> list[list[Asked]]:
    """For each input, its questions with the answers that lead to its label."""
    if len(inputs) > MOST_EXAMPLES:
        raise ConfigError(f"learn takes up to {MOST_EXAMPLES:,} labels. Give it a sample.")
    supplier = Supplier(tutor, function)
    pairs = list(zip(inputs, labels, strict=True))
    trials: list[Trial] = await each("reading", lambda pair: supplier.trial_for(*pair), pairs)
    if not supplier.has_several:
        _require_place(trials)
        asking = [
            (trial, repr(plain(label)))
            for trial, label in zip(trials, labels, strict=True)
            if trial.asked
        ]
        reached = {label for trial, label in asking if trial.is_right}
        for trial, label in asking:
            if label not in reached and trial.asked[0].place.decides:
                raise ConfigError(
                    f"No answer of the model makes this function return the label {label}. "
                    "Mend or leave out such labels."
                ) from trial.error
        if 2 * sum(trial.asked[0].answer is UNKNOWN for trial, _ in asking) < len(asking):
            return [trial.asked for trial in trials]
    found = []
    for trial, label in zip(await _natural(tutor, function, inputs, each), labels, strict=True):
        if trial.ended_in(label):
            found.append(trial.asked)
        elif (last := trial.returned()) and (meant := meant_by(last, label)):
            found.append([replace(last, answer=_fitting(last, meant[0]))])
        else:
            found.append([])
    return found


def _fitting(asked: Asked, answer: Any) -> Any:
    try:
        answer_of(asked.query, answer)
    except UnreadableError as error:
        raise ConfigError(f"The label {answer!r} does not fit what is asked: {error}") from None
    return answer
