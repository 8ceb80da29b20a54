"""What a model's tokens cost."""

from collections.abc import Mapping
from operator import mul

from ail._data.errors import ConfigError, require
from ail._data.messages import Usage

Price = tuple[float, float] | tuple[float, float, float] | tuple[float, float, float, float]
Prices = Price | Mapping[str, Price]
"""What a million tokens cost: (input, output, cache read, cache write), or that for each model.

A price of the cache that is left out is that of input.
"""


def check_prices(prices: Prices | None) -> None:
    for rates in (
        prices.values() if isinstance(prices, Mapping) else [] if prices is None else [prices]
    ):
        is_listed = isinstance(rates, tuple | list) and 2 <= len(rates) <= 4
        if not (is_listed and all(isinstance(each, int | float) and each >= 0 for each in rates)):
            raise ConfigError(
                "`prices` is (input, output) or (input, output, cache read, cache write) per "
                "million tokens, or a dict of those by model."
            )


def cost_of(usage: Usage, models: tuple[str, ...], provider: str, prices: Prices | None) -> float:
    """The cost at the user's prices or else the published ones, for the first of `models` known."""
    # Parts may exceed their whole: some servers leave reads out of it, or count a token as both.
    read, sent = usage.cached_tokens, usage.input_tokens
    sent += read if read > sent else 0
    written = min(usage.cache_write_tokens, sent - read)
    for model in models:
        rates = prices.get(model) if isinstance(prices, Mapping) else prices
        if rates is not None:
            counts = (sent - read - written, usage.output_tokens, read, written)
            return float(sum(map(mul, counts, (*rates, rates[0], rates[0])))) / 1e6
    library = require("prices", "genai_prices")
    counted = library.Usage(
        input_tokens=sent,
        output_tokens=usage.output_tokens,
        cache_read_tokens=read,
        cache_write_tokens=written,
        cache_write_1h_tokens=min(usage.hour_write_tokens, written),
        output_reasoning_tokens=min(usage.thinking_tokens, usage.output_tokens),
    )
    for model in models:
        for provider_id in ({"gemini": "google"}.get(provider, provider), None):
            try:
                return float(
                    library.calc_price(counted, model, provider_id=provider_id).total_price
                )
            except LookupError:
                continue
    raise ConfigError(
        f"No price is known for the model {models[0]!r}. Give the budget "
        "prices=(input, output), in money per million tokens."
    )
