"""How an API spells the options `temperature`, `max_tokens` and `effort`."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from ail._data.errors import ConfigError
from ail._data.messages import EFFORTS, Generation
from ail.agents._http.endpoint import JSON

_LIMIT_FIELDS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
# What would contradict an effort from inside the same object, as in OpenRouter's `reasoning`.
_EFFORT_RIVALS = ("effort", "max_tokens", "enabled")


class Dialect(NamedTuple):
    """The defaults are those that most servers of Chat Completions take."""

    limit_field: str = "max_tokens"
    effort_object: str = ""  # the object that holds `effort`; without one it is `reasoning_effort`
    efforts: tuple[str, ...] = EFFORTS
    effort_models: str = ""  # the models that take an effort above "none"
    thinking_off: Mapping[str, Any] = {}  # sent in place of the effort "none"
    thinking_on: Mapping[str, Any] = {}  # sent beside any other
    # Set where thinking makes the server ignore a temperature: the models that think unasked.
    thinking_models: str = ""
    # Fields of Chat Completions that have another name here, perhaps inside an object.
    moved: Mapping[str, str] = {}

    def spell(self, payload: JSON, options: Generation) -> JSON:
        """A payload with `options` in place of whatever it said of them.

        Raises ConfigError for one that the API is known to refuse or to ignore.
        """
        payload = dict(payload)
        for old in filter(payload.__contains__, self.moved):
            outer, _, inner = self.moved[old].partition(".")
            value = payload.pop(old)
            payload[outer] = {inner: value} | (payload.get(outer) or {}) if inner else value
        if options.max_tokens is not None:
            payload = _without(payload, _LIMIT_FIELDS) | {self.limit_field: options.max_tokens}
        if options.effort is not None:
            self._set_effort(payload, options.effort)
        if options.temperature is not None:
            payload["temperature"] = options.temperature
            if self._ignores_temperature(payload):
                raise ConfigError(
                    f"{payload['model']} ignores `temperature` while it thinks. "
                    'Leave it out, or set effort="none".'
                )
        return payload

    def _set_effort(self, payload: JSON, effort: str) -> None:
        model, name = payload["model"], self.effort_object
        efforts = self.efforts if re.match(self.effort_models, model) else ("none",)
        if effort not in efforts:
            raise ConfigError(f"{model} takes `effort` {', '.join(efforts)}, not {effort!r}.")
        payload.pop("reasoning_effort", None)
        if name and (others := _without(payload.pop(name, None) or {}, _EFFORT_RIVALS)):
            payload[name] = others
        if effort == "none" and self.thinking_off:
            payload |= self.thinking_off
        elif name:
            payload[name] = payload.get(name, {}) | {"effort": effort}
        else:
            payload |= {"reasoning_effort": effort, **self.thinking_on}

    def _ignores_temperature(self, payload: JSON) -> bool:
        if not self.thinking_models or self.thinking_off.items() <= payload.items():
            return False
        is_asked_to = self.thinking_on.items() <= payload.items()
        return is_asked_to or bool(re.match(self.thinking_models, payload["model"]))


def _without(fields: JSON, names: tuple[str, ...]) -> JSON:
    return {name: value for name, value in fields.items() if name not in names}
