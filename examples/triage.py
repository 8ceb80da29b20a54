"""Classifies a CSV of tickets, and extracts details from each, into another CSV.

    python examples/triage.py tickets.csv triaged.csv --model gpt-4o-mini --max-cost 2

Run it again after an interruption, or with a higher cap, and it carries on. For more workers, give
each the same command with --store postgresql://... and an output file of its own.
"""

import argparse
import csv
import itertools
import re
import sys
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from charset_normalizer import from_path

import ail

TEAMS = ["billing", "delivery", "technical", "account", "other"]
ADDED = ["team", "order_id", "product", "error"]
ENCODINGS = ["utf_8", "utf_16", "gb18030", "cp1252"]
LOOKALIKES = ["cp1250", "mac_roman"]  # not guessed, but cp1252 would garble them without an error
HEADER_WITHIN = 20
csv.field_size_limit(10_000_000)


@dataclass
class Details:
    order_id: str | None
    product: str | None


def plain(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


def rows_of(path: Path, encoding: str, delimiter: str) -> Iterator[list[str]]:
    with path.open(encoding=encoding, newline="") as file:
        reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            yield from (row for row in reader if any(cell.strip() for cell in row))
        except csv.Error as error:
            raise ValueError(
                f"{path}, line {reader.line_num}: {error}. Check its quotes."
            ) from error


def encoding_of(path: Path) -> str:
    matches = from_path(path, cp_isolation=ENCODINGS + LOOKALIKES)
    best = [
        m for m in matches if (m.chaos, m.coherence) == (matches[0].chaos, matches[0].coherence)
    ]
    for encoding in ENCODINGS:
        if any(encoding in match.could_be_from_charset for match in best):
            return "utf-8-sig" if encoding == "utf_8" else encoding
    raise ValueError(f"The encoding of {path} is unclear. Name it with --encoding.")


def read_table(
    path: Path, column: str, encoding: str | None
) -> tuple[list[str], int, Iterator[list[str]]]:
    """The header, which is the row with `column`, that column's place in it, and the rows."""
    encoding = encoding or encoding_of(path)
    headers = []
    for delimiter in ",;\t|，":
        rows = rows_of(path, encoding, delimiter)
        try:
            header = next(
                r for r in itertools.islice(rows, HEADER_WITHIN) if plain(column) in map(plain, r)
            )
        except (StopIteration, ValueError):
            continue
        headers.append((header, rows))
    if not headers:
        raise ValueError(
            f"{path} has no column {column!r}. Name the tickets' column with --column."
        )
    header, rows = max(headers, key=lambda found: len(found[0]))
    names = [plain(name) for name in header]
    if names.count(plain(column)) > 1:
        raise ValueError(f"{path} has two columns named {column!r}.")

    def fitted(row: list[str]) -> list[str]:
        if any(cell.strip() for cell in row[len(header) :]):
            raise ValueError(
                f"This row of {path} has more cells than the header. Quote its text: {row}"
            )
        return (row + [""] * len(header))[: len(header)]

    return header, names.index(plain(column)), map(fitted, rows)


def as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    is_formula = plain(cell).startswith(("=", "+", "-", "@")) or cell[:1] in ("\t", "\r")
    return f"'{cell}" if is_formula and not re.fullmatch(r"-[\d.,]+", cell) else cell


def triage_file(ai: ail.Runtime, args: argparse.Namespace) -> int:
    """Writes every row, and returns how many of them failed."""

    def triage(text: str) -> list[str]:
        if not text:
            return ["", "", ""]
        team = ai.pick("Which team should handle this ticket? {text}", TEAMS, text=text)
        details = ai.extract(text, Details)
        return [team, details.order_id or "", details.product or ""]

    header, at, rows = read_table(args.input, args.column, args.encoding)
    total = sum(1 for _ in rows)  # a bad row is found before anything is paid for
    rows, again = itertools.tee(read_table(args.input, args.column, args.encoding)[2])
    partial, failed = args.output.with_name(f"{args.output.name}.partial"), 0
    with (
        partial.open("w", encoding="utf-8-sig", newline="") as file,
        ai.budget(calls=args.max_calls, cost=args.max_cost, prices=args.prices) as budget,
        ai.map(
            triage,
            (row[at].strip() for row in again),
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
    print(f"{total} tickets, {failed} failed\n{budget}", file=sys.stderr)
    return failed


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("input", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--column", default="text")
    parser.add_argument("--encoding")
    parser.add_argument("--model", default="gpt-4o-mini")
    parser.add_argument("--base-url")
    parser.add_argument("--max-cost", type=float, help="for the whole job, over all its runs")
    parser.add_argument("--max-calls", type=int)
    parser.add_argument("--prices", type=float, nargs=2, help="per million tokens in and out")
    parser.add_argument("--rate", help='such as "500/m"')
    parser.add_argument("--limit", type=int, default=8)
    parser.add_argument("--store", default="triage.db")
    parser.add_argument("--job", help="the default is the input file's name")
    args = parser.parse_args()
    if args.input.resolve() == args.output.resolve():
        parser.error("the output must be another file than the input")
    try:
        agent = ail.agents.OpenAIAgent(args.model, args.base_url)
        with ail.Runtime(agent, store=args.store, rate=args.rate) as ai:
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
