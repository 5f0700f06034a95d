"""The base of every config section, and the value ranges that they share."""

from typing import Annotated

import msgspec

Fraction = Annotated[float, msgspec.Meta(ge=0, le=1)]
OpenFraction = Annotated[float, msgspec.Meta(gt=0, lt=1)]
Count = Annotated[int, msgspec.Meta(ge=0, le=10**9)]
PositiveCount = Annotated[int, msgspec.Meta(ge=1, le=10**9)]
Days = Annotated[int, msgspec.Meta(ge=0, le=36_500)]
NonNegative = Annotated[float, msgspec.Meta(ge=0, le=1e12)]


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A table of `ledger.toml`. A `ValueError` from `__post_init__` reaches the user."""
