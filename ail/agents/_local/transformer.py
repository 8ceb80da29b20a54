"""Generation and scoring with a transformers model. Importing this loads torch."""

import copy
import functools
import itertools
import json
import re
from collections.abc import Callable
from threading import Event
from typing import Any, TypeVar

import llguidance
import llguidance.hf
import torch
import transformers

from ail._data.errors import AgentError, ConfigError, ContextOverflowError
from ail._data.messages import JSONSchema, Reply, Request, Usage
from ail.agents._strict import GRAMMAR, strict_schema

# The latest prompt is always kept, and earlier ones within both limits.
CACHED_PROMPTS = 24
CACHED_TOKENS = 8_192
CHUNK_TOKENS = 512
REPETITION_PENALTY = 1.1
COLDEST = 1e-4  # dividing by a lower temperature could overflow
_ESCAPE = "\U0010fffd"  # a private-use character

F = TypeVar("F")
_inference: Callable[[F], F] = torch.inference_mode()


def _load(name: str, device: str | None) -> tuple[Any, Any]:
    """A tokenizer and a model from the hub or a folder."""
    place = torch.device(
        device or torch.accelerator.current_accelerator(check_available=True) or "cpu"
    )
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        # Half precision is emulated on most CPUs, and several times slower.
        dtype = torch.float32 if place.type == "cpu" else "auto"
        model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=dtype)
    except (OSError, ValueError) as error:
        raise ConfigError(f"The model {name!r} could not be loaded: {error}") from error
    if place.type == "cpu" and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512"):
        for layer in model.modules():
            if type(layer) is torch.nn.Linear:
                layer.forward = functools.partial(_by_onednn, layer.weight, layer.bias)
    return tokenizer, model.to(place).eval()


def _by_onednn(weight: torch.Tensor, bias: torch.Tensor | None, x: torch.Tensor) -> torch.Tensor:
    """A linear layer. torch would use MKL, which takes nearly twice as long on AMD processors."""
    return torch.nn.functional.linear(x.to_mkldnn(), weight, bias).to_dense()


class _Prefix:
    """Tokens, and the attention cache computed for them."""

    def __init__(self, cache: Any) -> None:
        self.ids: list[int] = []
        self.cache = cache

    def shared_with(self, ids: list[int]) -> int:
        pairs = zip(self.ids, ids, strict=False)
        return sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))

    def truncate(self, length: int) -> None:
        if extra := self.cache.get_seq_length() - length:
            self.cache.crop(-extra)
        del self.ids[length:]


class Transformer:
    """Not thread-safe."""

    def __init__(self, name: str, device: str | None) -> None:
        self._tokenizer, self._model = _load(name, device)
        if not self._tokenizer.chat_template:
            raise ConfigError(f"{name!r} has no chat template. Use an instruction-tuned model.")
        config = self._model.config.get_text_config()
        layers = set(getattr(config, "layer_types", None) or ())
        # Sliding-window and recurrent layers forget, so their caches cannot be cut back or forked.
        self.can_rewind = layers == {"full_attention"} or not (
            layers or getattr(config, "sliding_window", None)
        )
        self._window: int = getattr(config, "max_position_embeddings", 1 << 20)
        ends = self._model.generation_config.eos_token_id
        self._ends = {
            self._tokenizer.eos_token_id,
            *(ends if isinstance(ends, list) else [ends]),
        } - {None}
        added = self._tokenizer.added_tokens_decoder.values()
        self._special = re.compile(
            "|".join([_ESCAPE, *(re.escape(t.content) for t in added if t.special)])
        )
        self._prefixes: list[_Prefix] = []

    def _encode(self, text: str, literal: bool = True) -> list[int]:
        return list(
            self._tokenizer.encode(text, add_special_tokens=False, split_special_tokens=literal)
        )

    def _prompt(self, request: Request) -> list[int]:
        """The prompt's tokens. A control token spelled out in a message stays plain text."""
        spelled: list[str] = []

        def escape(found: re.Match[str]) -> str:
            spelled.append(found[0])
            return f"{_ESCAPE}{len(spelled) - 1}{_ESCAPE}"

        chat = [
            {"role": m.role, "content": self._special.sub(escape, m.content)}
            for m in request.messages
        ]
        text = self._tokenizer.apply_chat_template(
            chat, add_generation_prompt=True, tokenize=False, enable_thinking=False
        )
        ids: list[int] = []
        for index, part in enumerate(text.split(_ESCAPE)):
            ids += (
                self._encode(spelled[int(part)]) if index % 2 else self._encode(part, literal=False)
            )
        if len(ids) >= self._window:
            raise ContextOverflowError(
                f"The prompt has {len(ids)} tokens, and the context window is {self._window}."
            )
        return ids

    def _start(self, ids: list[int], abandoned: Event) -> tuple[_Prefix, torch.Tensor, int]:
        """Read a prompt. Returns its prefix, the next token's logits, and the tokens reused."""
        shared = [prefix.shared_with(ids[:-1]) for prefix in self._prefixes]
        reused = max(shared, default=0) if self.can_rewind else 0
        prefix = _Prefix(transformers.DynamicCache(config=self._model.config))
        if reused:
            # It leaves the list while in use, so that an interrupted call leaves no broken cache.
            prefix = self._prefixes.pop(shared.index(reused))
            if reused < len(prefix.ids) - 1 and (
                reused < len(prefix.ids) // 2 or len(prefix.ids) < CHUNK_TOKENS
            ):
                self._prefixes.append(prefix)
                prefix = copy.deepcopy(prefix)
            prefix.truncate(reused)
        for at in range(reused, len(ids), CHUNK_TOKENS):
            logits = self._extend(prefix, ids[at : at + CHUNK_TOKENS], abandoned)
        return prefix, logits, reused

    def _keep(self, prefix: _Prefix) -> None:
        if self.can_rewind:
            earlier = self._prefixes[1 - CACHED_PROMPTS :]
            while sum(len(each.ids) for each in earlier) > CACHED_TOKENS:
                del earlier[0]
            self._prefixes = [*earlier, prefix]

    def _extend(self, prefix: _Prefix, ids: list[int], abandoned: Event) -> torch.Tensor:
        if abandoned.is_set():
            raise AgentError("The call was abandoned.")
        output = self._model(self._tensor([ids]), cache=prefix.cache, logits_to_keep=1)
        prefix.ids += ids
        logits: torch.Tensor = output.logits[0, -1].float()
        return logits

    def _tensor(self, rows: object) -> torch.Tensor:
        return torch.tensor(rows, device=self._model.device)

    @_inference
    def first_token(self, request: Request, abandoned: Event) -> Reply:
        """How likely the reply is to start with each choice, in any of its usual spellings."""
        ids = self._prompt(request)
        prefix, logits, reused = self._start(ids, abandoned)
        self._keep(prefix)
        logprobs, scores = logits.log_softmax(-1), []
        for choice in request.choices:
            spellings = [self._encode(s) for s in {choice, choice.lower(), choice.capitalize()}]
            tokens = {each[0] for each in spellings if len(each) == 1} or {self._encode(choice)[-1]}
            scores.append(logprobs[list(tokens)].logsumexp(0).item())
        return Reply(finish="length", logprobs=tuple(scores), usage=Usage(len(ids), 1, reused))

    @_inference
    def score(self, request: Request, abandoned: Event) -> Reply:
        """The log-probability of each choice after the prefill."""
        ids = self._prompt(request) + self._encode(request.prefill or "")
        endings = [self._encode(choice or " ")[: request.max_tokens] for choice in request.choices]
        if len(ids) + max(map(len, endings)) > self._window:
            raise ContextOverflowError("An option does not fit in the model's context window.")
        prefix, logits, reused = self._start(ids, abandoned)
        first, scores, batch = logits.log_softmax(-1), [], []
        for index, ending in enumerate(endings, 1):
            batch.append(ending)
            if sum(map(len, batch)) >= CHUNK_TOKENS // 2 or index == len(endings):
                if abandoned.is_set():
                    break
                rests = self._continuations(prefix, batch)
                scores += [
                    first[each[0]].item() + rest for each, rest in zip(batch, rests, strict=True)
                ]
                batch = []
        self._keep(prefix)
        return Reply(
            logprobs=tuple(scores), usage=Usage(len(ids) + sum(map(len, endings)), 0, reused)
        )

    def _continuations(self, prefix: _Prefix, endings: list[list[int]]) -> list[float]:
        """Scores each ending after its first token, in one pass, each seeing only the prefix."""
        if max(map(len, endings)) == 1:
            return [0.0] * len(endings)
        length = len(prefix.ids)
        owners = self._tensor([index for index, ending in enumerate(endings) for _ in ending])
        offsets = self._tensor([offset for ending in endings for offset in range(len(ending))])
        tokens = self._tensor([token for ending in endings for token in ending])
        own = (owners[:, None] == owners) & (offsets[:, None] >= offsets)
        visible = torch.cat([own.new_ones(len(tokens), length), own], dim=1)
        mask = torch.zeros_like(visible, dtype=self._model.dtype).masked_fill(~visible, -torch.inf)
        output = self._model(
            tokens[None],
            cache=prefix.cache,
            attention_mask=mask[None, None],
            position_ids=offsets[None] + length,
        )
        prefix.truncate(length)
        following = output.logits[0, :-1].float().log_softmax(-1).gather(1, tokens[1:, None])[:, 0]
        totals = following.new_zeros(len(endings)).index_add(
            0, owners[1:], following * (offsets[1:] > 0)
        )
        return list(totals.tolist())

    @_inference
    def generate(
        self,
        request: Request,
        abandoned: Event,
        temperature: float,
        limit: int,
        emit: Callable[[str], None] | None,
    ) -> Reply:
        ids = self._prompt(request)
        grammar = self._grammar(request.schema) if request.schema else None
        prefix, logits, reused = self._start(ids, abandoned)
        written: list[int] = []
        shown, finished = "", False
        while len(written) < min(limit, self._window - len(ids)):
            if grammar:
                allowed = torch.frombuffer(
                    bytearray(grammar.compute_logit_bias()), dtype=torch.uint8
                )
                logits = logits.masked_fill(allowed.to(logits.device) == 0, -torch.inf)
            elif written:  # small models otherwise repeat a sentence until they are cut off
                seen = logits[written]
                logits[written] = torch.where(
                    seen > 0, seen / REPETITION_PENALTY, seen * REPETITION_PENALTY
                )
            if temperature < COLDEST:
                new = [int(logits.argmax())]
            else:
                new = [int(torch.multinomial((logits / temperature).softmax(-1), 1))]
            if finished := new[0] in self._ends:
                break
            if grammar:
                grammar.consume_tokens(new)
                forced = grammar.compute_ff_tokens()
                grammar.consume_tokens(forced)
                new += forced
            written += new
            if emit and not (text := self._decode(written)).endswith("\ufffd"):
                emit(text[len(shown) :])
                shown = text
            if grammar and (finished := grammar.is_stopped()):
                break
            logits = self._extend(prefix, new, abandoned)
        self._keep(prefix)
        if grammar and grammar.is_error():
            raise AgentError(f"Constrained decoding failed: {grammar.get_error()[:300]}")
        usage = Usage(len(ids), len(written), reused)
        return Reply(self._decode(written), "stop" if finished else "length", usage=usage)

    def _decode(self, ids: list[int]) -> str:
        return str(
            self._tokenizer.decode(
                ids, skip_special_tokens=True, clean_up_tokenization_spaces=False
            )
        )

    @functools.cached_property
    def _vocabulary(self) -> llguidance.LLTokenizer:
        size = self._model.get_output_embeddings().weight.shape[0]
        return llguidance.hf.from_tokenizer(self._tokenizer, size, sorted(self._ends))

    def _grammar(self, schema: JSONSchema) -> llguidance.LLMatcher | None:
        options: Any = {
            "whitespace_flexible": False,
            "item_separator": ", ",
            "key_separator": ": ",
            "coerce_one_of": True,
            "lenient": True,
        }
        text = json.dumps(strict_schema(schema, GRAMMAR) or schema)
        grammar = llguidance.LLMatcher.grammar_from_json_schema(text, overrides=options)
        matcher = llguidance.LLMatcher(self._vocabulary, grammar, log_level=0)
        # What the library cannot express is still asked for in the prompt, and checked on reading.
        return None if matcher.is_error() else matcher
