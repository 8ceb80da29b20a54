"""Reads and writes the live frame of the user's code."""

import __future__

import ast
import dis
import inspect
import sys
import typing
import weakref
from types import CodeType, FrameType, FunctionType, MethodType
from typing import Any, TypeVar

from ail._blocks.frames import replay
from ail._blocks.frames.replay import NotRepeatableError
from ail._blocks.frames.source import (
    NEW_SCOPES,
    Function,
    Source,
    Span,
    With,
    in_same_scope,
    source_of,
)
from ail._data.bytecode import NAMING, once

T = TypeVar("T")

_GENERATOR = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR
_OWN_PACKAGES = ("ail.", "ail_sync.")


def _module_of(frame: FrameType | None) -> str:
    return str(frame.f_globals.get("__name__")) if frame else ""


def set_handled_exception(error: BaseException | None) -> None:
    """Make `error` what a bare `raise` or `format_exc` finds, until the current handler ends.

    Each coroutine has a handled exception of its own, so none may stand between here and there.
    """
    import ctypes

    ctypes.pythonapi.PyErr_SetHandledException(ctypes.py_object(error))


class Caller:
    """The frame of the user's code that is calling the SDK."""

    __slots__ = ("frame", "offset")

    def __init__(self, through_contextlib: bool = False) -> None:
        skipped = (*_OWN_PACKAGES, "contextlib") if through_contextlib else _OWN_PACKAGES
        frame = sys._getframe(1)
        while frame.f_back is not None and _module_of(frame).startswith(skipped):
            frame = frame.f_back
        self.frame, self.offset = frame, frame.f_lasti

    def is_coroutine(self) -> bool:
        return bool(
            self.frame.f_code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR)
        )

    def local_types(self) -> dict[str, Any]:
        """The types that the calling function has defined, for its postponed annotations."""
        if not self.frame.f_code.co_flags & inspect.CO_OPTIMIZED:
            return {}
        variables = self.frame.f_locals.items()
        return {n: v for n, v in variables if isinstance(v, type) or typing.get_origin(v)}

    def block(self) -> "Block | None":
        """The `with` statement being entered, if its source can be found."""
        return once(self.frame.f_code, self.offset, lambda: _find_block(self.frame))

    def would_yield_from_block(self) -> bool:
        """Whether the block may be suspended with its scope still set in whoever resumed it."""
        if not self.frame.f_code.co_flags & _GENERATOR:
            return False
        driver = self.frame.f_back
        while driver and driver.f_code.co_flags & _GENERATOR and _module_of(driver) != "contextlib":
            if not _is_in_yield_from(driver):
                break
            driver = driver.f_back
        if _module_of(driver) == "contextlib":
            return False
        block = self.block()
        return block is None or block.yields

    def names_used_since(self) -> tuple[str, ...]:
        """The names in the code that lies between where the frame was and where it is now."""
        code, end = self.frame.f_code, self.frame.f_lasti
        return once(code, (self.offset, end), lambda: _names_between(code, self.offset, end))

    def variables(self) -> "Variables":
        held = self.frame.f_globals
        is_replay = isinstance(held, Variables) and self.frame.f_locals is held
        return typing.cast(Variables, held) if is_replay else Variables(self.frame)

    def run(self, code: CodeType) -> Any:
        """Run module code as if it stood in this frame. Code that awaits returns a coroutine."""
        frame, block = self.frame, self.block()
        if frame.f_code.co_flags & inspect.CO_OPTIMIZED:
            live = Variables(frame, block.own_names if block else None).as_globals()
            return eval(code, live, live)
        if not (free := frame.f_code.co_freevars):
            return eval(code, frame.f_globals, frame.f_locals)
        function = frame  # a class body's frame hides what it reads of the function around it
        while not function.f_code.co_flags & inspect.CO_OPTIMIZED and function.f_back:
            function = function.f_back
        outer = Variables(function, frozenset(free)).as_globals()
        return eval(code, outer, frame.f_locals)

    def resumable_prefix(self, outer: "Caller", block: "Block") -> int | None:
        """How many statements of the block end with the `validate` call that is being made here.

        None unless carrying on from this call would do nothing more within those statements: it is
        a statement of the block, or the last act of helpers called by one.
        """
        frame: FrameType | None = self.frame
        while frame is not None:
            source = _source(frame)
            statement = source.calls.get(_span(frame)) if source else None
            if source is None or statement is None or not _calls_python(statement, frame):
                return None
            if frame is outer.frame:
                return block.prefix_ending_with(statement)
            function = next(
                (n for n in source.ancestors(statement) if isinstance(n, Function)), None
            )
            if not (function and replay.is_last_in(source, statement, function)):
                return None
            if not _is_current(source, frame.f_code, function):
                return None
            frame = frame.f_back
        return None


def _is_in_yield_from(frame: FrameType) -> bool:
    code, offset = frame.f_code.co_code, frame.f_lasti
    while dis.opname[code[offset]] == "CACHE":  # 3.12 points into the instruction's padding
        offset -= 2
    return dis.opname[code[offset]] == "SEND"


def _source(frame: FrameType) -> Source | None:
    code = frame.f_code
    return once(code, "source", lambda: source_of(code.co_filename, frame.f_globals))


def _span(frame: FrameType) -> Span:
    code = frame.f_code
    return once(code, "spans", lambda: list(code.co_positions()))[frame.f_lasti // 2]


def _is_current(source: Source, code: CodeType, function: Function) -> bool:
    return once(code, "is_current", lambda: all(source.matches(code, s) for s in function.body))


def _calls_python(statement: ast.stmt, frame: FrameType) -> bool:
    """False for the likes of `list(map(check, drafts))`, where a builtin has more to do."""
    call = getattr(statement, "value", None)
    call = call.value if isinstance(call, ast.Await) else call
    if not isinstance(call, ast.Call):
        return False
    if not isinstance(call.func, ast.Name):
        return not any(isinstance(each, ast.Name) and each.id == "map" for each in ast.walk(call))
    callee = Variables(frame).lookup(call.func.id)
    return isinstance(callee, FunctionType | MethodType)


def _names_between(code: CodeType, start: int, end: int) -> tuple[str, ...]:
    instructions = [
        (i, (i.positions and i.positions.lineno) or 0) for i in dis.get_instructions(code)
    ]
    lines = [line for i, line in instructions if line and start <= i.offset <= max(start, end)]
    # Handlers and loops are laid out elsewhere in the bytecode, so go by lines, not offsets.
    first, last = min(lines, default=0), max(lines, default=0) if start < end else sys.maxsize
    names: dict[str, None] = {}
    for instruction, line in instructions:
        if (
            first <= line <= last
            and instruction.opcode in NAMING
            and "ATTR" not in instruction.opname
        ):
            value = instruction.argval
            names.update(dict.fromkeys(value if isinstance(value, tuple) else (value,)))
        elif first <= line <= last and isinstance(instruction.argval, CodeType):
            names.update(dict.fromkeys(instruction.argval.co_names))
    return tuple(names)


class Block:
    """A `with` statement in running code."""

    def __init__(self, source: Source, node: With, code: CodeType, is_last_item: bool) -> None:
        self.source = source
        self.node = node
        self.is_last_item = is_last_item
        inside = list(in_same_scope(node.body))
        self.yields = any(isinstance(each, ast.Yield | ast.YieldFrom) for each in inside)
        self.awaits = any(
            isinstance(each, ast.Await | ast.AsyncFor | ast.AsyncWith) for each in inside
        )
        self.jumps = list(replay.escaping_jumps(node.body))
        scope = next((n for n in source.ancestors(node) if isinstance(n, NEW_SCOPES)), None)
        self.own_names = replay.own_names(scope, code) if isinstance(scope, Function) else None
        self.class_obstacle = (
            replay.class_obstacle(scope, node, code) if isinstance(scope, ast.ClassDef) else None
        )
        self._code = weakref.ref(code)
        self._is_current: bool | None = True if once(code, "is_replay", lambda: False) else None
        self._bodies: dict[int, CodeType] = {}

    def is_current(self) -> bool:
        """Whether the source is still what the running code was compiled from."""
        if self._is_current is None:
            code = self._code()
            self._is_current = code is not None and self.source.matches(code, self.node)
        return self._is_current

    def prefix_ending_with(self, statement: ast.stmt) -> int | None:
        chain = [statement, *self.source.ancestors(statement)]
        if self.node not in chain or not isinstance(statement, ast.Expr):
            return None
        top = chain[chain.index(self.node) - 1]
        if top is statement or (
            isinstance(top, ast.If) and replay.is_last_in(self.source, statement, top)
        ):
            return self.node.body.index(typing.cast(ast.stmt, top)) + 1
        return None

    def body(self, count: int | None = None) -> CodeType:
        """The first `count` statements, or all. NotRepeatableError if they cannot run again."""
        if not self.is_current():
            raise NotRepeatableError("its source file has been edited since it was imported")
        last = self.node.body[-1]
        if count is None and last in self.jumps:
            if not replay.only_ends_block(self.source, self.node, last):
                raise NotRepeatableError(
                    f"it ends in `{type(last).__name__.lower()}`, and the failure did not come "
                    "from an `ai.validate(...)` statement of the block itself"
                )
        count = count or len(self.node.body)
        if count not in self._bodies:
            running = self._code()
            flags = running.co_flags & __future__.annotations.compiler_flag if running else 0
            body = replay.compile_body(self.source, self.node, count, flags)
            self._bodies[count] = replay.qualified(body, running) if running else body
            self._adopt(self._bodies[count])
        return self._bodies[count]

    def _adopt(self, code: CodeType) -> None:
        """Blocks nested in a repeat come from this same parse, and need no second check."""
        once(code, "source", lambda: self.source)
        once(code, "is_replay", lambda: True)
        for constant in code.co_consts:
            if isinstance(constant, CodeType):
                self._adopt(constant)


def _find_block(frame: FrameType) -> Block | None:
    source, code = _source(frame), frame.f_code
    node = source.withs.get(_span(frame)) if source else None
    if source is None or node is None:
        return None
    # Before 3.12 every item has the position of the whole statement, so the items are counted.
    entered = sum(
        instruction.offset <= frame.f_lasti
        and source.withs.get(typing.cast(Span, instruction.positions)) is node
        and (instruction.opname.startswith("BEFORE_") or instruction.argrepr.endswith("enter__"))
        for instruction in dis.get_instructions(code)
    )
    return Block(source, node, code, is_last_item=entered % len(node.items) == 0)


class Variables(dict[str, Any]):
    """A namespace that reads and writes a live frame. It serves a repeat as globals and locals."""

    def __init__(self, frame: FrameType, own: frozenset[str] | None = None) -> None:
        self._frame = frame
        self._deleted: set[str] = set()  # Python offers no way to unbind another frame's variable
        code = frame.f_code
        self.in_function = bool(code.co_flags & inspect.CO_OPTIMIZED)
        self._own = replay.slot_names(code) if own is None else own

    def as_globals(self) -> "Variables":
        """Add what the interpreter reads from a module's globals directly."""
        outer = self._frame.f_globals
        self.update({n: outer[n] for n in ("__name__", "__package__", "__spec__") if n in outer})
        self.update(__builtins__=_Builtins(self, self._frame.f_builtins))
        return self

    def lookup(self, name: str) -> Any:
        """The value of a variable, or None."""
        try:
            return self[name]
        except (KeyError, NameError):
            return None

    def __getitem__(self, name: str) -> Any:
        frame = self._frame
        if name in self._own or not self.in_function:
            try:
                if name not in self._deleted:
                    return frame.f_locals[name]
            except KeyError:
                pass
            if self.in_function:
                raise UnboundLocalError(f"cannot access local variable {name!r}: it has no value")
        if name == replay.LIVE:
            return self
        return frame.f_globals if name == replay.MODULE else frame.f_globals[name]

    def __setitem__(self, name: str, value: Any) -> None:
        frame = self._frame
        self._deleted.discard(name)
        if not self.in_function:
            frame.f_locals[name] = value
        elif name not in self._own:
            frame.f_globals[name] = value
        elif sys.version_info >= (3, 13):
            frame.f_locals[name] = value
        else:
            import ctypes

            write_back, reference = ctypes.pythonapi.PyFrame_LocalsToFast, ctypes.py_object(frame)
            frame.f_locals[name] = value
            write_back(reference, 0)

    def __delitem__(self, name: str) -> None:
        if name in self._own:
            self._deleted.add(name)
        else:
            del self._frame.f_globals[name]

    @staticmethod
    def assign(holder: dict[str, Any], name: str, value: T) -> T:
        holder[name] = value
        return value


class _Builtins(dict[str, Any]):
    """A class body bypasses the globals' `__getitem__`, and so finds the frame's names here."""

    def __init__(self, variables: Variables, builtins: dict[str, Any]) -> None:
        super().__init__(builtins)  # the interpreter reads some, such as `iter`, directly
        self._variables = weakref.ref(variables)
        self._builtins = builtins

    def __getitem__(self, name: str) -> Any:
        variables = self._variables()
        try:
            return self._builtins[name] if variables is None else variables[name]
        except KeyError:
            return self._builtins[name]
