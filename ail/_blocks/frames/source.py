"""Finds statements in source files, and checks that a file still matches the running code."""

import ast
import dis
import functools
import linecache
import warnings
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple, TypeGuard

from ail._data.bytecode import NAMING, PARSING

Span = tuple[int | None, int | None, int | None, int | None]
With = ast.With | ast.AsyncWith
Function = ast.FunctionDef | ast.AsyncFunctionDef
NEW_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)

_OPERATORS = {"BINARY_OP", "COMPARE_OP", "IS_OP", "CONTAINS_OP", "LOAD_SMALL_INT", "LOAD_CONST"}


class Source:
    """A parsed file or notebook cell."""

    def __init__(self, filename: str, text: str) -> None:
        self.filename = filename
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the import has given them already
            self.tree = ast.parse(text, filename)
        self.parents = {c: node for node in ast.walk(self.tree) for c in ast.iter_child_nodes(node)}
        self._compiled: set[_Fact] | None = None
        self.withs: dict[Span, With] = {}
        self.calls: dict[Span, ast.stmt] = {}
        for node in self.parents:
            if isinstance(node, ast.With | ast.AsyncWith):
                for part in (node, *(item.context_expr for item in node.items)):
                    self.withs[span_of(part)] = node
            elif isinstance(node, ast.Expr | ast.Return) and node.value is not None:
                self.calls[span_of(node.value)] = node

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parents:
            node = self.parents[node]
            yield node

    @property  # on 3.11 a cached_property holds a lock, which a fork could leave held
    def _facts(self) -> set["_Fact"]:
        if self._compiled is None:
            with PARSING, warnings.catch_warnings():
                warnings.simplefilter("ignore")
                flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
                self._compiled = set(_facts(compile(self.tree, self.filename, "exec", flags, True)))
        return self._compiled

    def matches(self, code: CodeType, node: ast.stmt) -> bool:
        """Whether `node` is what `code` was compiled from.

        Bytecode cannot be compared whole: pytest rewrites asserts, and a notebook compiles each
        statement alone. What can be is the names, constants and operators at each line and column.
        """
        running = set(_facts(code))
        skipped: set[int] = set()
        if any(fact.value == "@pytest_ar" for fact in running):
            asserts = (each for each in self.parents if isinstance(each, ast.Assert))
            skipped = {line for each in asserts for line in lines_of(each)}
        own = set(lines_of(node)) - skipped
        written = {fact for fact in self._facts if fact.line in own}
        # Lines cut from the end of the block would now be missing from the file, just below it.
        after = min((n.lineno for n in self.parents if _is_after(n, node)), default=1 << 30)
        end = node.end_lineno or 0
        ran = {
            f for f in running if f.line in own or (end < f.line <= after and f.line not in skipped)
        }
        return written <= running and ran <= self._facts


def _is_after(other: ast.AST, node: ast.stmt) -> TypeGuard[ast.stmt]:
    return isinstance(other, ast.stmt) and other.lineno > (node.end_lineno or 0)


class _Fact(NamedTuple):
    line: int
    span: object
    kind: type
    value: Any


def _facts(code: CodeType) -> Iterator[_Fact]:
    for instruction in dis.get_instructions(code):
        value, span = instruction.argval, instruction.positions
        if isinstance(value, CodeType):
            if value.co_name != "__annotate__":
                yield from _facts(value)
        elif value is None or span is None or not span.lineno or value != value:
            continue
        elif instruction.opcode in NAMING or instruction.opname in _OPERATORS:
            if not (isinstance(value, str) and value.startswith("__annot")):
                yield _Fact(span.lineno, span, type(value), value)


def span_of(node: ast.stmt | ast.expr) -> Span:
    return node.lineno, node.end_lineno, node.col_offset, node.end_col_offset


def lines_of(node: ast.stmt) -> range:
    return range(node.lineno, (node.end_lineno or node.lineno) + 1)


def source_of(filename: str, namespace: dict[str, Any]) -> Source | None:
    with PARSING:
        linecache.checkcache(filename)
        return _parsed(filename, "".join(linecache.getlines(filename, namespace)))


@functools.lru_cache(maxsize=32)
def _parsed(filename: str, text: str) -> Source | None:
    try:
        return Source(filename, text.removeprefix("\ufeff")) if text else None
    except (SyntaxError, ValueError):
        return None


def in_same_scope(statements: list[ast.stmt]) -> Iterator[ast.AST]:
    """Every node under `statements` that runs in their own frame."""
    waiting: list[ast.AST] = list(statements)
    while waiting:
        node = waiting.pop()
        yield node
        if not isinstance(node, NEW_SCOPES):
            waiting.extend(ast.iter_child_nodes(node))
