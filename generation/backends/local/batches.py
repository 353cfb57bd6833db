"""A batch of prompts in a model: read them, add one token each, drop the finished, take in more."""

import inspect
from collections.abc import Sequence
from functools import cache
from typing import Any, Protocol

import torch
from transformers.cache_utils import DynamicCache, DynamicLayer

_SPARE_TOKENS = 64

Layers = list[tuple[torch.Tensor, torch.Tensor]]


class Batch(Protocol):
    # One row per live sequence: the scores of its next token.
    logits: torch.Tensor

    def extend(self, tokens: torch.Tensor) -> None: ...
    def keep(self, rows: torch.Tensor) -> None: ...


@cache
def _parameters(forward: Any) -> frozenset[str]:
    return frozenset(inspect.signature(forward).parameters)


def _forward(network: Any, memory: Any, **inputs: Any) -> tuple[torch.Tensor, Any]:
    accepted = _parameters(type(network).forward)
    inputs["cache" if "cache" in accepted else "past_key_values"] = memory
    if "logits_to_keep" in accepted:
        inputs["logits_to_keep"] = 1
    if "position_ids" not in accepted:
        inputs.pop("position_ids", None)
    output = network(**inputs, use_cache=True)
    return output.logits[:, -1].float(), output.get("cache", output.get("past_key_values"))


def _padded(
    rows: Sequence[Sequence[int]], device: Any, *, left: bool
) -> tuple[torch.Tensor, torch.Tensor]:
    width = max(map(len, rows))
    tokens = torch.zeros(len(rows), width, dtype=torch.long)
    mask = torch.zeros_like(tokens)
    for index, row in enumerate(rows):
        place = slice(width - len(row), width) if left else slice(len(row))
        tokens[index, place], mask[index, place] = torch.tensor(row, dtype=torch.long), 1
    return tokens.to(device), mask.to(device)


def can_share_prefixes(network: Any) -> bool:
    """Sliding windows and recurrent layers count the padding that lies between a prefix and the rest."""
    if network.config.is_encoder_decoder or "position_ids" not in _parameters(
        type(network).forward
    ):
        return False
    layers = DynamicCache(config=network.config).layers
    local = "local" in getattr(network.config, "attention_layers", ())
    return not local and all(type(layer) is DynamicLayer for layer in layers)


def read_prefixes(network: Any, prefixes: Sequence[Sequence[int]]) -> list[Layers]:
    """Each prefix's keys and values, layer by layer."""
    layers = CausalBatch(network, prefixes, [None] * len(prefixes)).memory.layers
    return [
        [
            (layer.keys[row, :, -len(prefix) :], layer.values[row, :, -len(prefix) :])
            for layer in layers
        ]
        for row, prefix in enumerate(prefixes)
    ]


class _RoomyLayer(DynamicLayer):
    """Keeps room for more tokens. The usual layer copies itself whole at each one, which soon costs the most."""

    keys: Any
    values: Any

    def __init__(self, filled: DynamicLayer) -> None:
        vars(self).update(vars(filled))
        self.room: list[torch.Tensor] = []

    def update(
        self, key_states: Any, value_states: Any, *args: Any, **kwargs: Any
    ) -> tuple[Any, Any]:
        start, end = self.keys.shape[2], self.keys.shape[2] + key_states.shape[2]
        # Dropping finished rows gives the layer new tensors, with no room behind them.
        if (
            not self.room
            or self.room[0].data_ptr() != self.keys.data_ptr()
            or end > self.room[0].shape[2]
        ):
            spare = (0, 0, 0, end - start + _SPARE_TOKENS)
            self.room = [torch.nn.functional.pad(part, spare) for part in (self.keys, self.values)]
        self.room[0][:, :, start:end], self.room[1][:, :, start:end] = key_states, value_states
        self.keys, self.values = (part[:, :, :end] for part in self.room)
        return self.keys, self.values


class CausalBatch:
    """Each row is laid out as padding, prefix, padding, the rest; positions skip the padding."""

    def __init__(
        self, network: Any, rests: Sequence[Sequence[int]], prefixes: Sequence[Layers | None]
    ) -> None:
        self._network = network
        tokens, self._mask = _padded(rests, network.device, left=True)
        self.memory: Any = None
        if any(prefixes):
            lengths = [prefix[0][0].shape[1] if prefix else 0 for prefix in prefixes]
            prefix_mask = _padded([[0] * length for length in lengths], network.device, left=True)[
                1
            ]
            self._mask = torch.cat([prefix_mask, self._mask], dim=1)
            self.memory = _stacked(network, prefixes, max(lengths))
        self._read(tokens)
        if isinstance(self.memory, DynamicCache):
            layers = self.memory.layers
            layers[:] = [
                _RoomyLayer(layer) if type(layer) is DynamicLayer else layer for layer in layers
            ]

    def extend(self, tokens: torch.Tensor) -> None:
        self._mask = torch.nn.functional.pad(self._mask, (0, 1), value=1)
        self._read(tokens[:, None].to(self._mask.device))

    def keep(self, rows: torch.Tensor) -> None:
        self._mask = self._mask[rows.to(self._mask.device)]
        self.memory.reorder_cache(rows)

    def join(self, other: "CausalBatch") -> None:
        """Add another batch's rows below these. Only for networks that can share prefixes."""
        width = max(
            int(mask.flip(1).cumsum(dim=1).argmax(dim=1).max()) + 1
            for mask in (self._mask, other._mask)
        )

        def together(
            upper: torch.Tensor, lower: torch.Tensor, after: tuple[int, ...] = (0, 0)
        ) -> torch.Tensor:
            # Negative padding cuts off columns that only finished rows used.
            pad, axis = torch.nn.functional.pad, -1 - len(after) // 2
            return torch.cat(
                [pad(part, (*after, width - part.shape[axis], 0)) for part in (upper, lower)]
            )

        for ours, theirs in zip(self.memory.layers, other.memory.layers, strict=True):
            ours.keys, ours.values = (
                together(ours.keys, theirs.keys),
                together(ours.values, theirs.values),
            )
            ours.room = []
        self._mask = together(self._mask, other._mask, ())
        self.logits: torch.Tensor = torch.cat([self.logits, other.logits])

    def _read(self, tokens: torch.Tensor) -> None:
        positions = (self._mask.cumsum(dim=1) - 1).clamp(min=0)[:, -tokens.shape[1] :]
        self.logits, self.memory = _forward(
            self._network,
            self.memory,
            input_ids=tokens,
            attention_mask=self._mask,
            position_ids=positions,
        )


def _stacked(network: Any, prefixes: Sequence[Layers | None], width: int) -> DynamicCache:
    memory = DynamicCache(config=network.config)
    for index, sample in enumerate(next(filter(None, prefixes))):
        keys, values = (
            part.new_zeros(len(prefixes), part.shape[0], width, part.shape[2]) for part in sample
        )
        for row, prefix in enumerate(prefixes):
            if prefix:
                start = width - prefix[index][0].shape[1]
                keys[row, :, start:], values[row, :, start:] = prefix[index]
        memory.update(keys, values, index)
    return memory


class EncoderDecoderBatch:
    def __init__(self, network: Any, prompts: Sequence[Sequence[int]]) -> None:
        self._network = network
        tokens, self._mask = _padded(prompts, network.device, left=False)
        self._encoded = network.get_encoder()(
            input_ids=tokens, attention_mask=self._mask
        ).last_hidden_state
        self._memory: Any = None
        self.extend(torch.full((len(prompts),), network.generation_config.decoder_start_token_id))

    def extend(self, tokens: torch.Tensor) -> None:
        self.logits, self._memory = _forward(
            self._network,
            self._memory,
            encoder_outputs=(self._encoded,),
            attention_mask=self._mask,
            decoder_input_ids=tokens[:, None].to(self._mask.device),
        )

    def keep(self, rows: torch.Tensor) -> None:
        self._mask = self._mask[rows.to(self._mask.device)]
        self._encoded = self._encoded[rows.to(self._encoded.device)]
        self._memory.reorder_cache(rows)
