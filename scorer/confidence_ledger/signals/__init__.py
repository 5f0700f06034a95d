"""Helpers that turn what an agent knows into signals.

Each gives a value from 0 to 1, or None where it does not apply. A check that finds nothing against
an answer gives 1. The values only order cases: the nightly job learns what each is worth.
"""

from confidence_ledger.score import RedFlag
from confidence_ledger.signals.generation import (
    completeness,
    input_quality,
    item_coverage,
    length_ratio,
    method_prior,
    token_probability,
    top_two_margin,
)
from confidence_ledger.signals.plausibility import (
    corner_case,
    format_conformance,
    known_category,
    outlier,
)
from confidence_ledger.signals.presence import source_presence

__all__ = [
    "RedFlag",
    "completeness",
    "corner_case",
    "format_conformance",
    "input_quality",
    "item_coverage",
    "known_category",
    "length_ratio",
    "method_prior",
    "outlier",
    "source_presence",
    "token_probability",
    "top_two_margin",
]
