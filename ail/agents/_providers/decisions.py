"""The wire formats of decision endpoints: OpenAI's `/decisions`, and `/systemone`."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from ail._data.errors import ConfigError, UnsupportedFeatureError
from ail._data.messages import ClosedQuestion, Message, Reply, Request
from ail.agents._base import ChatAgent
from ail.agents._endings import ProviderError
from ail.agents._http.endpoint import JSON, Endpoint
from ail.agents._providers import responses as _responses
from ail.agents._providers.chat_completions import usage_of

# The fields of `extra_body` that OpenAI's endpoint takes. It would refuse those meant for text.
_SHARED_FIELDS = ("safety_identifier", "prompt_cache_key", "prompt_cache_options")
_ABSENT = (403, 404, 405, 501)
_LEAST = 1e-12
# Rounded probabilities may tie, and then the option that the model chose must still come first.
_TIE_BREAK = 1e-9


class Decisions:
    """One exchange with OpenAI's endpoint."""

    def __init__(self, request: Request) -> None:
        self._messages = replace(request, features=frozenset()).messages  # tool turns as text
        self._questions = {
            f"q{number}": _as_sent(question, self._messages[-1].content)
            for number, question in enumerate(request.questions, 1)
        }

    def payload(self, model: str, extra: Mapping[str, Any]) -> JSON:
        questions = []
        for name, (kind, text, _, options, descriptions) in self._questions.items():
            question: JSON = {"type": "predicate", "name": name, "instructions": text}
            if kind != "yes_or_no":
                field, key = ("choices", "value") if kind == "choice" else ("levels", "label")
                pairs = zip(options, descriptions, strict=True)
                listed = [{key: a, "description": b} if b else {key: a} for a, b in pairs]
                question |= {"type": kind, field: listed}
            questions.append(question)
        turns = [{"role": each.role, "content": _content(each)} for each in self._messages]
        shared = {name: extra[name] for name in _SHARED_FIELDS if name in extra}
        return {"model": model, "input": turns, "questions": questions} | shared

    def parse(self, body: JSON) -> Reply:
        """Raises LookupError, TypeError or ValueError unless the body answers every question."""
        usage = usage_of(body.get("usage"), "input", "output")
        reply = Reply(usage=usage, model=body.get("model") or "")
        for question, answer in zip(self._questions.values(), self._answers(body), strict=True):
            if answer["type"] == "refusal":
                return replace(reply, finish="refusal", logprobs=())
            given = self._probabilities(answer)
            keys = question.options if question.kind == "choice" else range(len(question.options))
            chances = [given[key] for key in keys]
            if not (all(0 <= chance <= 1 for chance in chances) and sum(chances) > 0):
                raise ValueError("These are not probabilities.")
            if question.kind == "choice":
                chances[question.options.index(answer["choice"])] += _TIE_BREAK
            reply.logprobs += tuple(math.log(max(chance, _LEAST)) for chance in chances)
        return reply

    def _answers(self, body: JSON) -> Iterable[JSON]:
        answers: list[JSON] = body["answers"]
        return answers

    def _probabilities(self, answer: JSON) -> Mapping[Any, float]:
        """By label for a choice, and otherwise by position."""
        if answer["type"] == "predicate":
            return {0: answer["probability"], 1: 1 - answer["probability"]}
        return {each["value"]: each["probability"] for each in answer["probabilities"]}


class SystemOne(Decisions):
    """One exchange with a server of models that only decide."""

    def payload(self, model: str, extra: Mapping[str, Any]) -> JSON:
        questions = {}
        for name, (kind, text, _, options, descriptions) in self._questions.items():
            question: JSON = {"type": "noul", "instructions": text}
            if kind != "yes_or_no":
                by_label = {a: b or None for a, b in zip(options, descriptions, strict=True)}
                listed = [f"{label}: {meaning}" for label, meaning in by_label.items()]
                question |= {"type": kind, "criteria": by_label if kind == "choice" else listed}
            questions[name] = question
        *earlier, last = self._messages
        state = {"history": [{each.role: each.content} for each in earlier], "text": last.content}
        return {**extra, "model": model, "state": state, "questions": questions}

    def _answers(self, body: JSON) -> Iterable[JSON]:
        return [body["answers"][name] for name in self._questions]

    def _probabilities(self, answer: JSON) -> Mapping[Any, float]:
        if answer["type"] == "noul":
            return {0: answer["noul"], 1: 1 - answer["noul"]}
        key = int if answer["type"] == "score" else str
        return {key(name): chance for name, chance in answer["probabilities"].items()}


async def ask(
    agent: ChatAgent, endpoint: Endpoint, request: Request, extra: Mapping[str, Any]
) -> Reply:
    """Raises UnsupportedFeatureError if the model must be asked in words instead."""
    model = request.model or agent.model
    features = agent._features_for(model)
    if "no_text" in features:
        if not request.questions:
            raise ConfigError(
                f"{model} writes no text, so it cannot serve this `{request.operation}`. It can "
                "judge, validate, pick and eval, with no files, and with only plain numbers as "
                "scores. For the rest, use ai.context(agent=...) with another model."
            )
        exchange: Decisions = SystemOne(request)
        return await endpoint.request("systemone", exchange.payload(model, extra), exchange.parse)
    if "decisions" not in features:  # a hook has changed the model, or another call has found out
        raise UnsupportedFeatureError(f"{model} has no decision endpoint.", 404)
    exchange = Decisions(request)
    try:
        return await endpoint.request("decisions", exchange.payload(model, extra), exchange.parse)
    except ProviderError as error:
        if error.status not in (*_ABSENT, 400, 413, 422):
            raise
        if error.status in _ABSENT or "model" in str(error).lower():
            agent._learn(model, agent._features_for(model) - {"decisions"})
        raise UnsupportedFeatureError(str(error), error.status) from error


def _as_sent(question: ClosedQuestion, turn: str) -> ClosedQuestion:
    """The question with its subject, and with options that are distinct.

    The caller's words go in it only if they are also in the turn. So what a hook takes out of the
    messages is never sent, and an option that it has changed there goes by its number.
    """

    def shown(text: str) -> str:
        return text if text in turn else ""

    question = question._replace(text=f"{question.text}\n{shown(question.subject)}".strip())
    if question.kind != "choice":
        return question
    options = tuple(shown(option).strip() for option in question.options)
    if not all(options) or len(set(options)) < len(options):
        options = tuple(f"{n}. {option}".strip() for n, option in enumerate(options, 1))
    return question._replace(options=options, descriptions=tuple(map(shown, question.descriptions)))


def _content(message: Message) -> str | list[JSON]:
    if not message.attachments:
        return message.content
    images = map(_responses.file_part, message.attachments)
    return [*images, {"type": "input_text", "text": message.content}]
