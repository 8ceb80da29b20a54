"""What has been learned for one place, as one JSON file. This is lesson format 1."""

import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

from ail._data.codec import fingerprint
from ail._data.errors import ConfigError, StoreError
from ail._learn.place import Example, Place

FORMAT = 1


@dataclass(frozen=True)
class Method:
    """How a place is answered. With no `blend`, just one of the model and the classifier answers.

    With `agree`, the classifier has learned from the model, and answers from `threshold` up.
    """

    model: Literal["plain", "examples"] | None = "plain"
    classifier: bool = False
    blend: list[float] | None = None
    agree: float | None = None
    threshold: float | None = None
    local_share: float | None = None
    guards: dict[str, float] | None = None  # the model is asked if such an answer is this likely

    @property
    def name(self) -> str:
        if self.agree is not None:
            return "model" if self.threshold is None else "classifier, or the model if it is unsure"
        asked = {"plain": "model", "examples": "model with examples", None: ""}[self.model]
        if self.blend is None:
            return asked or "classifier"
        return f"blend of classifier and {asked}" if self.classifier else f"calibrated {asked}"


@dataclass
class Lesson:
    """`examples` come of labels, and `taught` of the model. `method` holds only for `fitted_to`."""

    place: Place
    examples: list[Example] = field(default_factory=list)
    taught: list[Example] = field(default_factory=list)
    method: Method = field(default_factory=Method)
    fitted_to: dict[str, str] = field(default_factory=dict)

    @property
    def training(self) -> list[Example]:
        return self.examples if self.method.agree is None else self.taught

    def circumstances(self, setting: str) -> dict[str, str]:
        return {"setting": setting, "examples": fingerprint(self.training)}

    def save(self, folder: Path) -> None:
        """Replace its file in one step. Each example has a line, so that changes show."""
        head = {"format": FORMAT, **self.place._asdict()}
        head |= {"method": asdict(self.method), "fitted_to": self.fitted_to}
        parts = [f' "{name}": {_text(value)}' for name, value in head.items()]
        for name, examples in ("examples", self.examples), ("taught", self.taught):
            lines = ",".join(f"\n  {_text(example._asdict())}" for example in examples)
            parts.append(f' "{name}": [{lines}\n ]')
        text = "{\n" + ",\n".join(parts) + "\n}\n"
        write_whole(folder / self.place.file_name, text.encode(errors="backslashreplace"))


def _text(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def write_whole(path: Path, content: bytes) -> None:
    partial = path.with_name(f".{os.urandom(6).hex()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise StoreError(f"{path} could not be written: {error}") from error


def load(folder: Path, place: Place) -> Lesson:
    """An empty lesson, if the place has none."""
    path = folder / place.file_name
    try:
        data = json.loads(path.read_bytes())
        if data["format"] > FORMAT:
            raise ConfigError(f"{path} was written by a newer release. Upgrade ail-sdk.")
        examples, taught = ([Example(**e) for e in data[name]] for name in ("examples", "taught"))
        for each in (*examples, *taught):
            if not (isinstance(each.text, str) and _can_answer(place, each.answer)):
                raise ValueError(f"{each.answer!r} is no answer to its question")
        return Lesson(place, examples, taught, Method(**data["method"]), data["fitted_to"])
    except FileNotFoundError:
        return Lesson(place)
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise ConfigError(f"{path} is not a lesson ({error}). Mend it, or delete it.") from error


def _can_answer(place: Place, answer: object) -> bool:
    if place.verb == "pick":
        return answer in place.options
    kinds = (int, float) if place.verb == "eval" else (bool,)
    return type(answer) in kinds or not place.decides
