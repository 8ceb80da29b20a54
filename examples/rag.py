"""Answers a question from a folder of Markdown or text files, and names its sources.

python examples/rag.py
python examples/rag.py "When is it open?" --folder notes
python examples/rag.py "..." --base-url http://127.0.0.1:8080/v1 --model my-model
"""

import argparse
import json
import re
import sys
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import bm25s
import Stemmer
from markdown_it import MarkdownIt

import ail

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
DEFAULT_QUESTION = "How much does a late tool cost?"
PASSAGE_CHARS = 800
PART = rf"\S.{{0,{PASSAGE_CHARS}}}(?:$|[.!?](?= )|[。！？])|\S.{{0,{PASSAGE_CHARS}}}"
SURE = 0.8
OFF_THE_POINT = 0.25
ANSWER = (
    "Context: {reference}{notes}\n\nQuestion: {q}\n"
    "Answer with the sentence of the context that says so, word for word."
)
NO_ANSWER = "I cannot answer that from these documents."


@dataclass(frozen=True)
class Passage:
    source: str
    text: str


@dataclass
class QueryInfo:
    keywords: list[str]
    multi_step: bool


@dataclass
class Answer:
    text: str
    sources: list[str]
    checked: bool = True


def text_of(path: Path, encoding: str | None) -> str:
    """`encoding` is only for a file that needs it, since a folder may hold both kinds."""
    raw = path.read_bytes()
    try:
        return raw.decode(json.detect_encoding(raw))
    except UnicodeError:
        if encoding is None:
            raise ValueError(
                "It is not UTF-8. Pass --encoding, such as gb18030 or cp1252."
            ) from None
        return raw.decode(encoding)


def paragraphs_of(text: str) -> Iterator[tuple[str, str]]:
    """Each paragraph, after the heading that it is under."""
    lines = re.split(r"\r\n?|\n", text)
    headings = [
        (*token.map, f"{words.content}: ")
        for token, words in pairwise(MarkdownIt().parse(text))
        if token.type == "heading_open" and token.markup.startswith("#")
    ]
    for (_, start, heading), (end, *_) in pairwise([(0, 0, ""), *headings, (len(lines), 0, "")]):
        for block in re.split(r"\n\s*\n", "\n".join(lines[start:end])):
            yield heading, " ".join(block.split())


def read_passages(folder: Path, encoding: str | None = None) -> list[Passage]:
    """Says which files it skips, but for hidden ones. One that cannot be read is a ValueError."""
    passages = []
    for path in sorted(folder.rglob("*")):
        source = path.relative_to(folder).as_posix()
        if path.is_dir() or "/." in f"/{source}":
            continue
        if path.suffix.lower() not in (".md", ".markdown", ".txt"):
            print(f"Skipped {source!r}: it is not Markdown or text.", file=sys.stderr)
            continue
        try:
            text = text_of(path, encoding)
        except (OSError, ValueError, LookupError) as error:
            raise ValueError(f"Cannot read {source!r}. {error}") from None
        found = [
            Passage(source, heading + part)
            for heading, block in paragraphs_of(text)
            for part in re.findall(PART, block)
        ]
        if not found:
            print(f"Skipped {source!r}: it has no paragraphs.", file=sys.stderr)
        passages += found
    return passages


class Index:
    """BM25 over stemmed words, and over pairs of characters for Chinese."""

    def __init__(self, passages: list[Passage]) -> None:
        self.passages = passages
        self.bm25 = bm25s.BM25()
        self.bm25.index([self.terms(p.text) for p in passages], show_progress=False)

    def terms(self, text: str) -> list[str]:
        text = unicodedata.normalize("NFKC", text).casefold()
        words = re.findall(r"[^\W\u3400-\u9fff]+", text)
        kept = [word for word in words if word not in bm25s.stopwords.STOPWORDS_EN_PLUS]
        stems = Stemmer.Stemmer("english").stemWords(kept)  # one must not be shared by threads
        return stems + re.findall(r"(?=([\u3400-\u9fff]{2}))", text)

    def search(self, query: str, top_k: int = 2) -> list[Passage]:
        scores = self.bm25.get_scores_from_ids(self.bm25.get_tokens_ids(self.terms(query)))
        return [self.passages[at] for at in (-scores).argsort()[:top_k] if scores[at] > 0]


def answering(ai: ail.Runtime, question: str, passages: list[Passage]) -> list[Passage]:
    """Two that the model is sure answer the question or, if it cannot tell, the best found."""
    with ai.decisions() as made:
        for passage in passages:
            ai.judge('The text answers the question "{q}": {text}', q=question, text=passage.text)
    chances = [(each.probabilities or {True: each.value})[True] for each in made]
    pairs = list(zip(passages, chances, strict=True))
    sure = [passage for passage, chance in pairs if chance >= SURE]
    return sure[:2] or [passage for passage, chance in pairs if chance > OFF_THE_POINT][:1]


def retrieve(ai: ail.Runtime, index: Index, question: str, info: QueryInfo) -> list[Passage]:
    with ai.parallel() as p:
        by_question = p.task(index.search, question, top_k=3)
        by_keywords = p.task(index.search, " ".join(info.keywords), top_k=3)
    found = list(dict.fromkeys(by_question + by_keywords))
    ai.show(f"   {len(found)} passages found")
    if useful := answering(ai, question, found):
        return useful
    ai.show("   None answers it, so searching in other words")
    other_words = ai.ask("Say this question in other words, in one line: {q}", q=question)
    return answering(ai, question, [p for p in index.search(other_words) if p not in found])


def reason(ai: ail.Runtime, question: str, reference: str) -> str:
    notes = ""
    for step in ai.plan("Answer in at most three short steps: {q}", q=question)[:3]:
        prompt = "{reference}{notes}\nIn one sentence, from the text above: {step}"
        notes += "\n" + ai.ask(prompt, reference=reference, notes=notes, step=step).strip()
    return notes


def words_of(text: str) -> str:
    words = re.findall(r"\w+", text.casefold())
    return f" {' '.join(words)} "


def numbers_in(text: str) -> set[str]:
    return set(re.findall(r"\d+", unicodedata.normalize("NFKC", text)))


def answer_question(ai: ail.Runtime, index: Index, question: str) -> Answer:
    ai.show("1. Understanding the question")
    info = QueryInfo([], multi_step=False)
    with suppress(ail.ParseError):
        info = ai.extract(question, type=QueryInfo, hint="List the keywords of this question.")

    ai.show("2. Searching")
    useful = retrieve(ai, index, question, info)
    if not useful:
        return Answer(NO_ANSWER, [])
    reference = "\n".join(passage.text for passage in useful)
    sources = sorted({passage.source for passage in useful})

    notes = ""
    if info.multi_step and len(useful) > 1:
        ai.show("   Reasoning over the passages")
        with suppress(ail.ParseError):
            notes = reason(ai, question, reference)

    ai.show("3. Writing the answer, and checking it")
    try:
        with ai.retry(max=3):
            draft = ai.ask(ANSWER, reference=reference, notes=notes, q=question)
            if invented := numbers_in(draft) - numbers_in(f"{reference} {question}"):
                raise ail.ValidationError(f"The context has no number {min(invented)}.", draft)
            if words_of(draft) not in words_of(reference):  # a quote needs no model
                ai.validate(draft, "It is supported by this: {reference}", reference=reference)
            if ai.eval(draft, "It answers the question: {q}", q=question) < OFF_THE_POINT:
                raise ail.ValidationError("It does not answer the question.", draft)
    except ail.ValidationError:
        return Answer(draft, sources, checked=False)
    except ail.ParseError as error:
        return Answer(error.raw, sources, checked=False)
    ai.memory.save(draft, key=f"rag:{question}", tags=["history"])
    return Answer(draft, sources)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("question", nargs="?", default=DEFAULT_QUESTION)
    parser.add_argument("--folder", type=Path, default=Path(__file__).parent / "handbook")
    parser.add_argument(
        "--model", default=DEFAULT_MODEL, help="a hub name, a folder, or the server's name for it"
    )
    parser.add_argument(
        "--base-url", help="an OpenAI-compatible server; without it the model runs here"
    )
    parser.add_argument("--max-tokens", type=int, default=500, help="the longest reply")
    parser.add_argument(
        "--encoding", help="of files that are not UTF-8 and have no byte-order mark"
    )
    args = parser.parse_args()

    try:
        passages = read_passages(args.folder, args.encoding)
    except ValueError as error:
        sys.exit(str(error))
    if not passages:
        sys.exit(f"There is no Markdown or text to read in {args.folder}.")
    try:
        agent = (
            ail.agents.OpenAIAgent(args.model, args.base_url, max_tokens=args.max_tokens)
            if args.base_url
            else ail.agents.LocalAgent(args.model, max_tokens=args.max_tokens)
        )
        with ail.Runtime(agent) as ai:
            ai.show(f"Question: {args.question}")
            answer = answer_question(ai, Index(passages), args.question)
            label = (
                "Answer"
                if answer.checked
                else "No draft passed validation. The last, UNCHECKED draft"
            )
            ai.show(f"\n{label}: {answer.text.strip()}")
            if answer.sources:
                ai.show(f"Sources: {', '.join(answer.sources)}")
    except ail.AIError as error:
        sys.exit(f"{type(error).__name__}: {error}")


if __name__ == "__main__":
    main()
