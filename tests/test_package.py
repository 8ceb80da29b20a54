"""The public surface, and what importing costs."""

import inspect
import json
import pickle
import re
import shutil
import subprocess
import sys
import traceback
import typing

import pytest
from support import ROOT, python

import ail
import ail.testing


def test_the_export_lists():
    assert sorted(ail.__all__) == sorted(
        """AIError ActResult AgentError AgentView Archive AsyncAgentView AsyncArchive
        AsyncContext AsyncConversation AsyncInbox AsyncMemory AsyncRuns AsyncRuntime
        AsyncStream Budget BudgetError Call CancelError ConfigError Context
        ContextOverflowError Conversation Decision Decisions Embedder FRAMES Hook Image Inbox
        MCPServer Memory Message MissingKeyError PDF Parallel ParseError Question
        Record Retry Run Runs Runtime Snapshot Span Spend StoreError Stream Timeout
        TimeoutError Tool ToolError ToolFinished ToolStarted ToolUse Toolbox Trace Trial UI
        Uncached ValidationError WaitingError
        Comparison Learned Measured Report agents errors quoted sorted""".split()
    )
    for module in (ail, ail.agents, ail.testing):
        assert {n for n in vars(module) if n[0].isalpha()} - {"testing"} <= set(module.__all__)
        assert all(hasattr(module, name) for name in module.__all__)


def received(kind):
    """The annotations of what a class's public members give, overloads and fields included."""
    for name in dir(kind):
        if name[0] != "_" or name in ("__enter__", "__aenter__", "__iter__", "__aiter__"):
            member = inspect.getattr_static(kind, name)
            member = getattr(member, "fget", member)
            if inspect.isfunction(member):
                for form in (member, *typing.get_overloads(member)):
                    form = inspect.unwrap(form)
                    yield from resolved(form.__annotations__.get("return"), form.__globals__)
    opaque = [n for n, f in getattr(kind, "__dataclass_fields__", {}).items() if not f.repr]
    for base in kind.__mro__:
        for name, hint in inspect.get_annotations(base).items():
            if name[0] != "_" and name not in opaque:
                yield from resolved(hint, vars(inspect.getmodule(base)))


def resolved(hint, names):
    if isinstance(hint := getattr(hint, "__forward_arg__", hint), str):
        hint = eval(hint, {"Report": ail.Report, "Learned": ail.Learned} | names)
    yield (origin := typing.get_origin(hint)) or hint
    for part in () if origin is typing.Literal else typing.get_args(hint):
        yield from resolved(part, names)


def test_every_type_that_a_user_receives_is_exported():
    exported = [getattr(m, name) for m in (ail, ail.agents, ail.testing) for name in m.__all__]
    found = {
        each
        for kind in exported
        if isinstance(kind, type)
        for each in received(kind)
        if isinstance(each, type)
    }
    assert {ail.Stream, ail.Question, ail.Trial, ail.Span} <= found
    assert {k for k in found if k.__module__.startswith("ail") and k not in exported} == set()


@pytest.mark.parametrize(
    "kind", [k for k in vars(ail.errors).values() if str(k).startswith("<class 'ail.errors")]
)
def test_an_error_has_a_public_name(kind):
    assert traceback.format_exception_only(kind("no")) == [f"ail.errors.{kind.__name__}: no\n"]
    assert type(pickle.loads(pickle.dumps(kind("no")))) is kind
    assert inspect.getsource(kind).startswith(f"class {kind.__name__}(")


def signatures(thing):
    found = {}
    for name in dir(type(thing)):
        if not name.startswith("_"):
            member = getattr(type(thing), name)
            parameters = (
                str(inspect.signature(member)).rpartition("->")[0] if callable(member) else ""
            )
            found[name.replace("aclose", "close")] = re.sub(
                r" \| [\w.]*AsyncIterable\[\S*\]", "", parameters
            )
    return found


@pytest.mark.parametrize(
    "part", [lambda ai: ai, lambda ai: ai.conversation(), lambda ai: ai.memory, lambda ai: ai.agent]
)
def test_the_two_runtimes_have_the_same_signatures(part):
    agent = ail.testing.ScriptedAgent()
    assert signatures(part(ail.Runtime(agent))) == signatures(part(ail.AsyncRuntime(agent)))


def test_two_files_alone_touch_frames():
    touching = [
        p.name
        for p in ROOT.glob("ail*/**/*.py")
        if re.search(r"_getframe|\.f_locals|currentframe", p.read_text("utf-8"))
    ]
    assert sorted(touching) == ["bytecode.py", "caller.py"]


@pytest.mark.parametrize("first", ["ail", "ail_sync"])
def test_importing_loads_nothing_heavy(first):
    heavy = {
        "ail._measure",
        "httpx2",
        "torch",
        "transformers",
        "pydantic",
        "sqlalchemy",
        "tenacity",
        "tqdm",
    }
    code = f"import sys, {first}, ail, ail_sync\n"
    code += f"print(ail.Runtime is ail_sync.Runtime, {heavy} & set(sys.modules))"
    assert python(code) == "True set()\n"


@pytest.mark.parametrize("checker", ["mypy", "basedpyright"])
def test_types_as_a_user_sees_them(checker, tmp_path):
    files = [shutil.copy(ROOT / "tests" / "typing_api.py", tmp_path)]
    for page in ROOT.glob("README*.md"):
        examples = re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S)
        files.append(tmp_path / f"readme_{len(files)}.py")
        files[-1].write_text("\n".join(examples), "utf-8")
    assert len(files) > 1
    settings = {
        "typeCheckingMode": "standard",
        "extraPaths": [str(ROOT)],
        "enableTypeIgnoreComments": True,
        "reportUnnecessaryTypeIgnoreComment": "error",
    }
    (tmp_path / "pyrightconfig.json").write_text(json.dumps(settings))
    options = {
        "mypy": ["--follow-imports=silent", "--enable-error-code=possibly-undefined"],
        "basedpyright": ["--project", tmp_path, "--pythonpath", sys.executable],
    }
    command = [sys.executable, "-m", checker, *options[checker], *files]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
