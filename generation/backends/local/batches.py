"""A batch of prompts in a model: read them, add one token each, drop the finished, take in more.

A prefix is an opening that several prompts share, which is read once. A prompt's rest is what
follows its prefix. `memory` is the network's cache of keys and values, whose tensors have the axes
rows, heads, tokens and width.
"""

import inspect
from collections.abc import Sequence
from functools import cache
from typing import Any, Protocol

import torch
from torch.nn.functional import pad
from transformers.cache_utils import DynamicCache, DynamicLayer

# How many tokens a layer's cache grows by, beyond those that it needs at once.
_SPARE_TOKENS = 64
# The axis along which tokens lie, counted from the last.
_TOKEN_AXIS_OF_A_MASK = -1
_TOKEN_AXIS_OF_A_CACHE = -2

# The keys and values that one prefix leaves in each layer.
Layers = list[tuple[torch.Tensor, torch.Tensor]]


class Batch(Protocol):
    """Sequences that a model continues together, one token at a time."""

    # One row per live sequence: the scores of its next token.
    logits: torch.Tensor

    def extend(self, tokens: torch.Tensor) -> None:
        """Add one token to each sequence, and score the next."""

    def keep(self, rows: torch.Tensor) -> None:
        """Drop every sequence but those in these rows."""


@cache
def _parameter_names(forward: Any) -> frozenset[str]:
    return frozenset(inspect.signature(forward).parameters)


def _forward(network: Any, memory: Any, **inputs: Any) -> tuple[torch.Tensor, Any]:
    """Run the network once. Returns each row's scores for its next token, and the new cache."""
    accepted = _parameter_names(type(network).forward)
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
    """Pad rows of tokens to one width. Returns them, and a mask of the real tokens."""
    width = max(map(len, rows))
    tokens = torch.zeros(len(rows), width, dtype=torch.long)
    mask = torch.zeros_like(tokens)
    for index, row in enumerate(rows):
        columns = slice(width - len(row), width) if left else slice(len(row))
        tokens[index, columns] = torch.tensor(row, dtype=torch.long)
        mask[index, columns] = 1
    return tokens.to(device), mask.to(device)


def can_share_prefixes(network: Any) -> bool:
    """Tell whether a network ignores the padding that lies between a prefix and the rest.

    Sliding windows and recurrent layers count it.
    """
    if network.config.is_encoder_decoder:
        return False
    if "position_ids" not in _parameter_names(type(network).forward):
        return False
    if "local" in getattr(network.config, "attention_layers", ()):
        return False
    layers = DynamicCache(config=network.config).layers
    return all(type(layer) is DynamicLayer for layer in layers)


def read_prefixes(network: Any, prefixes: Sequence[Sequence[int]]) -> list[Layers]:
    """Run prefixes through the network, and return each one's keys and values by layer."""
    layers = CausalBatch(network, prefixes, [None] * len(prefixes)).memory.layers
    cached_prefixes = []
    for row, prefix in enumerate(prefixes):
        start = -len(prefix)
        cached_prefixes.append(
            [(layer.keys[row, :, start:], layer.values[row, :, start:]) for layer in layers]
        )
    return cached_prefixes


class _PreallocatedLayer(DynamicLayer):
    """A layer's cache that keeps room for more tokens.

    The usual one copies itself whole at each token, which soon costs the most.
    """

    keys: Any
    values: Any

    def __init__(self, filled: DynamicLayer) -> None:
        vars(self).update(vars(filled))
        # The larger tensors of which the keys and the values are the beginnings.
        self.buffers: tuple[torch.Tensor, torch.Tensor] | None = None

    def update(
        self, key_states: Any, value_states: Any, *args: Any, **kwargs: Any
    ) -> tuple[Any, Any]:
        """Append the new tokens' keys and values, and return all of them."""
        start = self.keys.shape[2]
        end = start + key_states.shape[2]
        if self.buffers is None or not self._has_room(self.buffers[0], end):
            spare = (0, 0, 0, end - start + _SPARE_TOKENS)
            self.buffers = (pad(self.keys, spare), pad(self.values, spare))
        key_buffer, value_buffer = self.buffers
        key_buffer[:, :, start:end] = key_states
        value_buffer[:, :, start:end] = value_states
        self.keys = key_buffer[:, :, :end]
        self.values = value_buffer[:, :, :end]
        return self.keys, self.values

    def _has_room(self, key_buffer: torch.Tensor, length: int) -> bool:
        # Dropping finished rows gives the layer new tensors, with no room behind them.
        is_in_use = key_buffer.data_ptr() == self.keys.data_ptr()
        return is_in_use and length <= key_buffer.shape[2]


class CausalBatch:
    """A batch in a decoder model, whose prompts may start with prefixes that were read before.

    Each row is laid out as padding, prefix, padding, the rest. Positions skip the padding.
    """

    logits: torch.Tensor

    def __init__(
        self, network: Any, rests: Sequence[Sequence[int]], prefixes: Sequence[Layers | None]
    ) -> None:
        self._network = network
        tokens, self._mask = _padded(rests, network.device, left=True)
        self.memory: Any = None
        if any(prefixes):
            lengths = [_length_of(prefix) for prefix in prefixes]
            placeholders = [[0] * length for length in lengths]
            _, prefix_mask = _padded(placeholders, network.device, left=True)
            self._mask = torch.cat([prefix_mask, self._mask], dim=1)
            self.memory = _cache_of(network, prefixes, max(lengths))
        self._read(tokens)
        if isinstance(self.memory, DynamicCache):
            for index, layer in enumerate(self.memory.layers):
                if type(layer) is DynamicLayer:
                    self.memory.layers[index] = _PreallocatedLayer(layer)

    def extend(self, tokens: torch.Tensor) -> None:
        """Add one token to each sequence, and score the next."""
        self._mask = pad(self._mask, (0, 1), value=1)
        self._read(tokens[:, None].to(self._mask.device))

    def keep(self, rows: torch.Tensor) -> None:
        """Drop every sequence but those in these rows."""
        self._mask = self._mask[rows.to(self._mask.device)]
        self.memory.reorder_cache(rows)

    def join(self, other: "CausalBatch") -> None:
        """Add another batch's rows below these. The network must be able to share prefixes."""
        width = max(_width_in_use(self._mask), _width_in_use(other._mask))
        for layer, added in zip(self.memory.layers, other.memory.layers, strict=True):
            layer.keys = _stacked([layer.keys, added.keys], width, _TOKEN_AXIS_OF_A_CACHE)
            layer.values = _stacked([layer.values, added.values], width, _TOKEN_AXIS_OF_A_CACHE)
            layer.buffers = None
        self._mask = _stacked([self._mask, other._mask], width, _TOKEN_AXIS_OF_A_MASK)
        self.logits = torch.cat([self.logits, other.logits])

    def _read(self, tokens: torch.Tensor) -> None:
        """Run the network on tokens that the mask already covers."""
        positions = (self._mask.cumsum(dim=1) - 1).clamp(min=0)
        self.logits, self.memory = _forward(
            self._network,
            self.memory,
            input_ids=tokens,
            attention_mask=self._mask,
            position_ids=positions[:, -tokens.shape[1] :],
        )


def _length_of(prefix: Layers | None) -> int:
    """Return the number of tokens in a prefix that has been read."""
    if not prefix:
        return 0
    keys, _ = prefix[0]
    return keys.shape[1]


def _width_in_use(mask: torch.Tensor) -> int:
    """Count a mask's columns from the first one that any row still uses, to the last."""
    real_tokens_from_the_right = mask.flip(1).cumsum(dim=1)
    return int(real_tokens_from_the_right.argmax(dim=1).max()) + 1


def _stacked(parts: Sequence[torch.Tensor], width: int, token_axis: int) -> torch.Tensor:
    """Put tensors' rows below each other, each padded on the left or cut there to one width."""
    later_axes = (0, 0) * (-1 - token_axis)
    # Negative padding cuts off the columns that only finished rows used.
    resized = [pad(part, (*later_axes, width - part.shape[token_axis], 0)) for part in parts]
    return torch.cat(resized)


def _cache_of(network: Any, prefixes: Sequence[Layers | None], width: int) -> DynamicCache:
    """Build a cache with a row for each prefix, padded on the left."""
    memory = DynamicCache(config=network.config)
    any_prefix = next(prefix for prefix in prefixes if prefix)
    for layer, samples in enumerate(any_prefix):
        keys, values = (
            sample.new_zeros(len(prefixes), sample.shape[0], width, sample.shape[2])
            for sample in samples
        )
        for row, prefix in enumerate(prefixes):
            if prefix:
                prefix_keys, prefix_values = prefix[layer]
                start = width - prefix_keys.shape[1]
                keys[row, :, start:] = prefix_keys
                values[row, :, start:] = prefix_values
        memory.update(keys, values, layer)
    return memory


class EncoderDecoderBatch:
    """A batch in a model such as T5, whose encoder reads the prompts once."""

    def __init__(self, network: Any, prompts: Sequence[Sequence[int]]) -> None:
        self._network = network
        tokens, self._mask = _padded(prompts, network.device, left=False)
        encoder = network.get_encoder()
        self._encoded = encoder(input_ids=tokens, attention_mask=self._mask).last_hidden_state
        self._memory: Any = None
        self.extend(torch.full((len(prompts),), network.generation_config.decoder_start_token_id))

    def extend(self, tokens: torch.Tensor) -> None:
        """Add one token to each sequence, and score the next."""
        self.logits, self._memory = _forward(
            self._network,
            self._memory,
            encoder_outputs=(self._encoded,),
            attention_mask=self._mask,
            decoder_input_ids=tokens[:, None].to(self._mask.device),
        )

    def keep(self, rows: torch.Tensor) -> None:
        """Drop every sequence but those in these rows."""
        self._mask = self._mask[rows.to(self._mask.device)]
        self._encoded = self._encoded[rows.to(self._encoded.device)]
        self._memory.reorder_cache(rows)
