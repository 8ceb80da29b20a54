"""`retry`, above all the `with` form, which repeats a block inside its live frame."""

import contextlib
import importlib.util
import itertools
import json
import sys
import textwrap
import traceback

import anyio
import pytest
from support import Replies, both, contents, python

import ail
from ail.testing import ScriptedAgent

COUNTER = 0


def drafts(*verdicts):
    """Writes d1, d2, ... and gives the verdicts in turn. The default passes the third."""
    return ScriptedAgent(
        ask=(f"d{n}" for n in itertools.count(1)), validate=list(verdicts or ("no 1", "no 2", True))
    )


def need(ok):
    if not ok:
        raise ail.ValidationError("not yet")


@both
async def test_the_block_runs_again_with_feedback_and_a_rolled_back_history():
    agent = drafts()
    ai = ail.AsyncRuntime(agent)
    effects = []
    async with ai.context() as ctx:
        async with ai.retry(max=3):
            effects.append("ran")
            result = await ai.ask("Write")
            await ai.validate(result, "Good")
            after = result.upper()
    assert (result, after, effects) == ("d3", "D3", ["ran"] * 3)
    assert contents(ctx)[:2] == ["Write", "d3"]
    assert "d1" not in str(ctx.history)
    assert "[Rejected Attempt]\nd2\n[Reason]\nno 2" in agent.calls[4].prompt
    assert len(agent.calls[4].messages) == 2
    assert "Rejected" not in agent.calls[5].prompt


@both
async def test_the_last_error_propagates():
    ai = ail.AsyncRuntime(drafts())
    async with ai.context() as ctx:
        with pytest.raises(ail.ValidationError, match="no 2"):
            async with ai.retry(max=2):
                await ai.validate(await ai.ask("Write"), "Good")
        assert ctx.history == []


@both
async def test_only_the_author_is_told_or_else_every_generating_call():
    for rejected, told in (("Title: d2", [False, True]), ("elsewhere", [True, True])):
        agent = drafts("no", True)
        ai = ail.AsyncRuntime(agent)
        async with ai.retry():
            outline = await ai.ask("Outline")
            await ai.ask(f"Write from {outline}")
            await ai.validate(rejected, "Good")
        assert ["Rejected" in call.prompt for call in agent.calls[3:5]] == told


@both
async def test_the_author_is_found_among_parallel_branches():
    agent = ScriptedAgent(ask=lambda call: call.prompt[0] * 3, validate=["no", True])
    ai = ail.AsyncRuntime(agent)
    async with ai.retry():
        async with ai.parallel() as p:
            a, b = p.ask("a"), p.ask("b")
        await ai.validate(b, "Good")
    assert json.dumps([a, b]) == '["aaa", "bbb"]'
    assert [call.prompt[0] for call in agent.calls if "Rejected" in call.prompt] == ["b"]


@both
async def test_the_decorator_and_the_loop():
    ai = ail.AsyncRuntime(drafts())

    @ai.retry(max=3)
    async def write(topic):
        await ai.validate(text := await ai.ask(topic), "Good")
        return text

    assert await write("x") == "d3"
    other = ail.AsyncRuntime(drafts())
    async for attempt in ai.retry(max=3):  # a retry spans runtimes
        async with attempt:
            text = await other.ask("x")
            await other.validate(text, "Good")
    assert (text, attempt.number) == ("d3", 3)


async def test_the_plain_loop_works_in_async_code():
    ai = ail.AsyncRuntime(drafts("no", "no"))
    with pytest.raises(ail.ValidationError):
        for attempt in ai.retry(max=2):
            with attempt:
                await ai.validate(await ai.ask("x"), "Good")
    with pytest.raises(ail.ConfigError, match="with attempt"):
        for _ in ai.retry():
            pass


@both
async def test_on_chooses_the_errors_and_others_pass_through():
    ai = ail.AsyncRuntime(Replies(OSError(), "ok"))
    async with ai.retry(on=ail.AgentError):
        answer = await ai.ask("x")
    assert answer == "ok"
    runs = []
    with pytest.raises(ZeroDivisionError):
        async with ai.retry():
            runs.append(1)
            need(len(runs) > 1)
            raise ZeroDivisionError
    assert runs == [1, 1]


@both
async def test_a_block_may_end_in_return():
    ai = ail.AsyncRuntime(drafts(True, "no", "no", True, True))

    async def write():
        async with ai.retry(max=3):
            text = await ai.ask("x")
            await ai.validate(text, "First")
            if text:
                await ai.validate(text, "Second")
            return text

    assert await write() == "d3"
    ai = ail.AsyncRuntime(drafts("no", "no", "last"))
    with pytest.raises(ail.ValidationError, match="last"):
        await write()


@both
async def test_a_block_may_end_in_break_or_continue():
    ai = ail.AsyncRuntime(drafts("no", True, "no", True))
    kept = []
    for index in range(5):
        async with ai.retry():
            text = await ai.ask("x")
            await ai.validate(text, "Good")
            kept.append(text)
            if index == 0:
                continue
            break
        kept.append("fell through")
    assert kept == ["d2", "d4"]


@both
async def test_a_helper_that_ends_in_validate_can_precede_a_return():
    ai = ail.AsyncRuntime(drafts())

    async def check(text):
        await ai.validate(text, "Good")

    async def write():
        async with ai.retry():
            text = await ai.ask("x")
            await check(text)
            return text

    assert await write() == "d3"


@both
async def test_a_jump_that_cannot_be_handed_back_is_refused():
    async def checked():
        text = await ai.ask("x")
        await ai.validate(text, "Good")
        return text

    async def through_a_helper():
        async with ai.retry():
            return await checked()

    async def in_a_loop():
        async with ai.retry():
            text = await ai.ask("x")
            for rule in "ab":
                await ai.validate(text, rule)
            return text

    async def before_the_check():
        async with ai.retry():
            text = await ai.ask("x")
            if text == "d2":
                return text
            await ai.validate(text, "Good")
        return "fell through"

    for write in (through_a_helper, in_a_loop, before_the_check):
        ai = ail.AsyncRuntime(drafts())
        with pytest.raises(ail.ConfigError, match=r"(?s)`return`.*for attempt in"):
            await write()
    ai = ail.AsyncRuntime(drafts(True))
    assert await through_a_helper() == "d1"


def test_a_jump_that_only_ends_the_block_is_repeated():
    ai, seen, runs = ail.Runtime(drafts()), [], itertools.count(1)
    for _ in range(2):
        with ai.retry():
            need((n := next(runs)) % 2 == 0)
            seen.append(n)
            continue
    assert seen == [2, 4]


def test_a_block_that_lists_its_variables_is_refused():
    ai = ail.Runtime(drafts())

    def write():
        with ai.retry():
            text = ai.ask("x")
            ai.validate("{text}".format(**locals()), "Good")

    with pytest.raises(ail.ConfigError, match=r"locals\(\)"):
        write()


def test_a_caught_validation_is_the_callers_business():
    ai = ail.Runtime(drafts())

    def write():
        with ai.retry():
            try:
                ai.validate(ai.ask("x"), "Good")
            except ail.ValidationError as error:
                return error.reason
            return "passed"

    assert write() == "no 1"


class Base:
    def value(self):
        return 1


class Child(Base):
    __step = 5

    def value(self):
        runs = itertools.count(1)
        with ail.Runtime(drafts()).retry():
            __run = next(runs)
            self.__total = __run + self.__step + super().value() + sum(self.__step for _ in "a")
            need(__run == 3)
        return self.__total, __run


def test_methods():
    assert Child().value() == (14, 3)


def test_closures_comprehensions_and_every_kind_of_binding():
    global COUNTER
    COUNTER, count, total, scale = 0, 0, 0, 10

    def bump():
        nonlocal count
        count += 1

    with ail.Runtime(drafts()).retry():
        "not a docstring"
        bump()
        COUNTER += 1
        values: Undefined = [(last := scale * count + n) for n in range(2)]  # noqa: F821
        late = lambda: (scale, (own := 1), own)  # noqa: E731
        import math as maths

        def add(amount):
            nonlocal total
            global COUNTER
            total += amount
            COUNTER = COUNTER + 0

            def shadow(total):
                return [total for _ in "a"]

            return shadow(-1)

        class Holder:
            size = scale + len("a")

        try:
            raise KeyError
        except KeyError as error:
            caught = type(error)
        match values:
            case [first, *_]:
                pass
        for n in range(5):
            if n == 1:
                break
        need(count == 3)
    scale = 20
    assert (count, COUNTER, values, last, first, n) == (3, 3, [30, 31], 31, 30, 1)
    assert (late(), add(4), total, Holder.size, caught) == ((20, 1, 1), [-1], 4, 11, KeyError)
    assert maths.pi > 3
    assert "not a docstring" not in __doc__


def test_an_unbound_local_does_not_fall_back_to_a_global():
    runs = itertools.count()
    with pytest.raises(UnboundLocalError), ail.Runtime(drafts()).retry():
        need(next(runs))
        print(json)  # noqa: F823
        json = None  # noqa: F841


@both
async def test_nested_blocks_each_count_their_attempts():
    ai = ail.AsyncRuntime(Replies("r"))
    outer = inner = 0
    async with ai.context() as ctx, ai.retry(max=2):
        outer += 1
        async with ai.timeout("1m"), ai.retry(max=2):
            inner += 1
            await ai.ask(f"{outer}.{inner}")
            need(inner % 2 == 0)
        assert inner == 2 * outer
        need(outer == 2)
    assert contents(ctx) == ["2.4", "r"]


async def test_concurrent_blocks_keep_their_own_variables():
    ai, results = ail.AsyncRuntime(Replies("r")), {}
    policy = ai.retry()

    async def one(index):
        runs = itertools.count(1)
        async with policy:
            await anyio.sleep(0)
            value = (index, next(runs))
            need(value[1] == 3)
        results[index] = value

    async with anyio.create_task_group() as group:
        for index in range(200):
            group.start_soon(one, index)
    assert results == {index: (index, 3) for index in range(200)}


async def test_refusals_on_entry():
    agent = drafts()
    ai = ail.Runtime(agent)

    def generator():
        with ai.retry():
            yield ai.ask("x")

    with pytest.raises(ail.ConfigError, match="`yield`"):
        next(generator())
    with pytest.raises(ail.ConfigError, match="another item"):
        with ai.retry(), ai.timeout("1m"):
            ai.ask("x")
    with pytest.raises(ail.ConfigError, match="async with"):
        with ai.retry():
            await anyio.sleep(0)
    with pytest.raises(ail.ConfigError, match="generator"):
        ai.retry()(generator)
    assert agent.calls == []


def test_without_source_a_block_is_refused_only_when_it_must_repeat():
    code = compile("with ai.retry():\n    ai.validate(ai.ask('x'), 'Good')", "<nowhere>", "exec")
    exec(code, {"ai": ail.Runtime(drafts(True))})
    with pytest.raises(ail.ConfigError, match="source cannot be found") as caught:
        exec(code, {"ai": ail.Runtime(drafts())})
    assert isinstance(caught.value.__cause__, ail.ValidationError)
    with pytest.raises(ail.ConfigError), contextlib.ExitStack() as stack:
        stack.enter_context(ail.Runtime(drafts()).retry())
        need(False)


SOURCE = """
def write(ai):
    with ai.retry():
        text = ai.ask("first") + "!"
        ai.validate(text, "Good")
        text += "?"
    return text
"""


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("first", "other"),
        ('+ "!"', '* "!"'),
        ("\ndef", "\n\ndef"),
        ('        text += "?"\n', ""),
        ('        text += "?"', '    text += "?"'),
        ('        text += "?"', "        pass"),
        ("    return text", "        text = 1\n    return text"),
        ("return text", "return ("),
    ],
)
def test_source_edited_since_import_is_refused(tmp_path, old, new):
    path = tmp_path / "edited.py"
    path.write_text(SOURCE)
    spec = importlib.util.spec_from_file_location("edited", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    path.write_text(SOURCE.replace(old, new))
    assert module.write(ail.Runtime(drafts(True))) == "d1!?"
    with pytest.raises(ail.ConfigError, match="edited"):
        module.write(ail.Runtime(drafts()))


CELL = """
with ai.retry(max=3):
    text: str = ai.ask("写")
    sizes = [len(text) for _ in range(2)]
    ai.validate(text, "Good")
with ai.parallel() as p:
    more = p.ask("x")
print(text, sizes, json.dumps(more))
"""
SETUP = """
import json, ail
from ail.testing import ScriptedAgent
agent = lambda: ScriptedAgent(ask=["d1", "d2", "d3"], validate=["no", True])
ai = ail.Runtime(agent())
"""


def test_module_level_in_a_file_with_a_bom_and_crlf(tmp_path):
    script = tmp_path / "script.py"
    script.write_bytes(("\ufeff" + SETUP + CELL).replace("\n", "\r\n").encode())
    assert python("", str(script)) == 'd2 [2, 2] "d3"\n'


@pytest.mark.filterwarnings("ignore")
def test_in_a_real_ipython_kernel():
    from jupyter_client.manager import start_new_kernel

    awaited = (
        CELL.replace("with ", "async with ")
        .replace("ai.ask", "await ai.ask")
        .replace("ai.validate", "await ai.validate")
    )
    in_function = f"def cell():\n{textwrap.indent(CELL, '    ')}\ncell()"
    cells = [SETUP, CELL, SETUP, in_function, "ai = ail.AsyncRuntime(agent())", awaited]
    manager, client = start_new_kernel()
    printed = []
    try:
        for cell in [*cells, "import sys; print(sys.version)"]:
            reply = client.execute_interactive(
                cell, timeout=60, output_hook=lambda m: printed.append(m["content"].get("text", ""))
            )
            assert reply["content"]["status"] == "ok", reply["content"]
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert "".join(printed) == 'd2 [2, 2] "d3"\n' * 3 + sys.version + "\n"


@both
async def test_a_repeat_finds_the_exception_that_its_block_is_handling():
    ai, seen = ail.AsyncRuntime(drafts("no", True, "no", True)), []
    with pytest.raises(KeyError, match="mine") as caught:
        try:
            raise KeyError("mine")
        except KeyError:
            async with ai.retry():
                await ai.ask("x")
                seen.append(traceback.format_exc().splitlines()[-1])
                need(len(seen) == 3)
                raise
    assert (seen, caught.value.__context__) == (["KeyError: 'mine'"] * 3, None)

    async def jumps():
        async with ai.retry():
            seen.append(sys.exception())
            await ai.validate("x", "y")
            return "left"

    seen.clear()
    with pytest.raises(ail.ValidationError) as caught:
        async with ai.retry(max=2):
            seen.append(sys.exception())
            need(False)
    assert (await jumps(), seen, caught.value.__context__) == ("left", [None] * 4, None)
    try:
        raise KeyError("outer")
    except KeyError as error:
        await jumps()
        handled = [error, sys.exception()]
    assert seen[4:] == handled


def test_a_class_body_sees_in_a_repeat_what_it_saw_at_first():
    ai, passes, outer, shadowed = ail.Runtime(drafts()), [], "function", "function"

    class Outer:
        class Inner:
            COUNTER = "class"
            with ai.retry():
                shadowed = globals().get("shadowed", "unset")
                passes.append((outer, [COUNTER for _ in COUNTER[:1]], COUNTER, shadowed))

                def method(self):
                    return outer

                need(len(passes) == 3)

    assert passes == [("function", [COUNTER], "class", "unset")] * 3
    assert Outer.Inner().method() == shadowed
    assert Outer.Inner.method.__qualname__.endswith("<locals>.Outer.Inner.method")
    with pytest.raises(ail.ConfigError, match="super"):

        class Refused:
            with ai.retry():
                passes.clear()

                def method(self):
                    return super().method()

    assert passes


def test_a_comprehensions_variable_hides_nothing_in_a_repeat():
    ai, passes, free = ail.Runtime(drafts()), [], "free"

    def run(own):
        with ai.retry():
            hidden = [(COUNTER, id, own, free) for COUNTER, id, own, free in [range(4)]]
            captured = [lambda: json for json in "j"]  # noqa: B023
            passes.append((hidden, captured[0](), COUNTER, id, own, free, (lambda: json)()))
            need(len(passes) == 3)

    run("own")
    assert passes == [([(0, 1, 2, 3)], "j", COUNTER, id, "own", "free", json)] * 3
