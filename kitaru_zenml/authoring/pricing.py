"""Counts a model request against the checkpoint that made it."""

from __future__ import annotations

from genai_prices import Usage, calc_price

from kitaru_zenml.engine import scopes


def count_request(
    model: str | None, provider: str | None, input_tokens: int, output_tokens: int, **more: int
) -> None:
    """`more` takes genai-prices' other counts, such as `cache_read_tokens`, which `input_tokens` includes."""
    scope = scopes.active.get()
    if scope is None:
        return
    counts = {"input_tokens": input_tokens, "output_tokens": output_tokens}
    counts.update((name, count) for name, count in more.items() if count)
    request = {"model": model, "provider": provider, **counts, "cost_usd": _price(model, provider, counts)}
    scope.notes.setdefault("requests", []).append(request)


def _price(model: str | None, provider: str | None, counts: dict[str, int]) -> float | None:
    """From the table that ships with genai-prices. No request is made."""
    if not (model and any(counts.values())):  # a provider that reports no usage is not therefore free
        return None
    try:
        return float(calc_price(Usage(**counts), model, provider_id=provider).total_price)
    except (LookupError, ValueError):
        return None
