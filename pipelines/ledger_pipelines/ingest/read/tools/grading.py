"""Reads a grade as right or wrong, by the rule that the config gives for its name."""

import json
import math

from ledger_pipelines.config.sources import VerdictRule
from ledger_pipelines.ingest.read.tools.items import Grade, Unreadable
from ledger_pipelines.ingest.rows import Refusal


def verdict(grade: Grade, rule: VerdictRule) -> bool | str:
    """Return true, false, or a label that validation reads like any other value of `correct`."""
    label = grade.label
    if label is None and isinstance(grade.value, bool):
        label = str(grade.value)
    if label is not None:
        for listed, correct in ((rule.correct, True), (rule.wrong, False)):
            if label.strip().lower() in (word.strip().lower() for word in listed):
                return correct
    number = _number(grade.value)
    if number is not None and (rule.at_least is not None or rule.at_most is not None):
        low, high = rule.bounds
        return low <= number <= high
    if label is None and number is not None:
        # Even 0 and 1 are not safe: 1 may be the lowest of five stars, or a hallucination found.
        name = json.dumps(grade.name, ensure_ascii=False)
        raise Refusal(
            f"the score {name} holds numbers such as {number:g}, and no rule says which pass. "
            f"Give one in the source, as in `verdicts.{name} = {{ at_least = 0.5 }}`."
        )
    if label is None:
        raise Unreadable(f"the score {grade.name!r} has no number and no label")
    # Under such a rule, "yes" may well mean that the decision was wrong.
    if rule.correct or rule.at_most is not None:
        raise Unreadable(
            f"the score {grade.name!r} has the label {label!r}, "
            "which its rule lists neither as `correct` nor as `wrong`"
        )
    return label


def _number(value: object) -> float | None:
    """Return the value as a finite number, or None if it is not one."""
    try:
        number = float(value) if isinstance(value, str | int | float) else math.nan
    except (ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None
