"""A loaded model that answers lists of requests.

A request with options is scored: one step of the network gives each option's probability. One with
a probe has the network's layers read. Any other gets a reply, which is written token by token.
"""

import gc
import json
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self, cast

import torch

from generation.backends.base import Failure, Reply, Request, Result
from generation.backends.local import batches
from generation.backends.local.linear import use_fast_layers
from generation.backends.local.loading import context_length, load
from generation.backends.local.prefixes import shared_prefix_lengths
from generation.backends.local.probes import run_probe
from generation.backends.local.prompts import Encoded, PromptEncoder, UnusablePrompt
from generation.backends.local.sampling import next_tokens
from generation.backends.names import LOCAL_PREFIX
from persona_core.text.characters import storable
from persona_core.text.thinking import split_thinking


class _Sizes(NamedTuple):
    """How large a batch may be on one kind of device."""

    rows: int
    # Prompt tokens in one batch, padding included.
    generation_tokens: int
    scoring_tokens: int


# A CPU gains nothing from reading more tokens at once, and loses time to padding.
_SIZES = {"cpu": _Sizes(64, 8192, 1024), "cuda": _Sizes(256, 131_072, 16_384)}
_OTHER_SIZES = _Sizes(64, 32_768, 16_384)
# This many requests at a time are sorted by length, and searched for shared prefixes.
_PLANNED_TOGETHER = 1024


_OVERFLOW = Failure(
    "rejected", "The model's numbers overflowed on this device. Try FOIL_DEVICE=cpu."
)
_TOO_LARGE = Failure("rejected", "This prompt alone does not fit in memory.")


@dataclass(eq=False)
class _Sequence:
    """One request on its way through the model."""

    # The request's place in the caller's list.
    index: int
    request: Request
    encoded: Encoded
    # How many of its first tokens it has in common with other prompts.
    prefix_length: int = 0
    # Extra tokens, which are granted once it has reached its limit and is seen to have thought.
    thinking_room: int = 0
    written: list[int] = field(default_factory=list)
    rng: random.Random = field(default_factory=random.Random)

    @property
    def prefix(self) -> tuple[int, ...]:
        return tuple(self.encoded.tokens[: self.prefix_length])

    @property
    def rest(self) -> list[int]:
        """The prompt's tokens after its shared prefix."""
        return self.encoded.tokens[self.prefix_length :]

    def restart(self) -> None:
        """Forget what was written, as after running out of memory, to write the same again."""
        self.written = []
        self.thinking_room = 0
        self.rng = random.Random(self.request.seed)


_Results = Iterator[tuple[_Sequence, Result]]


class LocalModel:
    """A network and its tokenizer, which answer many requests together in batches."""

    def __init__(self, network: Any, tokenizer: Any, name: str = "") -> None:
        self.network = use_fast_layers(network)
        self.tokenizer = tokenizer
        self.name = name
        self._sizes = _SIZES.get(network.device.type, _OTHER_SIZES)
        # It is lowered if memory runs out.
        self.max_rows = self._sizes.rows
        # The extra tokens that a reply may get for thinking. The caller sets it.
        self.thinking_room = 0
        self._encoder_decoder = bool(network.config.is_encoder_decoder)
        self.encoder = PromptEncoder(tokenizer, encoder_decoder=self._encoder_decoder)
        self._context_length = context_length(network, tokenizer)
        self._shares_prefixes = batches.can_share_prefixes(network)
        self._prefixes: dict[tuple[int, ...], batches.Layers] = {}
        end_tokens = network.generation_config.eos_token_id
        if not isinstance(end_tokens, list):
            end_tokens = [end_tokens]
        self._end_tokens = {*end_tokens, tokenizer.eos_token_id}

    @classmethod
    def load(cls, name: str, dtype: torch.dtype | None = None) -> Self:
        """Load the model of this name onto the best device at hand."""
        network, tokenizer = load(name, dtype)
        return cls(network, tokenizer, name=name.removeprefix(LOCAL_PREFIX))

    def complete(self, requests: Sequence[Request]) -> Iterator[tuple[int, Result]]:
        """Yield each request's place in the list with its result, as soon as that is ready."""
        for start in range(0, len(requests), _PLANNED_TOGETHER):
            to_score = []
            to_write = []
            for index, request in enumerate(requests[start : start + _PLANNED_TOGETHER], start):
                try:
                    if request.probe:
                        yield index, self._probe(request)
                    elif request.options:
                        to_score.append(_Sequence(index, request, self._encode(request)))
                    else:
                        to_write.append(_Sequence(index, request, self._encode(request)))
                except UnusablePrompt as error:
                    yield index, Failure("rejected", str(error))
            yield from self._run(to_score)
            yield from self._run(to_write)

    def _probe(self, request: Request) -> Reply:
        """Run a request's probe, and return the findings as a reply in JSON."""
        findings = run_probe(self.network, self._encode, request)
        return Reply(json.dumps(findings), model=self.name)

    def _encode(self, request: Request) -> Encoded:
        """Turn a request into tokens, and refuse a prompt that is empty or too long."""
        encoded = self.encoder.encode(request)
        length = len(encoded.tokens)
        if not length:
            raise UnusablePrompt("The prompt is empty.")
        if length > self._context_length:
            raise UnusablePrompt(
                f"The prompt has {length:,} tokens, and {self.name} reads at most "
                f"{self._context_length:,}. Shorten it, or choose a model with a longer context."
            )
        return encoded

    def _run(self, sequences: list[_Sequence]) -> Iterator[tuple[int, Result]]:
        """Score or write all the sequences, in batches that shrink if memory runs out."""
        self._plan_prefixes(sequences)
        # Longest first, so that a lack of memory shows at once.
        waiting = sorted(sequences, key=lambda sequence: -len(sequence.rest))
        while waiting:
            batch = waiting[: self._rows_for(waiting[0])]
            results = (
                self._score(batch) if batch[0].request.options else self._generate(batch, waiting)
            )
            try:
                for sequence, result in results:
                    waiting.remove(sequence)
                    yield sequence.index, result
                continue
            except (RuntimeError, MemoryError) as error:
                if not _is_out_of_memory(error):
                    raise
            # This is outside the handler, whose traceback would keep the tensors alive.
            self._free_memory()
            if len(batch) > 1:
                self.max_rows = len(batch) // 2
            else:
                yield waiting.pop(0).index, _TOO_LARGE

    def _plan_prefixes(self, sequences: list[_Sequence]) -> None:
        """Choose each sequence's shared prefix, and forget the prefixes that none of them has."""
        if self._shares_prefixes:
            lengths = shared_prefix_lengths([sequence.encoded.tokens for sequence in sequences])
            for sequence, length in zip(sequences, lengths, strict=True):
                sequence.prefix_length = length
        wanted = {sequence.prefix for sequence in sequences}
        for prefix in self._prefixes.keys() - wanted:
            del self._prefixes[prefix]

    def _rows_for(self, longest: _Sequence) -> int:
        """Return how many sequences fit in a batch whose longest is this one."""
        if longest.request.options:
            tokens = self._sizes.scoring_tokens
        else:
            tokens = self._sizes.generation_tokens
        return max(1, min(self.max_rows, tokens // len(longest.rest)))

    def _free_memory(self) -> None:
        """Drop the cached prefixes, and give unused memory back to the device."""
        self._prefixes.clear()
        gc.collect()
        if torch.cuda.is_available():
            torch.cuda.empty_cache()

    @torch.inference_mode()
    def _read_prompts(self, sequences: list[_Sequence]) -> batches.Batch:
        """Run prompts through the network as one batch. Each prefix is read only once."""
        rests = [sequence.rest for sequence in sequences]
        if self._encoder_decoder:
            return batches.EncoderDecoderBatch(self.network, rests)
        needed = {sequence.prefix for sequence in sequences if sequence.prefix_length}
        unread = list(needed - self._prefixes.keys())
        if unread:
            self._prefixes |= zip(unread, batches.read_prefixes(self.network, unread), strict=True)
        prefixes = [self._prefixes.get(sequence.prefix) for sequence in sequences]
        return batches.CausalBatch(self.network, rests, prefixes)

    def _score(self, sequences: list[_Sequence]) -> _Results:
        """Give each sequence the probabilities of its options, from one step of the network."""
        distributions = self._read_prompts(sequences).logits.softmax(dim=-1).cpu()
        for sequence, distribution in zip(sequences, distributions, strict=True):
            if distribution.isnan().any():
                yield sequence, _OVERFLOW
                continue
            request = sequence.request
            chances = distribution[sequence.encoded.option_tokens].tolist()
            probabilities = dict(zip(request.options, chances, strict=True))
            likeliest = max(probabilities, key=probabilities.__getitem__)
            reply = Reply(
                f"{request.prefill} {likeliest}".strip(),
                model=self.name,
                prompt_tokens=len(sequence.encoded.tokens),
                completion_tokens=1,
                probabilities=probabilities,
            )
            yield sequence, reply

    @torch.inference_mode()
    def _generate(self, live: list[_Sequence], waiting: list[_Sequence]) -> _Results:
        """Write replies token by token, and take in waiting sequences as others finish.

        `live` is the start of `waiting`. The caller removes each from `waiting` as it is yielded.
        """
        batch = self._begin_generating(live)
        while True:
            tokens = next_tokens(
                batch.logits.nan_to_num(),
                [sequence.request.temperature for sequence in live],
                [sequence.request.top_p for sequence in live],
                [sequence.rng.random() for sequence in live],
            )
            has_overflowed = batch.logits[:, 0].isnan().tolist()
            unfinished_rows = []
            for row, (sequence, token) in enumerate(zip(live, tokens.tolist(), strict=True)):
                sequence.written.append(token)
                if has_overflowed[row]:
                    yield sequence, _OVERFLOW
                elif token in self._end_tokens or self._check_limit(sequence):
                    yield sequence, self._reply(sequence)
                else:
                    unfinished_rows.append(row)
            if not unfinished_rows:
                return
            if len(unfinished_rows) < len(live):
                batch.keep(torch.tensor(unfinished_rows))
                live = [live[row] for row in unfinished_rows]
                tokens = tokens[unfinished_rows]
            batch.extend(tokens)
            live = self._refill(batch, live, waiting)

    def _refill(
        self, batch: batches.Batch, live: list[_Sequence], waiting: list[_Sequence]
    ) -> list[_Sequence]:
        """Fill a batch's free rows once they are a quarter of it, and return its sequences.

        A step costs nearly as much for a few rows as for many.
        """
        rows = self._rows_for(live[0])
        if not self._shares_prefixes or 4 * len(live) > 3 * rows:
            return live
        added = waiting[len(live) : rows]
        if added:
            added_batch = cast(batches.CausalBatch, self._begin_generating(added))
            cast(batches.CausalBatch, batch).join(added_batch)
        return [*live, *added]

    def _begin_generating(self, sequences: list[_Sequence]) -> batches.Batch:
        for sequence in sequences:
            sequence.restart()
        return self._read_prompts(sequences)

    def _check_limit(self, sequence: _Sequence) -> bool:
        """Tell whether a sequence has reached its limit on tokens, or the end of the context.

        One that reaches its limit and has been thinking is first granted room for that.
        """
        if self.thinking_room and len(sequence.written) == sequence.request.max_tokens:
            _, thinking = self._text_and_thinking(sequence, sequence.written)
            if thinking:
                sequence.thinking_room = self.thinking_room
        prompt_length = 0 if self._encoder_decoder else len(sequence.encoded.tokens)
        left_in_context = self._context_length - prompt_length + 1
        allowed = sequence.request.max_tokens + sequence.thinking_room
        return len(sequence.written) >= min(allowed, left_in_context)

    def _text_and_thinking(self, sequence: _Sequence, tokens: list[int]) -> tuple[str, str]:
        """Decode what a sequence wrote, as its reply and its thinking.

        Special tokens may be what tells the two apart, so those are removed last.
        """
        prefill = sequence.request.prefill
        # Some chat templates open the thinking themselves, in the prompt's last few tokens.
        end_of_prompt = self.tokenizer.decode(sequence.encoded.tokens[-4:])
        opening = "<think>" if end_of_prompt.rstrip().endswith("<think>") else ""
        written = prefill + opening + self.tokenizer.decode(tokens)
        text, thinking = split_thinking(written)
        if text == written:
            return prefill + self.tokenizer.decode(tokens, skip_special_tokens=True), ""
        without_controls = self.encoder.without_controls
        return without_controls(text).strip(), without_controls(thinking).strip()

    def _reply(self, sequence: _Sequence) -> Reply:
        """Return the reply of a sequence that has finished."""
        stopped = sequence.written[-1] in self._end_tokens
        tokens = sequence.written[:-1] if stopped else sequence.written
        text, thinking = self._text_and_thinking(sequence, tokens)
        is_storable = storable(text + thinking) == text + thinking
        return Reply(
            storable(text),
            finish_reason="stop" if stopped else "length",
            thinking=storable(thinking),
            model=self.name,
            prompt_tokens=len(sequence.encoded.tokens),
            completion_tokens=len(sequence.written),
            flags=() if is_storable else ("characters_replaced",),
        )


def _is_out_of_memory(error: Exception) -> bool:
    """Tell whether an error means that memory ran out. Some devices say so only in words."""
    if isinstance(error, MemoryError | torch.OutOfMemoryError):
        return True
    text = str(error).lower()
    return "out of memory" in text or "can't allocate memory" in text
