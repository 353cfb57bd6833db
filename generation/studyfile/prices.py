"""What a model's tokens cost: the study's figure, or else that of the package genai-prices."""

import importlib.metadata
from collections.abc import Iterator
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
    """Return a model's price, or None if it is unknown, which is never the same as free."""
    if model in design.prices:
        return design.prices[model]
    if provider_for(model).local:
        return _FREE
    return _listed_price(model, date.today())


@cache
def table_name() -> str:
    """Return the name and version of the table of prices, with the day of its last change."""
    last_change = max(day for day in _days_of_changes() if day <= date.today())
    version = importlib.metadata.version("genai-prices")
    return f"genai-prices {version}, with changes up to {last_change}"


def _days_of_changes() -> Iterator[date]:
    """Yield each day from which one of the table's prices applies."""
    for provider in _table().providers:
        for model in provider.models:
            if not isinstance(model.prices, list):
                continue
            for price in model.prices:
                day = getattr(price.constraint, "start_date", None)
                if day:
                    yield day


@cache
def _listed_price(model: str, day: date) -> Price | None:
    """Look a model up in the table. Where its price depends on the hour, this is the highest."""
    service = service_of(model).priced_as
    if not service:
        return None
    try:
        _, entry = _table().find_provider_model(model.partition("/")[2], None, service, None)
    except LookupError:
        return None
    by_hour = [entry.get_prices(datetime.combine(day, time(hour), UTC)) for hour in range(24)]
    input_rate = _highest_rate(by_hour, "input_mtok")
    output_rate = _highest_rate(by_hour, "output_mtok")
    if input_rate is None or output_rate is None:
        return None
    cached_rate = _highest_rate(by_hour, "cache_read_mtok")
    return Price(input=input_rate, output=output_rate, cached_input=cached_rate)


def _highest_rate(prices: list[Any], kind_of_token: str) -> float | None:
    """Return the highest of the prices' rates for one kind of token, if any has one."""
    rates = [getattr(price, kind_of_token, None) for price in prices]
    # Of a tiered rate, the base is taken. Higher tiers begin at prompts of over 100,000 tokens.
    base_rates = [float(getattr(rate, "base", rate)) for rate in rates if rate is not None]
    return max(base_rates, default=None)


def _table() -> Any:
    # It takes most of a second to load.
    from genai_prices.data_snapshot import get_snapshot

    return get_snapshot()
