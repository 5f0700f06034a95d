"""Checks on what callers pass in, so that a bad value fails at the call and not that night."""

import unicodedata
from collections.abc import Mapping
from datetime import UTC, datetime
from math import inf

#: The most characters in a name. Names are printed in reports, alerts and metrics.
LONGEST_NAME = 200
_CONTROL = frozenset(map(chr, (*range(0x20), *range(0x7F, 0xA0))))


def number(value: object, what: str) -> float:
    """Return a number of any type, NumPy's included, as a float. Text is never a number."""
    if isinstance(value, (str, bytes)) or not hasattr(value, "__float__"):
        raise TypeError(f"{what} must be a number, not {value!r}")
    return float(value)


def fraction(value: object, what: str) -> float:
    """Return `value` as a float from 0 to 1, or raise. NaN fails both comparisons."""
    share = number(value, what)
    if not 0.0 <= share <= 1.0:
        raise ValueError(f"{what} must be from 0 to 1, not {value!r}")
    return share


def finite(value: object, what: str) -> float:
    """Return `value` as a float that is neither infinite nor NaN, or raise."""
    checked = number(value, what)
    if not -inf < checked < inf:
        raise ValueError(f"{what} must be a finite number, or None if missing, not {value!r}")
    return checked


def claim(value: object, what: str) -> float:
    """Return a claim from 0 to 1. One that is a hair outside, as from a softmax, is clipped."""
    share = number(value, what)
    if 0.0 <= share <= 1.0:
        return share
    return min(max(share, 0.0), 1.0) if -1e-4 <= share <= 1.0001 else fraction(value, what)


def text(value: object, what: str) -> str:
    """Return `value` if it is text that can be stored, or raise."""
    if not isinstance(value, str):
        raise TypeError(f"{what} must be text, not {value!r}")
    if not value.isascii():
        try:
            value.encode()
        except UnicodeEncodeError:
            raise ValueError(f"{what} is not valid Unicode: {value!r}") from None
    return value


def name(value: object, what: str) -> str:
    """Return a name as the ledger stores it: trimmed, with its accents composed."""
    # Every score checks several names, and nearly all of them are plain.
    if type(value) is str and value.isascii():
        spelled = value.strip()
    else:
        spelled = unicodedata.normalize("NFC", text(value, what)).strip()
    if not spelled:
        raise ValueError(f"{what} must not be blank")
    return spelled


def printed_name(spelled: str, what: str) -> None:
    """Refuse a name that the job would not store, because it could not be printed."""
    if len(spelled) > LONGEST_NAME or not _CONTROL.isdisjoint(spelled):
        raise ValueError(
            f"{what} must have no control character and at most {LONGEST_NAME} characters, "
            f"not {spelled[:60]!r}{'...' * (len(spelled) > 60)}"
        )


def signal_name(logged: str) -> str:
    """Return a logged signal's name as the scorer spells it, or "" if it would refuse it."""
    try:
        return name(logged, "a name in signals")
    except ValueError:
        return ""


def identifier(value: object, what: str) -> str:
    """Return an id as text, as the ledger stores it: 7 and "7" are the same one."""
    if hasattr(value, "__index__") and not isinstance(value, bool):
        return str(value.__index__())
    if not isinstance(value, str):
        raise TypeError(f"{what} must be text or an integer, not {value!r}")
    return name(value, what)


def slices(given: Mapping[str, object]) -> dict[str, str]:
    """Return the slices that have a value, as the ledger stores them: 7 and "7" are the same."""
    if type(given) is not dict and not isinstance(given, Mapping):
        raise TypeError(f"slices must be a dict of name to text, not {given!r}")
    return {
        name(field, "a name in slices"): str(value).lower()
        if isinstance(value, bool)
        else identifier(value, "a value in slices")
        for field, value in given.items()
        if value is not None and not (isinstance(value, str) and not value.strip())
    }


def moment(value: object, what: str) -> datetime:
    """Return a time in UTC. One without a zone is refused: `datetime.now()` would be hours off."""
    if not isinstance(value, datetime):
        raise TypeError(f"{what} must be a datetime, not {value!r}")
    if value.utcoffset() is None:
        raise ValueError(f"{what} needs a time zone, as in datetime.now(UTC)")
    return value.astimezone(UTC)


def weights(given: Mapping[str, float]) -> dict[str, float]:
    """Return checked weights by signal name. They need not sum to 1."""
    checked = {
        name(signal, "a name in signals"): number(weight, f"the weight of {signal!r}")
        for signal, weight in given.items()
    }
    if not all(0.0 <= weight < inf for weight in checked.values()) or not any(checked.values()):
        raise ValueError(f"weights must be 0 or more, and not all 0: {checked!r}")
    return checked
