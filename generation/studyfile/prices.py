"""What a model's tokens cost: the study's own figure, or else that of the table in the package genai-prices."""

import importlib.metadata
from datetime import UTC, date, datetime, time
from functools import cache
from typing import Any

from generation.backends.names import service_of
from generation.backends.providers import provider_for
from generation.studyfile.spec import Design, Price

# The share of the price that a call in a batch costs.
BATCH_SHARE = 0.5
_FREE = Price(input=0, output=0)


def price_of(design: Design, model: str) -> Price | None:
    """None if it is unknown, which is never the same as free."""
    if model in design.prices:
        return design.prices[model]
    return _FREE if provider_for(model).local else _listed(model, date.today())


@cache
def table_name() -> str:
    """The table has no date of its own, so it is dated by the last change of price that it knows of."""
    conditional = (
        each
        for p in _table().providers
        for m in p.models
        if isinstance(m.prices, list)
        for each in m.prices
    )
    changes = (getattr(each.constraint, "start_date", None) for each in conditional)
    last = max(day for day in changes if day and day <= date.today())
    return f"genai-prices {importlib.metadata.version('genai-prices')}, with changes up to {last}"


@cache
def _listed(model: str, day: date) -> Price | None:
    if not (service := service_of(model).priced_as):
        return None
    try:
        entry = _table().find_provider_model(model.partition("/")[2], None, service, None)[1]
    except LookupError:
        return None
    # Where the price depends on the hour, the highest.
    hourly = [entry.get_prices(datetime.combine(day, time(hour), UTC)) for hour in range(24)]
    figures = {
        ours: max(
            (_base(rate) for each in hourly if (rate := getattr(each, theirs, None)) is not None),
            default=None,
        )
        for ours, theirs in (
            ("input", "input_mtok"),
            ("output", "output_mtok"),
            ("cached_input", "cache_read_mtok"),
        )
    }
    return None if None in (figures["input"], figures["output"]) else Price.model_validate(figures)


def _base(rate: Any) -> float:
    """Higher tiers begin at prompts of over 100,000 tokens."""
    return float(getattr(rate, "base", rate))


def _table() -> Any:
    # It takes most of a second to load.
    from genai_prices.data_snapshot import get_snapshot

    return get_snapshot()
