"""The logit lens and activation patching, for decoder models whose layers can be found.

A residual is the hidden state that a layer passes on. The lens reads it as if it were the last
layer's. Patching replaces it with the one from another prompt, which is called the donor.

An answer of several tokens is scored as the product of its tokens' probabilities, each given the
ones before it, and is patched at the position before each of them.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, NamedTuple

import torch

from generation.backends.base import Request
from generation.backends.local.prefixes import common_length
from generation.backends.local.prompts import Encoded, UnusablePrompt

_FINAL_NORMS = ("norm", "ln_f", "final_layer_norm", "final_layernorm")
Encode = Callable[[Request], Encoded]


class Pass(NamedTuple):
    """What one run of the network shows at an answer's positions."""

    # Layers by positions by width: the residual before each of the answer's tokens.
    residuals: torch.Tensor
    # Positions by vocabulary: the model's own output there.
    log_probabilities: torch.Tensor


class Inside:
    """Reads, and can replace, what passes between a network's layers."""

    def __init__(self, network: Any) -> None:
        self._network = network
        self.layers = _find_layers(network)
        self._norm = _find_final_norm(network.base_model)
        if network.config.is_encoder_decoder or self.layers is None or self._norm is None:
            raise UnusablePrompt(
                "Probes need a decoder model with a stack of layers and a final norm."
            )

    @torch.inference_mode()
    def run(
        self,
        context: Sequence[int],
        answer: Sequence[int],
        patch: tuple[int, torch.Tensor] | None = None,
    ) -> Pass:
        """Run the network on a context and an answer, and record every layer's residual.

        `patch` is a layer's index, and a residual that replaces that layer's.
        """
        residuals: list[torch.Tensor] = []

        def record(_module: Any, _inputs: Any, output: Any) -> None:
            """Keep a layer's residual at the answer's positions, after any patch."""
            hidden_states = output[0] if isinstance(output, tuple) else output
            residual = hidden_states[0, -len(answer) :]
            if patch and patch[0] == len(residuals):
                residual.copy_(patch[1])
            residuals.append(residual.to(self._network.device, copy=True))

        with ExitStack() as hooks:
            for layer in self.layers:
                hooks.enter_context(layer.register_forward_hook(record))
            tokens = torch.tensor([[*context, *answer[:-1]]], device=self._network.device)
            logits = self._network(tokens, use_cache=False).logits[0, -len(answer) :]
        return Pass(torch.stack(residuals), logits.float().log_softmax(-1))

    @torch.inference_mode()
    def lens(self, residuals: torch.Tensor) -> torch.Tensor:
        """Read residuals as if each were the last layer's, and return their log-probabilities."""
        logits = self._network.get_output_embeddings()(self._norm(residuals)).float()
        cap = getattr(self._network.config.get_text_config(), "final_logit_softcapping", None)
        if cap:
            logits = cap * torch.tanh(logits / cap)
        return torch.log_softmax(logits, -1)


def _find_layers(network: Any) -> Any:
    """Return a network's stack of layers, or None if it has none that can be recognised."""
    layer_count = getattr(network.config.get_text_config(), "num_hidden_layers", None)
    for module in network.base_model.modules():
        if isinstance(module, torch.nn.ModuleList) and len(module) == layer_count:
            return module
    return None


def _find_final_norm(decoder: Any) -> Any:
    """Return the norm that follows a decoder's last layer, or None."""
    owners = [decoder, getattr(decoder, "decoder", None), getattr(decoder, "language_model", None)]
    for owner in owners:
        for name in _FINAL_NORMS:
            if hasattr(owner, name):
                return getattr(owner, name)
    return None


def chance_of(log_probabilities: torch.Tensor, answer: Sequence[int]) -> torch.Tensor:
    """Return the probability of a whole answer, from the log-probabilities at its positions."""
    of_its_tokens = log_probabilities[..., range(len(answer)), list(answer)]
    return of_its_tokens.double().sum(-1).exp().cpu()


def split_answer(encode: Encode, request: Request, answer: str) -> tuple[list[int], list[int]]:
    """Return the context's tokens and the answer's.

    They are tokenised together, since a space between them may belong to either.
    """
    without_answer = encode(request).tokens
    with_answer = encode(replace(request, prefill=request.prefill + answer)).tokens
    boundary = common_length(without_answer, with_answer)
    return with_answer[:boundary], with_answer[boundary:]


def run_probe(network: Any, encode: Encode, request: Request) -> dict[str, Any]:
    """Measure the right answer's probability and rank at each layer, before and after the working.

    The request's prefill is the model's working up to its answer, and its probe holds:

    - "candidates": the answers to rank, the right one first;
    - "blank": words that ask for the answer with no working, such as "The answer is";
    - "donor": the messages and prefill whose residuals are patched in, or None for no patching;
    - "depths": the layers to patch, as shares of all the layers.
    """
    probe = request.probe
    assert probe is not None
    inside = Inside(network)
    candidates = probe["candidates"]
    _, right_answer = split_answer(encode, request, candidates[0])
    result: dict[str, Any] = {"answer_tokens": len(right_answer)}

    moments = {"before": replace(request, prefill=probe["blank"] + " "), "after": request}
    views: dict[tuple[int, ...], torch.Tensor] = {}
    for moment, prompt in moments.items():
        chances = []
        for candidate in candidates:
            context, answer = split_answer(encode, prompt, candidate)
            # Candidates that differ only in their last token share one pass.
            key = (len(answer), *context, *answer[:-1])
            if key not in views:
                views[key] = inside.lens(inside.run(context, answer).residuals)
            chances.append(chance_of(views[key], answer))
        ranks = (torch.stack(chances) >= chances[0]).sum(0)
        result[moment] = {"probability": chances[0].tolist(), "rank": ranks.tolist()}
    if probe["donor"]:
        result["patching"] = _patching(inside, encode, request)
    return result


def _patching(inside: Inside, encode: Encode, request: Request) -> list[dict[str, float]]:
    """Measure the right answer's probability with a layer's residual taken from the donor prompt.

    For comparison, each layer is also patched with a random vector of the same length. Returns
    nothing if the answer has another number of tokens after the donor prompt.
    """
    probe = request.probe
    assert probe is not None
    right_answer = probe["candidates"][0]
    context, answer = split_answer(encode, request, right_answer)
    donor_request = replace(request, **probe["donor"])
    donor_context, donor_answer = split_answer(encode, donor_request, right_answer)
    if len(donor_answer) != len(answer):
        return []

    def chance_with(layer: int, residual: torch.Tensor) -> float:
        patched = inside.run(context, answer, (layer, residual))
        return float(chance_of(patched.log_probabilities, answer))

    donor_residuals = inside.run(donor_context, donor_answer).residuals
    rng = torch.Generator().manual_seed(request.seed)
    layers = {max(round(depth * len(inside.layers)), 1) - 1 for depth in probe["depths"]}
    rows = []
    for layer in sorted(layers):
        donated = donor_residuals[layer]
        noise = torch.randn(donated.shape, generator=rng).to(donated.device)
        noise *= donated.float().norm(dim=-1, keepdim=True) / noise.norm(dim=-1, keepdim=True)
        patched = chance_with(layer, donated)
        control = chance_with(layer, noise)
        rows.append({"layer": layer + 1, "patched": patched, "random": control})
    return rows
