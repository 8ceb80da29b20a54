"""What a model's tokens cost."""

from collections.abc import Mapping

from ail._data.errors import ConfigError, require
from ail._data.messages import Usage

Price = tuple[float, float]
Prices = Price | Mapping[str, Price]
"""The price of a million input and a million output tokens: one pair, or a pair for each model."""


def check_prices(prices: Prices | None) -> None:
    for pair in (
        prices.values() if isinstance(prices, Mapping) else [] if prices is None else [prices]
    ):
        is_pair = isinstance(pair, tuple | list) and len(pair) == 2
        if not (is_pair and all(isinstance(each, int | float) and each >= 0 for each in pair)):
            raise ConfigError(
                "`prices` is (input, output) per million tokens, or a dict of those by model."
            )


def cost_of(usage: Usage, models: tuple[str, ...], provider: str, prices: Prices | None) -> float:
    """The cost at the user's prices or else the published ones, for the first of `models` known."""
    for model in models:
        pair = prices.get(model) if isinstance(prices, Mapping) else prices
        if pair is not None:
            return (usage.input_tokens * pair[0] + usage.output_tokens * pair[1]) / 1e6
    library = require("prices", "genai_prices")
    counted = library.Usage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cached_tokens,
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
