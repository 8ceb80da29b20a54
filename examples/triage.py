"""Classifies the tickets in a CSV, Excel or JSON Lines file, with their details, into a CSV.

    python examples/triage.py tickets.csv triaged.csv --model gpt-6-luna --max-cost 2

Run it again after an interruption, or with a higher cap, and it carries on. For more workers, give
each the same command with --store postgresql://... and an output file of its own.

With --learned FOLDER, teams are chosen by what has been learned there. Teach it once, with --labels
(tickets that have a `team` column) or with --agree 0.95 (a sample of the input, put to the model).
"""

import argparse
import csv
import functools
import io
import json
import re
import sys
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from python_calamine import CalamineError

import ail

TEAMS = ["billing", "delivery", "technical", "account", "other"]
ADDED = ["team", "order_id", "product", "error"]
AS_TEXT = {
    "header": None,
    "dtype": str,
    "keep_default_na": False,
}  # "007" and "NA" stay as they are
HEADER_WITHIN = 20
csv.field_size_limit(10_000_000)


@dataclass
class Details:
    order_id: str | None
    product: str | None


def plain(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


def text_of(path: Path, encoding: str | None) -> str:
    raw = path.read_bytes()
    try:
        return raw.decode(encoding or json.detect_encoding(raw)).removeprefix("\ufeff")
    except UnicodeError:
        raise ValueError(
            f"{path} is not {encoding or 'UTF-8'}. Pass --encoding, such as gb18030 or cp1252."
        ) from None


def csv_from_header(text: str, column: str) -> pd.DataFrame:
    """The header is the first row with `column`, under the delimiter that splits it most."""
    read = functools.partial(pd.read_csv, engine="python", skipinitialspace=True, **AS_TEXT)
    file = io.StringIO(text, newline="")
    for skip in range(HEADER_WITHIN):
        widths = {}
        for delimiter in ",;\t|，":
            file.seek(0)
            with suppress(ValueError, csv.Error):
                header = read(
                    file, sep=delimiter, skiprows=skip, nrows=1, on_bad_lines="skip"
                ).iloc[0]
                if plain(column) in map(plain, header):
                    widths[delimiter] = len(header)
        if widths:
            file.seek(0)
            return read(file, sep=max(widths, key=widths.__getitem__), skiprows=skip)
    return pd.DataFrame()


def record_of(line: str, where: str) -> dict[str, object]:
    with suppress(json.JSONDecodeError):
        if isinstance(record := json.loads(line), dict):
            return record
    raise ValueError(f"{where} is not a JSON object. JSON Lines has a whole one on each line.")


def sheets_of(path: Path, column: str, encoding: str | None) -> dict[str, pd.DataFrame]:
    """Each table in the file, with its header among its rows."""
    if path.suffix.lower() in (".xlsx", ".xlsm", ".xls", ".ods"):
        return pd.read_excel(path, sheet_name=None, engine="calamine", **AS_TEXT)
    text = text_of(path, encoding)
    if path.suffix.lower() in (".jsonl", ".ndjson"):
        # read_json would round long ids in a column that has a gap.
        lines = enumerate(io.StringIO(text, newline=""), 1)
        records = [record_of(line, f"{path}, line {n}") for n, line in lines if line.strip()]
        return {"": pd.DataFrame(records, dtype=object).T.reset_index().T}
    return {"": csv_from_header(text, column)}


def read_table(
    path: Path, column: str, encoding: str | None = None, sheet: str | None = None
) -> tuple[pd.DataFrame, int]:
    """The rows under the header that has `column`, all as text, and that column's place."""
    try:
        sheets = sheets_of(path, column, encoding)
    except (pd.errors.ParserError, csv.Error, CalamineError) as error:
        raise ValueError(f"{path} cannot be read: {error}. Check its quotes and cells.") from None
    found = {}
    for name, cells in sheets.items():
        cells = cells.fillna("").map(str)
        cells = cells[cells.map(str.strip).ne("").any(axis=1)]
        for at, header in enumerate(cells.head(HEADER_WITHIN).values.tolist()):
            if sheet in (None, name) and plain(column) in map(plain, header):
                found[name] = cells.iloc[at + 1 :].set_axis(header, axis=1)
                break
    if not found:
        raise ValueError(f"{path} has no column {column!r}. Name the tickets' with --column.")
    if len(found) > 1:
        raise ValueError(f"{path} has tickets in {', '.join(found)}. Choose one with --sheet.")
    (table,) = found.values()
    names = [plain(name) for name in table.columns]
    if names.count(plain(column)) > 1:
        raise ValueError(f"{path} has two columns named {column!r}.")
    return table, names.index(plain(column))


def as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    is_formula = plain(cell).startswith(("=", "+", "-", "@")) or cell[:1] in ("\t", "\r")
    return f"'{cell}" if is_formula and not re.fullmatch(r"-[\d.,]+", cell) else cell


def learn_teams(ai: ail.Runtime, args: argparse.Namespace, texts: list[str]) -> ail.Learned:
    team_for = functools.partial(pick_team, ai)
    if args.agree:
        return ai.learn(team_for, filter(None, texts), agree=args.agree, limit=args.limit)
    table, at = read_table(args.labels, args.column, args.encoding)
    names = [plain(name) for name in table.columns]
    if names.count("team") != 1:
        raise ValueError(f"{args.labels} needs one column named 'team'.")
    rows = [(row[at].strip(), row[names.index("team")].strip()) for row in table.values.tolist()]
    rows = list(filter(all, rows))
    return ai.learn(team_for, [r[0] for r in rows], [r[1] for r in rows], limit=args.limit)


def pick_team(ai: ail.Runtime, text: str) -> str:
    return ai.pick("Which team should handle this ticket? {text}", TEAMS, text=text)


def triage_file(ai: ail.Runtime, args: argparse.Namespace) -> int:
    """Writes every row, and returns how many of them failed."""

    def triage(text: str) -> list[str]:
        if not text:
            return ["", "", ""]
        team, details = pick_team(ai, text), ai.extract(text, Details)
        return [team, details.order_id or "", details.product or ""]

    table, at = read_table(args.input, args.column, args.encoding, args.sheet)
    header, rows = list(table.columns), table.values.tolist()
    texts = [row[at].strip() for row in rows]
    cap = functools.partial(ai.budget, calls=args.max_calls, cost=args.max_cost, prices=args.prices)
    if args.labels or args.agree:
        with cap():
            print(learn_teams(ai, args, texts), file=sys.stderr)
    partial, failed = args.output.with_name(f"{args.output.name}.partial"), 0
    with (
        partial.open("w", encoding="utf-8-sig", newline="") as file,
        cap() as budget,
        ai.map(
            triage,
            texts,
            args.limit,
            job=args.job or args.input.name,
            return_exceptions=True,
        ) as results,
    ):
        writer = csv.writer(file)
        taken = set(map(plain, header))
        names = [f"triage_{name}" if name in taken else name for name in ADDED]
        writer.writerow(map(as_text, header + names))
        for row, result in zip(rows, results, strict=True):
            if isinstance(result, ail.BudgetError | ail.ConfigError):
                raise result
            failed += isinstance(result, Exception)
            added = ["", "", "", str(result)] if isinstance(result, Exception) else [*result, ""]
            writer.writerow(map(as_text, row + added))
    partial.replace(args.output)
    print(f"{len(rows)} tickets, {failed} failed\n{budget}", file=sys.stderr)
    return failed


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("input", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--column", default="text")
    parser.add_argument("--encoding", help="needed unless it is UTF-8 or has a byte-order mark")
    parser.add_argument("--sheet")
    parser.add_argument("--model", default="gpt-6-luna")
    parser.add_argument("--base-url")
    parser.add_argument(
        "--max-cost", type=float, help="for all runs of the job; learning has its own"
    )
    parser.add_argument("--max-calls", type=int)
    parser.add_argument("--prices", type=float, nargs=2, help="per million tokens in and out")
    parser.add_argument("--rate", help='such as "500/m"')
    parser.add_argument("--limit", type=int, default=8)
    parser.add_argument("--store", default="triage.db")
    parser.add_argument("--job", help="the default is the input file's name")
    parser.add_argument("--learned", type=Path, help="the folder for what is learned")
    parser.add_argument("--embedder", help="a sentence-transformers model, to learn by meaning")
    teacher = parser.add_mutually_exclusive_group()
    teacher.add_argument("--labels", type=Path)
    teacher.add_argument("--agree", type=float)
    args = parser.parse_args()
    if (args.labels or args.agree) and not args.learned:
        parser.error("--labels and --agree need --learned")
    if args.input.resolve() == args.output.resolve():
        parser.error("the output must be another file than the input")
    try:
        agent = ail.agents.OpenAIAgent(args.model, args.base_url)
        embedder = ail.agents.LocalEmbedder(args.embedder) if args.embedder else None
        with ail.Runtime(
            agent, store=args.store, rate=args.rate, embedder=embedder, learned=args.learned
        ) as ai:
            failed = triage_file(ai, args)
    except ail.BudgetError as error:
        sys.exit(f"{error} The work so far is kept.")
    except (ail.AIError, OSError, ValueError, LookupError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("Interrupted. Run the same command to carry on.")
    sys.exit("Run it again to retry the tickets that failed." if failed else 0)


if __name__ == "__main__":
    main()
