"""The strategy of `Runtime(learned=...)`: answers a query as its place's lesson says."""

import logging
import os
import zlib
from pathlib import Path
from typing import Any, cast

import numpy as np

from ail._calls.call import Call
from ail._calls.chain import make
from ail._concurrency.execution import blocking
from ail._data.errors import ConfigError
from ail._learn.guarantee import has_drifted
from ail._learn.lesson import load
from ail._learn.place import VARIES, Place, place_of, setting_of, text_of
from ail._learn.student import ASKS_THE_MODEL, Student
from ail._learn.vectors import Array, Vectors
from ail._memory.search import Embedder
from ail._operations.base import OperationContext
from ail._operations.decision import ClosedQuery
from ail._operations.queries import Answer, Query
from ail._scope import scope
from ail._strategies.small_model.measured import once_in

AUDITED_ONE_IN = 50


class _Loaded:
    """A lesson, and what this process has seen of it."""

    def __init__(self, student: Student) -> None:
        self.student = student
        self.examples = student.lesson.circumstances("")["examples"]
        self.audits: dict[int, bool] = {}  # whether the model disagreed, by the text's hash
        self.has_drifted = self.has_warned = False


class Tutor:
    def __init__(self, folder: str | os.PathLike[str], embedder: Embedder | None) -> None:
        if (
            not (isinstance(folder, str | os.PathLike) and os.fspath(folder))
            or Path(folder).is_file()
        ):
            raise ConfigError('`learned` is the path of a folder, as in learned="learned/".')
        self.folder = Path(folder).expanduser().absolute()
        self.vectors = Vectors(embedder, self.folder)
        self._loaded: dict[Any, Any] = {}

    async def answer(self, context: OperationContext, query: Query[Any]) -> Answer[Any] | None:
        if ASKS_THE_MODEL in context.notes:
            return None
        context.notes[ASKS_THE_MODEL] = True  # an operation may offer its query twice
        found = place_of(context, query)
        if (trial := scope().trial) is not None and trial.tutor is self:
            return cast("Answer[Any] | None", await trial.answer(context, query, found))
        if found is None or (loaded := await self._lesson_for(found[0])) is None:
            return None
        student, text = loaded.student, text_of(found[1])
        lesson, method = student.lesson, student.lesson.method
        setting = setting_of(context, query, self.vectors.name)
        is_fresh = lesson.fitted_to == {"setting": setting, "examples": loaded.examples}
        has_fit = lesson.place.decides and lesson.fitted_to.get("setting") != VARIES
        if has_fit and not is_fresh and not loaded.has_warned:
            loaded.has_warned = True
            _warn(lesson.place, "its model, embedder, context or examples have changed")
        is_fresh = is_fresh and student.covers(found[1])
        if method.agree is not None and (not is_fresh or method.threshold is None):
            return None
        if is_fresh and lesson.place.decides:
            return await self._decide(context, cast(ClosedQuery[Any], query), loaded, text)
        (vector,) = await self.vectors.of([text])
        context.examples = [*context.examples, *student.nearest(vector)]
        return None

    def knows(self, place: Place) -> bool:
        return (self.folder / place.file_name).exists()

    async def _lesson_for(self, place: Place) -> _Loaded | None:
        """It is read again whenever its file has changed."""
        try:
            status = os.stat(f"{self.folder}/{place.file_name}")
        except (FileNotFoundError, NotADirectoryError):
            return None

        async def read() -> _Loaded:
            for old in [key for key in self._loaded if key[0][0] == place and key[0] != version]:
                self._loaded.pop(old, None)
            student = Student(await blocking(load, self.folder, place))
            return _Loaded(await student.fitted(self.vectors) if student.labels else student)

        version = place, status.st_mtime_ns, status.st_size, status.st_ino
        loaded = await once_in(self._loaded, version, read)
        return loaded if loaded.student.labels else None

    async def _decide(
        self, context: OperationContext, query: ClosedQuery[Any], loaded: _Loaded, text: str
    ) -> Answer[Any] | None:
        student, method = loaded.student, loaded.student.lesson.method
        if method.model is not None:
            if method.model == "plain" and method.blend is None:
                return None
            (vector,) = await self.vectors.of([text])
            prior, _ = student.classifier.predict(vector)
            return await student.with_the_model(context, query, vector, prior)

        async def classify(_: Call) -> list[float] | None:
            (vector,) = await self.vectors.of([text])
            chances, is_familiar = student.classifier.predict(vector)
            if method.threshold is not None:
                is_familiar = student.is_sure(chances, is_familiar) and not loaded.has_drifted
            return list(chances.tolist()) if is_familiar else None

        # As a call, so that it is traced, and a durable run meets the same answer again.
        settings = context.conversation.settings
        chances = await make(Call("classifier", context.operation.name, text, settings, classify))
        if chances is None:
            return None
        # By the text's hash, so that a job or a cache meets the same calls again.
        drawn = zlib.crc32(f"{text}{loaded.examples}".encode(errors="replace"))
        if method.agree is None or drawn % AUDITED_ONE_IN:
            return student.answer(query, np.array(chances), "classifier")
        return await _audit(context, query, loaded, drawn, np.array(chances))


async def _audit(
    context: OperationContext, query: ClosedQuery[Any], loaded: _Loaded, drawn: int, chances: Array
) -> Answer[Any]:
    student, method = loaded.student, loaded.student.lesson.method
    answer, said = await student.ask(context, query)
    loaded.audits[drawn] = bool(said.argmax() != chances.argmax())
    counts = len(loaded.audits), sum(loaded.audits.values())
    if not loaded.has_drifted and has_drifted(*counts, method.local_share or 1, method.agree or 1):
        loaded.has_drifted = True
        _warn(student.lesson.place, "the model no longer agrees with it often enough")
    return answer


def _warn(place: Place, reason: str) -> None:
    message = "What was fitted in %s is not used, since %s. Run ai.learn again."
    logging.getLogger("ail").warning(message, place.file_name, reason)
