"""What Foil chose for a model where the study file is silent."""

from collections.abc import Iterator
from typing import Any

from typing_extensions import TypedDict

from generation.backends.parameters import in_words


class Setup(TypedDict, total=False):
    """Foil's choices for one model in one study. They are stored, so that they never change."""

    # Whether the model had answered before choices were recorded. It then goes on as it began.
    older: bool
    # The parameters that stop it from thinking; empty if its thinking is left alone.
    off_switch: dict[str, Any]
    # The tokens that are added to each limit, for a model that thinks.
    thinking_room: int
    # Where a local model runs, and in which precision.
    device: str
    dtype: str
    # What its chat template is told today's date is.
    date: str
    # Whether its chat template would add a system prompt unasked.
    adds_a_persona: bool


def describe_setup(model: str, setup: Setup) -> Iterator[str]:
    """Yield a sentence for the methods about each choice that Foil made for a model."""
    if "dtype" in setup:
        yield (
            f"{model} computes in {setup['dtype']}, "
            f"which was chosen for the device {setup.get('device')}."
        )
    if setup.get("off_switch"):
        yield (
            f"Unless the study says otherwise, the thinking of {model} "
            f"was turned off with {in_words(setup['off_switch'])}."
        )
    if setup.get("thinking_room"):
        yield (
            f"Where {model} thought before it answered, "
            f"it was allowed {setup['thinking_room']:,} more tokens for that."
        )
    if setup.get("adds_a_persona") and not setup.get("older"):
        yield f"The chat template of {model} was kept from adding a system prompt of its own."
    if setup.get("date"):
        yield f"The chat template of {model} states the date, which was fixed at {setup['date']}."
