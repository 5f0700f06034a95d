"""Signals from comparing a value with what is known of such values."""

import math
import re
from collections.abc import Collection, Iterable

from confidence_ledger import checks
from confidence_ledger.score import RedFlag
from confidence_ledger.signals.presence import nearly_alike, words

_FEWEST_CONFIRMED = 5


def corner_case(value: object, known: Iterable[object]) -> float:
    """Return a red flag for a case known to go wrong, 0.7 for a near miss, and 1 for no match."""
    if isinstance(known, str):
        raise TypeError(f"known must be a list of cases, as in [{known!r}]")
    cases = list(known)
    if value in cases or str(value) in map(str, cases):
        return RedFlag(0.1, "it is a known corner case")
    spelled = " ".join(words(str(value)))
    return 0.7 if any(nearly_alike(spelled, " ".join(words(str(c)))) for c in cases) else 1.0


def format_conformance(value: object, pattern: str | re.Pattern[str] | None) -> float | None:
    """Return 1 if the whole value matches, a red flag if not, and None without a pattern."""
    if pattern is None:
        return None
    if value is not None and re.fullmatch(pattern, str(value)):
        return 1.0
    return RedFlag(0.0, "the format is broken")


def outlier(
    value: float, confirmed: Iterable[float] = (), plausible: tuple[float, float] | None = None
) -> float | None:
    """Judge a number by its distance from confirmed ones, in standard deviations.

    Return 1 within one, 0.9 to two, 0.7 to three, 0.2 beyond, and a red flag outside `plausible`.
    Fewer than five confirmed values give no spread to judge by, and so None.
    """
    value = checks.number(value, "value")
    low, high = plausible or (-math.inf, math.inf)
    if not low <= high:
        raise ValueError(f"plausible must be (low, high), not {plausible!r}")
    if not math.isfinite(value) or not low <= value <= high:
        return RedFlag(0.0, f"{value:g} is not a plausible value")
    known = [checks.number(number, "a confirmed value") for number in confirmed]
    if not all(map(math.isfinite, known)):
        raise ValueError("confirmed values must be finite")
    if len(known) < _FEWEST_CONFIRMED:
        return None
    mean = math.fsum(known) / len(known)
    deviation = math.sqrt(math.fsum((number - mean) ** 2 for number in known) / (len(known) - 1))
    for deviations, signal in ((1, 1.0), (2, 0.9), (3, 0.7)):
        if abs(value - mean) <= deviations * deviation or math.isclose(value, mean):
            return signal
    return 0.2


def known_category(value: object, seen: Collection[object]) -> float | None:
    """Return 1 for a category confirmed before, 0.3 for a new one, and None while none is."""
    if isinstance(seen, str):
        raise TypeError(f"seen must be a collection of categories, as in [{seen!r}]")
    if len(seen) == 0:
        return None
    return 1.0 if value in seen else 0.3
