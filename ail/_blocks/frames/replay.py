"""Compiles the body of a `with` statement so that it can run again outside its function."""

import ast
import copy
import inspect
import sys
from collections.abc import Iterator
from types import CodeType
from typing import Any

from ail._blocks.frames.source import NEW_SCOPES, Function, Source, With, in_same_scope
from ail._data.bytecode import PARSING

LIVE = "__ail_live__"
MODULE = "__ail_module__"
_JUMP = f"__import__('sys').modules[{__name__!r}].Jump"

_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_LOOPS = (ast.For, ast.AsyncFor, ast.While)
_BINDING_FIELDS = ("asname", "name", "rest")
_LAZY_ANNOTATIONS = sys.version_info >= (3, 14)


class Jump(BaseException):
    """A repeat reached `return`, `break` or `continue`. Its argument says if that only ends it."""


class NotRepeatableError(Exception):
    """The block cannot be repeated exactly. The message is the cause."""


def escaping_jumps(statements: list[ast.stmt], in_loop: bool = False) -> Iterator[ast.stmt]:
    """The `return`, `break` and `continue` statements that would leave `statements`."""
    for node in statements:
        if isinstance(node, ast.Return) or (
            isinstance(node, ast.Break | ast.Continue) and not in_loop
        ):
            yield node
        elif not isinstance(node, NEW_SCOPES):
            for field in ("body", "orelse", "finalbody", "handlers", "cases"):
                looping = in_loop or (field == "body" and isinstance(node, _LOOPS))
                yield from escaping_jumps(getattr(node, field, []), looping)


def is_last_in(source: Source, node: ast.AST, container: ast.AST) -> bool:
    """Whether nothing more of `container` runs after `node`, through any `if`s between them."""
    while node is not container:
        parent = source.parents[node]
        if parent is not container and not isinstance(parent, ast.If):
            return False
        if node not in (*getattr(parent, "body", [])[-1:], *getattr(parent, "orelse", [])[-1:]):
            return False
        node = parent
    return True


def only_ends_block(source: Source, block: With, jump: ast.stmt) -> bool:
    """Whether a jump goes just where leaving the block in the ordinary way would."""
    is_bare_return = isinstance(jump, ast.Return) and jump.value is None
    kinds = Function if is_bare_return else _LOOPS if isinstance(jump, ast.Continue) else ()
    container = next((n for n in source.ancestors(block) if isinstance(n, kinds)), None)
    return (
        container is not None
        and is_last_in(source, block, container)
        and block.lineno <= (container.body[-1].end_lineno or 0)
    )


def slot_names(code: CodeType) -> frozenset[str]:
    return frozenset((*code.co_varnames, *code.co_cellvars, *code.co_freevars))


def _bound_in(scope: Function | ast.ClassDef) -> set[str]:
    """The variables that a function or a class binds, other than those of its comprehensions."""
    nodes = list(in_same_scope(scope.body))
    loops = {n for c in nodes if isinstance(c, ast.comprehension) for n in ast.walk(c.target)}
    names = {p.arg for p in ast.walk(getattr(scope, "args", ast.Pass())) if isinstance(p, ast.arg)}
    for node in nodes:
        if isinstance(node, ast.Name) and type(node.ctx) is not ast.Load and node not in loops:
            names.add(node.id)
        elif name := next(filter(None, (getattr(node, f, "") for f in _BINDING_FIELDS)), None):
            names.add(name.partition(".")[0])
    return names.difference(*(node.names for node in nodes if isinstance(node, ast.Global)))


def own_names(function: Function, code: CodeType) -> frozenset[str]:
    """A function's variables. From 3.12 its code lists those of its comprehensions among them."""
    loops = (c.target for c in in_same_scope(function.body) if isinstance(c, ast.comprehension))
    names = {n.id for target in loops for n in ast.walk(target) if isinstance(n, ast.Name)}
    return slot_names(code) - (names and names - _bound_in(function) - set(code.co_freevars))


def class_obstacle(owner: ast.ClassDef, block: With, code: CodeType) -> str | None:
    """Why a block in a class body could not be repeated: it needs what only that frame reaches."""
    inside = list(ast.walk(block))
    names = {node.id for node in inside if isinstance(node, ast.Name)}
    if any(isinstance(n, ast.Global | ast.Nonlocal) for n in (*inside, *in_same_scope(owner.body))):
        return "it is in a class body with `global` or `nonlocal`"
    if names & {"super", "__class__"}:
        return "it is in a class body, and a method in it uses `super()` or `__class__`"
    if both := names & _bound_in(owner) & set(code.co_freevars):
        return f"`{min(both)}` is a variable of both its class and the function around that"
    if _LAZY_ANNOTATIONS and any(isinstance(n, ast.AnnAssign) for n in in_same_scope(block.body)):
        return "it annotates an attribute of a class"
    return None


def compile_body(source: Source, block: With, count: int, flags: int) -> CodeType:
    """The first `count` statements of the block as module code, with their original positions."""
    statements = block.body[:count]
    whole = count == len(block.body)
    jumps = {
        (jump.lineno, jump.col_offset): whole and only_ends_block(source, block, jump)
        for jump in escaping_jumps(statements)
    }
    # `pass` keeps a string that opens the block from becoming the module's docstring.
    tree = ast.Module([ast.copy_location(ast.Pass(), block), *copy.deepcopy(statements)], [])
    around = list(source.ancestors(block))
    owner = next((node for node in around if isinstance(node, ast.ClassDef)), None)
    scope = next((node for node in around if isinstance(node, NEW_SCOPES)), None)
    if owner is not None:
        _mangle(tree, owner.name)
    if isinstance(scope, ast.ClassDef):
        tree = _HideClass().visit(tree)
    elif scope is None and _LAZY_ANNOTATIONS:  # a repeat's would replace all of the module's
        tree = _DropAnnotations().visit(tree)
    tree = _Detach(scope if isinstance(scope, Function) else None, jumps).visit(tree)
    with PARSING:
        flags |= ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        return compile(ast.fix_missing_locations(tree), source.filename, "exec", flags, True)  # type: ignore[no-any-return]


def qualified(body: CodeType, running: CodeType) -> CodeType:
    """The body, with the functions that it defines named as they were in its first run."""
    outer = running.co_qualname.removesuffix("<module>").removesuffix(".")
    if running.co_flags & inspect.CO_OPTIMIZED:
        outer += ".<locals>"

    def renamed(code: CodeType) -> CodeType:
        constants = tuple(renamed(c) if isinstance(c, CodeType) else c for c in code.co_consts)
        return code.replace(co_consts=constants, co_qualname=f"{outer}.{code.co_qualname}")

    return renamed(body) if outer else body


def _mangle(node: ast.AST, owner: str) -> None:
    """Spell `__private` names as the compiler does inside a class."""
    for field in () if isinstance(node, ast.keyword) else ("id", "attr", "arg", "name", "asname"):
        name = getattr(node, field, None)
        if isinstance(name, str) and name.startswith("__") and not name.endswith("__"):
            if owner.lstrip("_"):
                setattr(node, field, f"_{owner.lstrip('_')}{name}")
    if not isinstance(node, ast.ClassDef):
        for child in ast.iter_child_nodes(node):
            _mangle(child, owner)


def _expression(text: str, at: ast.AST) -> Any:
    with PARSING:
        node = ast.parse(text, mode="eval").body
    for part in ast.walk(node):
        ast.copy_location(part, at)
    return node


class _InOwnScope(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> Any:
        return node if isinstance(node, NEW_SCOPES) else super().visit(node)


class _HideClass(_InOwnScope):
    """Only a comprehension's first iterable sees a class's attributes. A lambda keeps that so."""

    def visit_ListComp(self, node: ast.ListComp | ast.SetComp | ast.DictComp) -> Any:
        call, first = (
            _expression("(lambda __ail_items__: __ail_items__)()", node),
            node.generators[0],
        )
        call.args, first.iter, call.func.body = [self.visit(first.iter)], call.func.body, node
        return call

    visit_SetComp = visit_DictComp = visit_ListComp  # noqa: N815


class _DropAnnotations(_InOwnScope):
    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        plain = ast.Pass() if node.value is None else ast.Assign([node.target], node.value)
        return ast.copy_location(plain, node)


class _Detach(ast.NodeTransformer):
    """Rewrites what would mean something else at module level than it does in a function."""

    def __init__(self, function: Function | None, jumps: dict[tuple[int, int], bool]) -> None:
        self.function = function
        self.jumps = jumps
        self.in_comprehension = False
        # For each function or class defined in the block: the mapping that holds each name which it
        # shares with the world outside the block, or None for a name of its own.
        self.scopes: list[dict[str, str | None]] = []

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.Return | ast.Break | ast.Continue):
            harmless = self.jumps.get((node.lineno, node.col_offset))
            if harmless is not None:
                return ast.copy_location(ast.Raise(_expression(f"{_JUMP}({harmless})", node)), node)
        if self.function is None:
            return self.generic_visit(node)
        if isinstance(node, NEW_SCOPES):
            self.scopes.append(self._names_of(node))
            self.generic_visit(node)
            self.scopes.pop()
            return node
        if isinstance(node, _COMPREHENSIONS):
            outer, self.in_comprehension = self.in_comprehension, True
            self.generic_visit(node)
            self.in_comprehension = outer
            return node
        return super().visit(node)

    def _names_of(self, scope: ast.AST) -> dict[str, str | None]:
        body = getattr(scope, "body", None)
        nodes = list(in_same_scope(body)) if isinstance(body, list) else []
        parameters = ast.walk(scope.args) if hasattr(scope, "args") else ()
        names: dict[str, str | None] = {p.arg: None for p in parameters if isinstance(p, ast.arg)}
        names |= {n.id: None for n in nodes if isinstance(n, ast.Name) and type(n.ctx) is ast.Store}
        for node in nodes:
            if isinstance(node, ast.Global):
                names |= dict.fromkeys(node.names, MODULE)
            elif isinstance(node, ast.Nonlocal):
                names |= {name: self._holder(name, default=LIVE) for name in node.names}
        for node in nodes:
            bound = getattr(node, "asname", None) or getattr(node, "name", None)
            if isinstance(bound, str) and names.setdefault(bound, None):
                raise NotRepeatableError(
                    f"a function in it defines or imports the outer name `{bound}`"
                )
        return names

    def _holder(self, name: str, default: str | None = None) -> str | None:
        return next((names[name] for names in reversed(self.scopes) if name in names), default)

    def visit_Name(self, node: ast.Name) -> ast.AST:
        holder = self._holder(node.id)
        if holder is None or self.in_comprehension:  # there it is only read, or is the loop's own
            return node
        item = _expression(f"{holder}[{node.id!r}]", node)
        item.ctx = node.ctx
        return item  # type: ignore[no-any-return]

    def visit_NamedExpr(self, node: ast.NamedExpr) -> ast.AST:
        node.value = self.visit(node.value)
        holder = self._holder(node.target.id) if self.scopes else LIVE
        if holder is None:
            return node
        assignment = _expression(f"{LIVE}.assign({holder}, {node.target.id!r})", node)
        assignment.args.append(node.value)
        return assignment  # type: ignore[no-any-return]

    def visit_Nonlocal(self, node: ast.Nonlocal | ast.Global) -> ast.AST:
        node.names = [name for name in node.names if self.scopes and self._holder(name) is None]
        return node if node.names else ast.copy_location(ast.Pass(), node)

    visit_Global = visit_Nonlocal  # noqa: N815

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        self.generic_visit(node)
        # A function does not evaluate the annotations of its variables.
        return node if self.scopes else _DropAnnotations().visit_AnnAssign(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        called = node.func.id if isinstance(node.func, ast.Name) and not node.args else None
        if called == "globals" or (called in ("locals", "vars") and not self.scopes):
            raise NotRepeatableError(f"it calls `{called}()`")
        if called == "super" and self.function and not self.scopes:
            parameters = self.function.args.posonlyargs + self.function.args.args
            node.args = [_expression(n, node) for p in parameters[:1] for n in ("__class__", p.arg)]
        return node
