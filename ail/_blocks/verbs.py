"""The eight verbs, as signatures. Each hands `_run` the makings of an operation."""

from collections.abc import Awaitable, Callable, Iterable
from typing import TYPE_CHECKING, Any, TypeVar, TypeVarTuple, overload

from ail._blocks.frames.caller import Caller
from ail._blocks.retry import resume
from ail._data.errors import ValidationError
from ail._data.record import Record
from ail._data.results import ActResult
from ail._data.tracebacks import shorten
from ail._operations.act import Act
from ail._operations.ask import Ask
from ail._operations.base import Operation
from ail._operations.evaluate import Eval
from ail._operations.extract import extraction
from ail._operations.judge import Judge
from ail._operations.pick import Pick
from ail._operations.plan import Plan
from ail._operations.validate import Validate
from ail._text.prompts import OMITTED
from ail._text.schema import Sorted

if TYPE_CHECKING:
    from typing_extensions import TypeForm

T = TypeVar("T")
Args = TypeVarTuple("Args")


class AsyncVerbs:
    """The verbs as coroutines."""

    def _run(self, make: Callable[[*Args], Operation[T]], *args: *Args) -> Awaitable[T]:
        raise NotImplementedError

    async def ask(self, prompt: str = OMITTED, /, **values: object) -> str:
        """The reply to a prompt, in which each `{name}` is replaced by its keyword's value."""
        return await self._run(Ask, prompt, values)

    async def judge(self, condition: str = OMITTED, /, **values: object) -> bool:
        """Whether the condition holds."""
        return await self._run(Judge, condition, values)

    @overload
    async def pick(
        self, instruction: str = ..., /, options: Iterable[T] = ..., **values: object
    ) -> T: ...
    @overload
    async def pick(
        self, instruction: str = ..., /, options: "TypeForm[T]" = ..., **values: object
    ) -> T: ...
    @overload
    async def pick(
        self, instruction: str = ..., /, options: object = ..., **values: object
    ) -> Any: ...
    async def pick(
        self, instruction: str = OMITTED, /, options: Any = OMITTED, **values: object
    ) -> Any:
        """The one of `options` that fits best. It is the caller's own object.

        They may be a collection, a dict of options and descriptions, a `Literal` or an Enum class.
        """
        return await self._run(Pick, instruction, options, values)

    async def plan(self, goal: str = OMITTED, /, **values: object) -> list[str]:
        """The steps that lead to a goal."""
        return await self._run(Plan, goal, values)

    @overload
    async def extract(
        self, /, text: object, type: Sorted[T], hint: str = "", **values: object
    ) -> list[T]: ...
    @overload
    async def extract(
        self, /, text: object, type: dict[str, Any], hint: str = "", **values: object
    ) -> Record: ...
    @overload
    async def extract(
        self, /, text: object, type: "TypeForm[T]", hint: str = "", **values: object
    ) -> T: ...
    @overload
    async def extract(
        self, /, text: object, type: object, hint: str = "", **values: object
    ) -> Any: ...
    async def extract(self, /, text: object, type: Any, hint: str = "", **values: object) -> Any:
        """A value of `type` taken from `text`. With `ail.sorted(T)`, a list in a new order."""
        return await self._run(extraction, text, type, hint, values)

    @overload
    async def eval(
        self, /, content: object, criterion: str = "", type: None = None, **values: object
    ) -> float: ...
    @overload
    async def eval(
        self, /, content: object, criterion: str = "", *, type: type[T], **values: object
    ) -> T: ...
    @overload
    async def eval(
        self, /, content: object, criterion: str = "", type: dict[str, Any] = ..., **values: object
    ) -> Record: ...
    async def eval(
        self, /, content: object, criterion: str = "", type: Any = None, **values: object
    ) -> Any:
        """A score from 0 to 1 for `content`, or one for each field of `type`."""
        return await self._run(Eval, content, criterion, type, values)

    async def validate(self, /, content: object, condition: str, **values: object) -> None:
        """Raise `ValidationError`, with the reason, unless `content` meets the condition."""
        try:
            await self._run(Validate, content, condition, values)
        except ValidationError as error:
            try:
                await resume(error, Caller())
            except Exception as last:
                shorten(last)
                raise

    @overload
    async def act(
        self, instruction: str = ..., /, max_steps: int = 1, *, type: None = None, **values: object
    ) -> ActResult: ...
    @overload
    async def act(
        self,
        instruction: str = ...,
        /,
        max_steps: int = 1,
        *,
        type: dict[str, Any],
        **values: object,
    ) -> Record: ...
    @overload
    async def act(
        self,
        instruction: str = ...,
        /,
        max_steps: int = 1,
        *,
        type: "TypeForm[T]",
        **values: object,
    ) -> T: ...
    @overload
    async def act(
        self, instruction: str = ..., /, max_steps: int = 1, *, type: object, **values: object
    ) -> Any: ...
    async def act(
        self,
        instruction: str = OMITTED,
        /,
        max_steps: int = 1,
        *,
        type: Any = None,
        **values: object,
    ) -> Any:
        """Let the model call tools for up to `max_steps` rounds, and answer as a `type`."""
        return await self._run(Act, instruction, max_steps, type, values)


class Verbs:
    """The verbs as plain calls: those of the sync API, and those of a `parallel` block."""

    def _run(self, make: Callable[[*Args], Operation[T]], *args: *Args) -> T:
        raise NotImplementedError

    def _resume(self, error: ValidationError) -> None:
        raise error

    def ask(self, prompt: str = OMITTED, /, **values: object) -> str:
        """The reply to a prompt, in which each `{name}` is replaced by its keyword's value."""
        return self._run(Ask, prompt, values)

    def judge(self, condition: str = OMITTED, /, **values: object) -> bool:
        """Whether the condition holds."""
        return self._run(Judge, condition, values)

    @overload
    def pick(
        self, instruction: str = ..., /, options: Iterable[T] = ..., **values: object
    ) -> T: ...
    @overload
    def pick(
        self, instruction: str = ..., /, options: "TypeForm[T]" = ..., **values: object
    ) -> T: ...
    @overload
    def pick(self, instruction: str = ..., /, options: object = ..., **values: object) -> Any: ...
    def pick(self, instruction: str = OMITTED, /, options: Any = OMITTED, **values: object) -> Any:
        """The one of `options` that fits best. It is the caller's own object.

        They may be a collection, a dict of options and descriptions, a `Literal` or an Enum class.
        """
        return self._run(Pick, instruction, options, values)

    def plan(self, goal: str = OMITTED, /, **values: object) -> list[str]:
        """The steps that lead to a goal."""
        return self._run(Plan, goal, values)

    @overload
    def extract(
        self, /, text: object, type: Sorted[T], hint: str = "", **values: object
    ) -> list[T]: ...
    @overload
    def extract(
        self, /, text: object, type: dict[str, Any], hint: str = "", **values: object
    ) -> Record: ...
    @overload
    def extract(
        self, /, text: object, type: "TypeForm[T]", hint: str = "", **values: object
    ) -> T: ...
    @overload
    def extract(self, /, text: object, type: object, hint: str = "", **values: object) -> Any: ...
    def extract(self, /, text: object, type: Any, hint: str = "", **values: object) -> Any:
        """A value of `type` taken from `text`. With `ail.sorted(T)`, a list in a new order."""
        return self._run(extraction, text, type, hint, values)

    @overload
    def eval(
        self, /, content: object, criterion: str = "", type: None = None, **values: object
    ) -> float: ...
    @overload
    def eval(
        self, /, content: object, criterion: str = "", *, type: type[T], **values: object
    ) -> T: ...
    @overload
    def eval(
        self, /, content: object, criterion: str = "", type: dict[str, Any] = ..., **values: object
    ) -> Record: ...
    def eval(
        self, /, content: object, criterion: str = "", type: Any = None, **values: object
    ) -> Any:
        """A score from 0 to 1 for `content`, or one for each field of `type`."""
        return self._run(Eval, content, criterion, type, values)

    def validate(self, /, content: object, condition: str, **values: object) -> None:
        """Raise `ValidationError`, with the reason, unless `content` meets the condition."""
        try:
            return self._run(Validate, content, condition, values)
        except ValidationError as error:
            self._resume(error)

    @overload
    def act(
        self, instruction: str = ..., /, max_steps: int = 1, *, type: None = None, **values: object
    ) -> ActResult: ...
    @overload
    def act(
        self,
        instruction: str = ...,
        /,
        max_steps: int = 1,
        *,
        type: dict[str, Any],
        **values: object,
    ) -> Record: ...
    @overload
    def act(
        self,
        instruction: str = ...,
        /,
        max_steps: int = 1,
        *,
        type: "TypeForm[T]",
        **values: object,
    ) -> T: ...
    @overload
    def act(
        self, instruction: str = ..., /, max_steps: int = 1, *, type: object, **values: object
    ) -> Any: ...
    def act(
        self,
        instruction: str = OMITTED,
        /,
        max_steps: int = 1,
        *,
        type: Any = None,
        **values: object,
    ) -> Any:
        """Let the model call tools for up to `max_steps` rounds, and answer as a `type`."""
        return self._run(Act, instruction, max_steps, type, values)
