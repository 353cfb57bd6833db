"""The logit lens and activation patching, for decoder models whose layers can be found.

An answer of several tokens is scored as the product of its tokens' probabilities, each given the ones before
it, and is patched at the position before each of them.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, NamedTuple

import torch

from generation.backends.base import Request
from generation.backends.local.prompts import Encoded, UnusablePrompt

_FINAL_NORMS = ("norm", "ln_f", "final_layer_norm", "final_layernorm")
Encode = Callable[[Request], Encoded]


class Pass(NamedTuple):
    # Layers by positions by width: the residual before each of the answer's tokens.
    residuals: torch.Tensor
    # Positions by vocabulary: the model's own output there.
    log_probabilities: torch.Tensor


class Inside:
    def __init__(self, network: Any) -> None:
        self._network, decoder = network, network.base_model
        count = getattr(network.config.get_text_config(), "num_hidden_layers", None)
        stacks = (
            m for m in decoder.modules() if isinstance(m, torch.nn.ModuleList) and len(m) == count
        )
        owners = (
            decoder,
            getattr(decoder, "decoder", None),
            getattr(decoder, "language_model", None),
        )
        norms = (
            getattr(owner, name)
            for owner in owners
            for name in _FINAL_NORMS
            if hasattr(owner, name)
        )
        self.layers: Any = next(stacks, None)
        self._norm: Any = next(norms, None)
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
        seen: list[torch.Tensor] = []

        def watch(_module: Any, _inputs: Any, output: Any) -> None:
            residual = (output[0] if isinstance(output, tuple) else output)[0, -len(answer) :]
            if patch and patch[0] == len(seen):
                residual.copy_(patch[1])
            seen.append(residual.to(self._network.device, copy=True))

        with ExitStack() as hooks:
            for layer in self.layers:
                hooks.enter_context(layer.register_forward_hook(watch))
            tokens = torch.tensor([[*context, *answer[:-1]]], device=self._network.device)
            logits = self._network(tokens, use_cache=False).logits[0, -len(answer) :]
        return Pass(torch.stack(seen), logits.float().log_softmax(-1))

    @torch.inference_mode()
    def lens(self, residuals: torch.Tensor) -> torch.Tensor:
        logits = self._network.get_output_embeddings()(self._norm(residuals)).float()
        if cap := getattr(self._network.config.get_text_config(), "final_logit_softcapping", None):
            logits = cap * torch.tanh(logits / cap)
        return torch.log_softmax(logits, -1)


def chance_of(log_probabilities: torch.Tensor, answer: Sequence[int]) -> torch.Tensor:
    return log_probabilities[..., range(len(answer)), list(answer)].double().sum(-1).exp().cpu()


def split_answer(encode: Encode, request: Request, answer: str) -> tuple[list[int], list[int]]:
    """The context's tokens and the answer's. Tokenised together, since a space may belong to either."""
    before = encode(request).tokens
    whole = encode(replace(request, prefill=request.prefill + answer)).tokens
    shared = next(
        (i for i, (a, b) in enumerate(zip(before, whole, strict=False)) if a != b), len(before)
    )
    return whole[:shared], whole[shared:]


def run_probe(network: Any, encode: Encode, request: Request) -> dict[str, Any]:
    assert request.probe is not None
    inside, probe, candidates = Inside(network), request.probe, request.probe["candidates"]
    result: dict[str, Any] = {"answer_tokens": len(split_answer(encode, request, candidates[0])[1])}
    passes: dict[tuple[int, ...], torch.Tensor] = {}
    for moment, asked in (
        ("before", replace(request, prefill=probe["blank"] + " ")),
        ("after", request),
    ):
        chances = []
        for context, answer in (split_answer(encode, asked, candidate) for candidate in candidates):
            # Candidates that differ only in their last token share one pass.
            if (key := (len(answer), *context, *answer[:-1])) not in passes:
                passes[key] = inside.lens(inside.run(context, answer).residuals)
            chances.append(chance_of(passes[key], answer))
        ranks = (torch.stack(chances) >= chances[0]).sum(0)
        result[moment] = {"probability": chances[0].tolist(), "rank": ranks.tolist()}
    if probe["donor"]:
        result["patching"] = _patching(inside, encode, request)
    return result


def _patching(inside: Inside, encode: Encode, request: Request) -> list[dict[str, float]]:
    assert request.probe is not None
    context, answer = split_answer(encode, request, request.probe["candidates"][0])
    donor_context, donor_answer = split_answer(
        encode, replace(request, **request.probe["donor"]), request.probe["candidates"][0]
    )
    if len(donor_answer) != len(answer):
        return []
    donor, dice, rows = (
        inside.run(donor_context, donor_answer).residuals,
        torch.Generator().manual_seed(request.seed),
        [],
    )
    for layer in sorted(
        {max(round(depth * len(inside.layers)), 1) - 1 for depth in request.probe["depths"]}
    ):
        noise = torch.randn(donor[layer].shape, generator=dice).to(donor.device)
        noise *= donor[layer].float().norm(dim=-1, keepdim=True) / noise.norm(dim=-1, keepdim=True)
        patched, control = (
            float(chance_of(inside.run(context, answer, (layer, v)).log_probabilities, answer))
            for v in (donor[layer], noise)
        )
        rows.append({"layer": layer + 1, "patched": patched, "random": control})
    return rows
