"""A loaded model that answers lists of requests."""

import gc
import json
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self, cast

import torch

from generation.backends.base import Failure, Reply, Request, Result
from generation.backends.local import batches
from generation.backends.local.linear import with_fast_layers
from generation.backends.local.loading import context_length, load
from generation.backends.local.prefixes import shared_prefix_lengths
from generation.backends.local.probes import run_probe
from generation.backends.local.prompts import Encoded, PromptEncoder, UnusablePrompt
from generation.backends.local.sampling import next_tokens
from generation.backends.names import LOCAL_PREFIX
from persona_core.text.characters import storable
from persona_core.text.thinking import split_thinking


class _Sizes(NamedTuple):
    rows: int
    # Prompt tokens in one batch, padding included.
    generation_tokens: int
    scoring_tokens: int


# A CPU gains nothing from reading more tokens at once, and loses time to padding.
_SIZES = {"cpu": _Sizes(64, 8192, 1024), "cuda": _Sizes(256, 131_072, 16_384)}
_OTHER_SIZES = _Sizes(64, 32_768, 16_384)
_PLANNED_TOGETHER = 1024


@dataclass(eq=False)
class _Job:
    index: int
    request: Request
    encoded: Encoded
    shared: int = 0
    # Granted once it has reached its limit and is seen to have thought.
    thinking_room: int = 0
    written: list[int] = field(default_factory=list)
    dice: random.Random = field(default_factory=random.Random)

    @property
    def prefix(self) -> tuple[int, ...]:
        return tuple(self.encoded.tokens[: self.shared])

    @property
    def rest(self) -> list[int]:
        return self.encoded.tokens[self.shared :]


class LocalModel:
    def __init__(self, network: Any, tokenizer: Any, name: str = "") -> None:
        self.network, self.tokenizer, self.name = with_fast_layers(network), tokenizer, name
        self._sizes = _SIZES.get(network.device.type, _OTHER_SIZES)
        self.max_rows = self._sizes.rows
        self._encoder_decoder = bool(network.config.is_encoder_decoder)
        self.encoder = PromptEncoder(tokenizer, encoder_decoder=self._encoder_decoder)
        self._context = context_length(network, tokenizer)
        self._shares_prefixes = batches.can_share_prefixes(network)
        self._prefixes: dict[tuple[int, ...], batches.Layers] = {}
        ends = network.generation_config.eos_token_id
        self.thinking_room = 0
        self._ends = {*(ends if isinstance(ends, list) else [ends]), tokenizer.eos_token_id}

    @classmethod
    def load(cls, name: str, dtype: torch.dtype | None = None) -> Self:
        return cls(*load(name, dtype), name=name.removeprefix(LOCAL_PREFIX))

    def complete(self, requests: Sequence[Request]) -> Iterator[tuple[int, Result]]:
        """Each request's place in the list with its result, as soon as that is ready."""
        for start in range(0, len(requests), _PLANNED_TOGETHER):
            jobs = []
            for index, request in enumerate(requests[start : start + _PLANNED_TOGETHER], start):
                try:
                    if request.probe:
                        yield (
                            index,
                            Reply(
                                json.dumps(run_probe(self.network, self._encode, request)),
                                model=self.name,
                            ),
                        )
                    else:
                        jobs.append(_Job(index, request, self._encode(request)))
                except UnusablePrompt as error:
                    yield index, Failure("rejected", str(error))
            yield from self._run([job for job in jobs if job.request.options])
            yield from self._run([job for job in jobs if not job.request.options])

    def _encode(self, request: Request) -> Encoded:
        encoded = self.encoder.encode(request)
        length = len(encoded.tokens)
        if not length:
            raise UnusablePrompt("The prompt is empty.")
        if length > self._context:
            raise UnusablePrompt(
                f"The prompt has {length:,} tokens, and {self.name} reads at most {self._context:,}. "
                "Shorten it, or choose a model with a longer context."
            )
        return encoded

    def _run(self, jobs: list[_Job]) -> Iterator[tuple[int, Result]]:
        if self._shares_prefixes:
            for job, length in zip(
                jobs, shared_prefix_lengths([j.encoded.tokens for j in jobs]), strict=True
            ):
                job.shared = length
        wanted = {job.prefix for job in jobs}
        self._prefixes = {
            prefix: layers for prefix, layers in self._prefixes.items() if prefix in wanted
        }
        # Longest first, so that a lack of memory shows at once.
        waiting = sorted(jobs, key=lambda job: -len(job.rest))
        while waiting:
            batch = waiting[: self._rows_for(waiting[0])]
            try:
                for job, reply in (
                    self._score(batch)
                    if batch[0].request.options
                    else self._generate(batch, waiting)
                ):
                    waiting.remove(job)
                    yield job.index, reply
                continue
            except (RuntimeError, MemoryError) as error:
                if not _is_out_of_memory(error):
                    raise
            self._free_memory()
            if len(batch) > 1:
                self.max_rows = len(batch) // 2
            else:
                yield (
                    waiting.pop(0).index,
                    Failure("rejected", "This prompt alone does not fit in memory."),
                )

    def _rows_for(self, longest: _Job) -> int:
        tokens = (
            self._sizes.scoring_tokens if longest.request.options else self._sizes.generation_tokens
        )
        return max(1, min(self.max_rows, tokens // len(longest.rest)))

    def _free_memory(self) -> None:
        self._prefixes.clear()
        gc.collect()
        if torch.cuda.is_available():
            torch.cuda.empty_cache()

    @torch.inference_mode()
    def _start(self, jobs: list[_Job]) -> batches.Batch:
        if self._encoder_decoder:
            return batches.EncoderDecoderBatch(self.network, [job.rest for job in jobs])
        if missing := list({job.prefix for job in jobs if job.shared} - self._prefixes.keys()):
            self._prefixes |= zip(
                missing, batches.read_prefixes(self.network, missing), strict=True
            )
        prefixes = [self._prefixes.get(job.prefix) for job in jobs]
        return batches.CausalBatch(self.network, [job.rest for job in jobs], prefixes)

    def _score(self, jobs: list[_Job]) -> Iterator[tuple[_Job, Result]]:
        for job, row in zip(jobs, self._start(jobs).logits.softmax(dim=-1).cpu(), strict=True):
            if row.isnan().any():
                yield job, _OVERFLOW
                continue
            chances = dict(
                zip(job.request.options, row[job.encoded.option_tokens].tolist(), strict=True)
            )
            text = f"{job.request.prefill} {max(chances, key=chances.__getitem__)}".strip()
            read = len(job.encoded.tokens)
            yield (
                job,
                Reply(
                    text,
                    model=self.name,
                    prompt_tokens=read,
                    completion_tokens=1,
                    probabilities=chances,
                ),
            )

    @torch.inference_mode()
    def _generate(self, jobs: list[_Job], waiting: list[_Job]) -> Iterator[tuple[_Job, Result]]:
        """Starts with the first of the waiting jobs. The caller removes each from `waiting` as it is yielded."""
        batch, live = self._begin_writing(jobs), jobs
        while True:
            tokens = next_tokens(
                batch.logits.nan_to_num(),
                [job.request.temperature for job in live],
                [job.request.top_p for job in live],
                [job.dice.random() for job in live],
            )
            broken = batch.logits[:, 0].isnan().tolist()
            going_on = []
            for row, (job, token) in enumerate(zip(live, tokens.tolist(), strict=True)):
                job.written.append(token)
                if broken[row]:
                    yield job, _OVERFLOW
                elif token in self._ends or self._has_run_out(job):
                    yield job, self._reply(job)
                else:
                    going_on.append(row)
            if not going_on:
                return
            if len(going_on) < len(live):
                batch.keep(torch.tensor(going_on))
                live, tokens = [live[row] for row in going_on], tokens[going_on]
            batch.extend(tokens)
            # A step costs nearly as much for a few rows as for many, so freed rows are filled again.
            rows = self._rows_for(live[0])
            if (
                self._shares_prefixes
                and 4 * len(live) <= 3 * rows
                and (more := waiting[len(live) : rows])
            ):
                cast(batches.CausalBatch, batch).join(
                    cast(batches.CausalBatch, self._begin_writing(more))
                )
                live = [*live, *more]

    def _begin_writing(self, jobs: list[_Job]) -> batches.Batch:
        for job in jobs:
            job.written, job.thinking_room, job.dice = [], 0, random.Random(job.request.seed)
        return self._start(jobs)

    def _has_run_out(self, job: _Job) -> bool:
        if (
            self.thinking_room
            and len(job.written) == job.request.max_tokens
            and self._split(job, job.written)[1]
        ):
            job.thinking_room = self.thinking_room
        used = 0 if self._encoder_decoder else len(job.encoded.tokens)
        return len(job.written) >= min(
            job.request.max_tokens + job.thinking_room, self._context - used + 1
        )

    def _split(self, job: _Job, tokens: list[int]) -> tuple[str, str]:
        """The reply and the thinking. Special tokens may be what tells them apart, so those are removed last."""
        opened = "<think>" * self.tokenizer.decode(job.encoded.tokens[-4:]).rstrip().endswith(
            "<think>"
        )
        written = job.request.prefill + opened + self.tokenizer.decode(tokens)
        text, thinking = split_thinking(written)
        if text == written:
            return job.request.prefill + self.tokenizer.decode(tokens, skip_special_tokens=True), ""
        return self.encoder.without_controls(text).strip(), self.encoder.without_controls(
            thinking
        ).strip()

    def _reply(self, job: _Job) -> Reply:
        stopped = job.written[-1] in self._ends
        text, thinking = self._split(job, job.written[:-1] if stopped else job.written)
        return Reply(
            storable(text),
            finish_reason="stop" if stopped else "length",
            thinking=storable(thinking),
            model=self.name,
            prompt_tokens=len(job.encoded.tokens),
            completion_tokens=len(job.written),
            flags=() if storable(text + thinking) == text + thinking else ("characters_replaced",),
        )


_OVERFLOW = Failure(
    "rejected", "The model's numbers overflowed on this device. Try FOIL_DEVICE=cpu."
)


def _is_out_of_memory(error: Exception) -> bool:
    said = str(error).lower()
    signs = ("out of memory", "can't allocate memory")
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or any(
        sign in said for sign in signs
    )
