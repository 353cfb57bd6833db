"""A faster way for a CPU to multiply a few rows by a layer's weights."""

from typing import Any

import torch

# For fewer or more rows than these, the usual order is as fast.
_FASTER_FOR_ROWS = range(4, 200)


class _WeightsFirst(torch.nn.Linear):
    """A linear layer that works out the same product, transposed.

    The usual order repacks all the weights at each step, which costs the most.
    """

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        """Apply the layer, in whichever order is faster for this many rows."""
        rows = input.reshape(-1, self.in_features)
        if len(rows) not in _FASTER_FOR_ROWS:
            return super().forward(input)
        output = (self.weight @ rows.T).T.contiguous()
        if self.bias is not None:
            output = output + self.bias
        return output.view(*input.shape[:-1], self.out_features)


def use_fast_layers(network: Any) -> Any:
    """Switch a network's linear layers to the faster order, if it runs in float32 on a CPU."""
    if network.device.type == "cpu" and network.dtype == torch.float32:
        for layer in network.modules():
            if type(layer) is torch.nn.Linear:
                layer.__class__ = _WeightsFirst
    return network
