"""The examples, over real sockets, with a stand-in for the provider."""

import csv
import re
import subprocess
import sys

import httpx2
import pandas as pd
import pytest
from support import ROOT, both, free_port, listening
from test_durable import until

import ail
from ail.testing import ScriptedAgent

sys.path.insert(0, str(ROOT / "examples"))


@pytest.fixture(scope="module")
def provider():
    with listening(port := free_port(), "tests/mock_provider.py", port) as url:
        yield url


def count(provider, name):
    return httpx2.get(f"{provider}/counts").json()[name]


@both
async def test_leaving_a_stream_closes_its_connection(provider):
    async with ail.AsyncRuntime(ail.agents.OpenAIAgent("m", f"{provider}/v1")) as ai:
        before = count(provider, "cancelled")
        async with ai.stream("hang") as stream:
            await anext(stream)
        until(lambda: count(provider, "cancelled") > before)
        assert await ai.ask("x") == "1"


def test_triage_stops_at_its_cap_and_carries_on(provider, tmp_path):
    def triage(*options):
        command = [
            sys.executable,
            ROOT / "examples/triage.py",
            ROOT / "examples/tickets.csv",
            "out.csv",
            "--base-url",
            f"{provider}/v1",
            *options,
        ]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    before = count(provider, "requests")
    assert "calls=3 is spent" in triage("--max-calls", "3").stderr
    assert not (tmp_path / "out.csv").exists()
    assert triage("--max-cost", "1").returncode == 0
    rows = list(csv.reader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines()))
    assert (len(rows), rows[2][3:]) == (5, ["billing", "B22", "'=1+1", ""])
    assert count(provider, "requests") - before == 8


def test_triage_learns_teams_from_labels_and_a_later_run_uses_them(provider, tmp_path):
    teams = {"Billing": "charged twice", "delivery": "parcel is late", "account": "reset password"}
    rows = [f"{words} {n};{team}" for team, words in teams.items() for n in range(8)]
    (tmp_path / "labels.csv").write_text("\n".join(["Text;Team", *rows, "not labelled yet;"]))
    (tmp_path / "in.csv").write_text("text\nparcel is late 9\nreset password 9")
    command = [sys.executable, ROOT / "examples/triage.py", "in.csv", "out.csv"]
    command += ["--base-url", f"{provider}/v1", "--learned", "learned"]
    for options in ["--labels", "labels.csv"], ["--job", "again"]:
        subprocess.run([*command, *options], cwd=tmp_path, check=True)
        assert list(pd.read_csv(tmp_path / "out.csv").team) == ["delivery", "account"]


TABLE = 'id,text\n1,"我的账号无法登录，重置密码也没有用, 请尽快处理"\n2,"two\nlines"\n'


@pytest.mark.parametrize(
    "saved",
    [
        *(TABLE.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16")),
        TABLE.replace('"\n', '"\r\n\r\n,\r\n').encode(),
        (
            "Tickets of May\n\n" + TABLE.replace("id,text", "ID; ＴＥＸＴ ").replace(',"', ';"')
        ).encode(),
        TABLE.replace("d,", "d\t").replace(',"', '\t"').encode(),
    ],
)
def test_triage_reads_files_as_people_save_them(tmp_path, saved):
    import triage

    (tmp_path / "in.csv").write_bytes(saved)
    table, at = triage.read_table(tmp_path / "in.csv", "text", None)
    assert (at, table.values.tolist()) == (1, list(csv.reader(TABLE.splitlines(keepends=True)))[1:])


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("환불해 주세요", "cp949"), ("très déçu", "cp1252"), ("请退款", "gb18030")],
)
def test_no_encoding_is_guessed(tmp_path, text, encoding):
    import rag
    import triage

    (path := tmp_path / "in.txt").write_text(f"text\n\n{text}\n", encoding)
    (tmp_path / "other.md").write_text(text, "utf-8")
    with pytest.raises(ValueError, match=r"in\.txt.*--encoding"):
        triage.read_table(path, "text")
    with pytest.raises(ValueError, match=r"in\.txt.*--encoding"):
        rag.read_passages(tmp_path)
    assert triage.read_table(path, "text", encoding)[0].values.tolist() == [[text]]
    assert [each.text for each in rag.read_passages(tmp_path, encoding)] == ["text", text, text]


@pytest.mark.filterwarnings("ignore:The default load_merged_cells")  # of calamine, to pandas
def test_triage_reads_excel_and_json_lines_as_text(tmp_path):
    import triage

    rows = [["007", "NA"], ["", "退款"], ["9007199254740993", ""]]
    (tmp_path / "in.jsonl").write_text(
        '{"id": "007", "text": "NA"}\n{"text": "退款"}\n\n{"id": 9007199254740993, "text": null}',
        "utf-8",
    )
    with pd.ExcelWriter(tmp_path / "in.xlsx") as book:
        for name, part in {"May": rows, "June": rows[:1]}.items():
            table = pd.DataFrame(part, columns=["id", "text"])
            table.to_excel(book, sheet_name=name, index=False, startrow=2)
    assert triage.read_table(tmp_path / "in.jsonl", "text")[0].values.tolist() == rows
    assert triage.read_table(tmp_path / "in.xlsx", "text", sheet="May")[0].values.tolist() == rows
    with pytest.raises(ValueError, match=r"May, June.*--sheet"):
        triage.read_table(tmp_path / "in.xlsx", "text")
    (tmp_path / "in.jsonl").write_text('{"text": "a"}\n\n{"text": "b",}')
    with pytest.raises(ValueError, match="line 3"):
        triage.read_table(tmp_path / "in.jsonl", "text")


def test_rag_names_what_it_skips_and_knows_a_comment_from_a_heading(tmp_path, capsys):
    import rag

    (tmp_path / "a.md").write_text("# Setup\n```sh\n# as root\nmake\n```\n\nThen restart.")
    for name in ("b.pdf", "c.txt", ".DS_Store"):
        (tmp_path / name).touch()
    assert [each.text for each in rag.read_passages(tmp_path)] == [
        "Setup: ```sh # as root make ```",
        "Setup: Then restart.",
    ]
    assert re.findall("Skipped '(.*)'", capsys.readouterr().err) == ["b.pdf", "c.txt"]


def test_triage_quotes_a_formula_but_no_number():
    import triage

    assert [triage.as_text(cell) for cell in ("-19.99", "-1+A1")] == ["-19.99", "'-1+A1"]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("id,body\n1,x", "no column"),
        ("id,text\n1,a,b", "line 2"),
        ('id,text\n1,"open\n2,x', "quotes"),
        ("text,Text\na,b", "two columns"),
    ],
)
def test_triage_names_what_is_wrong_with_a_file(tmp_path, text, reason):
    import triage

    (tmp_path / "in.csv").write_text(text)
    with pytest.raises(ValueError, match=reason):
        triage.read_table(tmp_path / "in.csv", "text")


def test_rag_does_not_present_a_failed_draft_as_checked(tmp_path):
    import rag

    (tmp_path / "笔记.MD").write_bytes(
        "# 时间\r\n图书馆周一闭馆，其余时间开放。\r\n\r\n其他内容与此无关。".encode("utf-8-sig")
    )
    details = {"keywords": ["闭馆"], "multi_step": False}
    ai = ail.Runtime(
        ScriptedAgent(extract=details, judge=True, ask="周二", validate="wrong day", eval=1)
    )
    answer = rag.answer_question(ai, rag.Index(rag.read_passages(tmp_path)), "图书馆哪天闭馆？")
    assert answer == rag.Answer("周二", ["笔记.MD"], checked=False)


def test_rag_cannot_answer_a_question_with_no_word_to_search_for():
    import rag

    ai = ail.Runtime(ScriptedAgent(extract={"keywords": [], "multi_step": False}, ask="?"))
    index = rag.Index(rag.read_passages(ROOT / "examples" / "handbook"))
    assert rag.answer_question(ai, index, "What is it?") == rag.Answer(rag.NO_ANSWER, [])
