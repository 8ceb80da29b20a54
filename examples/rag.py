"""Answers a question from a folder of Markdown or text files, and names its sources.

python examples/rag.py
python examples/rag.py "When is it open?" --folder notes
python examples/rag.py "..." --base-url http://127.0.0.1:8080/v1 --model my-model
"""

import argparse
import re
import sys
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import bm25s
import Stemmer
from charset_normalizer import from_path

import ail

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
DEFAULT_QUESTION = "How much does a late tool cost?"
PASSAGE_CHARS = 800
SURE = 0.8
OFF_THE_POINT = 0.25
RIVAL_WITHIN = 0.01  # a small model mixes two passages up, so a second must be as good as the first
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


def read_passages(folder: Path) -> list[Passage]:
    """Each paragraph under its heading."""
    passages = []
    for path in sorted(folder.rglob("*")):
        if path.suffix.lower() not in (".md", ".markdown", ".txt") or not path.is_file():
            continue
        text, heading = str(from_path(path).best() or "").replace("\r\n", "\n"), ""
        for block in re.split(r"\n\s*\n|^(#+ .*)$", text, flags=re.MULTILINE):
            block = " ".join((block or "").split())
            if re.match("#+ ", block):
                heading = block.lstrip("# ") + ": "
                continue
            for part in re.findall(
                rf"\S.{{0,{PASSAGE_CHARS}}}(?:$|[.!?](?= )|[。！？])|\S.{{0,{PASSAGE_CHARS}}}",
                block,
            ):
                passages.append(Passage(path.relative_to(folder).as_posix(), heading + part))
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
    """The passages that the model is sure answer the question, the surest first."""
    with ai.decisions() as made:
        for passage in passages:
            ai.judge('The text answers the question "{q}": {text}', q=question, text=passage.text)
    chances = {p: d.value * (d.probability or 1) for p, d in zip(passages, made, strict=True)}
    needed = max([SURE, *(chance - RIVAL_WITHIN for chance in chances.values())])
    return sorted((p for p in passages if chances[p] >= needed), key=lambda p: -chances[p])[:2]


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
    args = parser.parse_args()

    passages = read_passages(args.folder)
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
