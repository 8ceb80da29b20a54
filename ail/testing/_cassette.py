"""Records real calls in a file, and plays them back."""

import difflib
import json
import os
from pathlib import Path
from typing import Any

from ail._calls.stored_errors import error_from_data, error_to_data
from ail._concurrency.after_fork import ProcessLock
from ail._concurrency.execution import run_shielded
from ail._data.errors import AgentError, ConfigError, ScriptError
from ail._data.messages import Reply, Request, reply_from_data, reply_to_data, request_to_data
from ail._data.secrets import redact
from ail.agents._base import ChatAgent, Emit, Feature, StreamingAgent, respond
from ail.agents._wrapping import wrap

FORMAT = 2


class Cassette(StreamingAgent):
    """With an `agent`, records its calls at `path`. Without one, replays them and calls nothing.

    A request is matched by its content, so concurrent calls may come in any order, and each
    recording is played once. Any other request fails an assertion that shows the difference.
    """

    _drivable = True

    def __init__(self, path: str | os.PathLike[str], agent: object = None) -> None:
        self._path = Path(path)
        self._agent = None if agent is None else wrap(agent)
        self._lock = ProcessLock()
        self._calls: list[dict[str, Any]] = []
        if self._agent is None:
            self._about, self._calls = self._load()
        else:
            real = self._agent
            self._generation = real._generation
            self._about = {
                "model": real.model,
                "provider": real.provider,
                "features": sorted(real.features),
                "isolates": real._isolates,
            }
        self.model, self.provider = self._about["model"], self._about["provider"]
        self.features, self._isolates = frozenset(self._about["features"]), self._about["isolates"]
        self._unplayed: dict[str, list[dict[str, Any]]] = {}
        for call in self._calls:
            self._unplayed.setdefault(_key(call["request"]), []).append(call)

    def _makeup(self) -> None:
        return None

    def _expected_of(self, model: str) -> frozenset[Feature]:
        with self._lock:
            if self._agent is not None:
                models = self._about.setdefault("models", {})
                models.setdefault(model, sorted(self._agent._features_for(model)))
            recorded = self._about.get("models", {}).get(model)
        return super()._expected_of(model) if recorded is None else frozenset(recorded)

    def _load(self) -> tuple[Any, Any]:
        try:
            stored = json.loads(self._path.read_bytes())
            if stored["format"] > FORMAT:
                raise ConfigError(f"{self._path} was recorded by a newer release. Upgrade ail-sdk.")
            return stored["agent"], stored["calls"]
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise ConfigError(
                f"{self._path} is not a cassette ({error}). Record it with Cassette(path, agent), "
                "or with pytest --record-cassettes."
            ) from error

    def assert_all_played(self) -> None:
        """Fail if the code made fewer calls than were recorded."""
        if left := [call for calls in self._unplayed.values() for call in calls]:
            raise ScriptError(
                f"{len(left)} calls in {self._path} were not made, such as:\n"
                + _text(left[0]["request"])
            )

    async def complete_streaming(self, request: Request, emit: Emit | None) -> Reply:
        asked = request_to_data(request)
        asked["messages"] = [
            [role, text.split("\n"), *rest] for role, text, *rest in asked["messages"]
        ]
        asked = _redacted(asked)
        if self._agent is not None:
            return await self._record(self._agent, request, {"request": asked}, emit)
        with self._lock:
            if not self._unplayed.get(_key(asked)):
                raise self._mismatch(asked)
            call = self._unplayed[_key(asked)].pop(0)
        if "features" in call:  # recorded when one model's refusal counted for all
            self.features = frozenset(call["features"])
        if "learnt" in call:
            self._learn(request.model, frozenset(call["learnt"]))
        for piece in call.get("pieces", ()):
            if emit is not None:
                emit(piece)
        if "error" in call:
            raise error_from_data(call["error"])
        return reply_from_data(call["reply"])

    async def _record(
        self, agent: ChatAgent, request: Request, call: dict[str, Any], emit: Emit | None
    ) -> Reply:
        self._calls.append(call)  # now, so that equal requests replay in the order they were made
        pieces: list[str] = []

        def pass_on(piece: str) -> None:
            pieces.append(piece)
            if emit is not None:
                emit(piece)

        outcome: dict[str, Any] = {}
        try:
            reply = await respond(agent, request, pass_on if emit else None)
            outcome["reply"] = reply_to_data(reply)
            return reply
        except (AgentError, ConfigError) as error:
            outcome["error"] = error_to_data(error)
            raise
        finally:
            if pieces:  # a key may be split between two
                outcome["pieces"] = pieces if redact(whole := "".join(pieces)) == whole else [whole]
            if (learnt := agent._features_for(request.model)) != self._features_for(request.model):
                self._learn(request.model, learnt)
                outcome["learnt"] = sorted(learnt)
            await run_shielded(self._save, call, outcome, owner=self)

    def _save(self, call: dict[str, Any], outcome: dict[str, Any]) -> None:
        with self._lock:
            call.update(_redacted(outcome))
            calls = [each for each in self._calls if "reply" in each or "error" in each]
            text = _text({"format": FORMAT, "agent": self._about, "calls": calls})
            self._path.parent.mkdir(parents=True, exist_ok=True)
            partial = self._path.with_name(f"{self._path.name}.partial")
            partial.write_bytes(f"{text}\n".encode(errors="backslashreplace"))
            partial.replace(self._path)

    def _mismatch(self, asked: dict[str, Any]) -> ScriptError:
        left = [
            _text(calls[0]["request"]).splitlines() for calls in self._unplayed.values() if calls
        ]
        lines = _text(asked).splitlines()
        if not left:
            return ScriptError(
                f"Every call in {self._path} has been played. The extra one is:\n{_text(asked)}"
            )
        nearest = max(left, key=lambda each: difflib.SequenceMatcher(None, each, lines).ratio())
        difference = "\n".join(
            difflib.unified_diff(nearest, lines, "recorded", "requested", lineterm="")
        )
        return ScriptError(
            f"{self._path} has no such call. If the change is meant, record it again.\n{difference}"
        )

    async def aclose(self) -> None:
        if self._agent is not None:
            await self._agent.aclose()


def _text(data: object) -> str:
    return json.dumps(data, ensure_ascii=False, indent=1)


def _key(request: object) -> str:
    return json.dumps(request, sort_keys=True)


def _redacted(data: Any) -> Any:
    if isinstance(data, dict):
        return {name: _redacted(value) for name, value in data.items()}
    if isinstance(data, list | tuple):
        return [_redacted(value) for value in data]
    return redact(data) if isinstance(data, str) else data
