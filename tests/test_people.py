import subprocess
import sys
import textwrap

import pytest
from support import Replies, both, python

import ail
from ail.testing import ScriptedAgent, ScriptedUI


@both
async def test_the_three_calls_go_to_the_runtimes_ui_or_the_contexts():
    class Browser:
        async def ask_user(self, prompt):
            return f"browser {prompt}"

        confirm = show = ask_user

    ui = ScriptedUI(ask_user="更多", confirm=[True, False])
    ai = ail.AsyncRuntime(Replies(""), ui=ui)
    assert await ai.ask_user("请补充更多背景信息") == "更多"
    assert await ai.confirm("确认？") is True
    with pytest.raises(ail.CancelError):
        await ai.confirm("确认？")
    assert await ai.show("已找到 {n} 篇") is None
    assert ui.shown == ["已找到 {n} 篇"]
    async with ai.context(ui=Browser()):
        assert await ai.ask_user("q") == "browser q"


@pytest.mark.parametrize("answer", ["y", "YES", " Yes\r", "是", "确认。", "ｙ"])
def test_a_clear_yes_confirms(answer):
    assert ail.Runtime(ScriptedAgent(confirm=answer)).confirm("Go?")


@pytest.mark.parametrize(
    "answer", ["", "no", "yes?", "yesterday", "不是", "不确认", None, 1, EOFError()]
)
def test_anything_else_cancels(answer):
    with pytest.raises(ail.CancelError):
        ail.Runtime(ScriptedAgent(confirm=answer)).confirm("Go?")


def test_an_answer_must_be_text():
    with pytest.raises(ail.ConfigError, match="must return a str"):
        ail.Runtime(ScriptedAgent(ask_user=None)).ask_user("Name?")


PRELUDE = "import ail\nclass A:\n    def send(self, m): return m\nai = ail.Runtime(A())\n"


def test_the_terminal():
    code = PRELUDE + textwrap.dedent("""
        ai.show("a\\x1b[2Jb")
        with ai.parallel() as p:
            p.task(ai.ask_user, "?"), p.task(ai.ask_user, "?")
        print(sorted(p.results), ai.confirm("Go?"))
        try:
            ai.ask_user("More?")
        except ail.CancelError:
            print("ended")
    """)
    assert (
        python(code, input="1\n2\ny\n")
        == "a\\x1b[2Jb\n? ? Go? [y/N] ['1', '2'] True\nMore? ended\n"
    )


def test_a_question_that_timed_out_does_not_swallow_the_next_line_or_block_the_exit():
    code = PRELUDE + textwrap.dedent("""
        def give_up():
            try:
                with ai.timeout(0.2):
                    ai.ask_user("Lost?")
            except ail.TimeoutError:
                pass
        give_up()
        print(ai.ask_user("Name?\\n"), flush=True)
        give_up()
    """)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], text=True, **pipes) as process:
        while process.stdout.readline() not in ("Name?\n", ""):
            pass
        process.stdin.write("Ada\n")
        process.stdin.flush()
        assert process.stdout.readline().strip() == "Ada"
        assert (process.wait(30), process.stderr.read()) == (0, "")
