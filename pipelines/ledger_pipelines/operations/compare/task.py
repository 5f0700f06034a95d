"""Two agents on one task: the differences between them, and what keeps those from counting."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from ledger_calibration.arrays.segments import Ints
from ledger_calibration.assessment import contrast
from ledger_pipelines.models.verdicts.group_items import SPARE, is_named_like_item
from ledger_pipelines.operations.compare.sides import OWN_ID, Side
from ledger_pipelines.outputs.findings import Row

_UNGRADED = "One of them has no usable verdict on this work."
_UNCHECKED = (
    "There is no winner until people check the judge, which may be more lenient with one of them. "
    "If it is an answer key or a test, pass `--exact` where the files are read, or "
    "set `exact` under [[judges]]."
)
_EARLIER_VERSION = (
    " A sheet draws only from an agent's current version. For an earlier one, have people grade a "
    "random sample of its decisions, and log those outcomes with the verifier `human`."
)
_CONTRADICTED = (
    "The shared items and the rest of their work tell different stories, so one may have had "
    "easier work. Run both on the same items."
)
#: The columns of `automation` that are given for each side, under their names here.
_UNREVIEWED = {
    "share": "safe_share",
    "face_value": "possible_share",
    **{name: name for name in ("tolerance", "errors_per_1000", "blocked_by", "held_because")},
}
#: Pairs speak for the task once they hold this share of either agent's decisions.
_ENOUGH = 0.5
_UNKNOWN = dict.fromkeys(("a", "b", "difference", "low", "high", "p_value"))


@dataclass(frozen=True)
class Pairs:
    column: str
    count: int
    enough: bool
    #: Each agent's decisions on shared items, with the item's number `pair`, and a `balance` that
    #: makes an item weigh the same for both, however often each tried it.
    sides: tuple[pl.DataFrame, pl.DataFrame]


def compare_task(a: Side, b: Side, zones: list[str]) -> Row:
    """Return one task's figures. Its winners are named later, when all the tasks are known."""
    columns = sorted({*a.decisions.columns} & {*b.decisions.columns})
    first, second = (side.decisions.select(columns) for side in (a, b))
    pairs = _best_pairs(first, second, (a.declared_item, b.declared_item))
    paired = pairs is not None and pairs.enough
    if pairs and paired:
        first, second = pairs.sides
    accuracy, calibration = _differences(a, b, first, second, paired)
    if accuracy["difference"] is None:
        reason = _UNGRADED
    elif "judge" in (a.group["rests_on"], b.group["rests_on"]):
        reason = _UNCHECKED
    elif pairs and not paired and _contradicts(a, b, pairs, accuracy):
        reason = _CONTRADICTED
    else:
        reason = None
    if reason and any(s.version and s.group["rests_on"] in ("judge", None) for s in (a, b)):
        reason += _EARLIER_VERSION
    return {
        "task_type": a.group["task_type"],
        "paired": paired,
        "shared_items": pairs.count if pairs else 0,
        "item_column": pairs.column if pairs else None,
        **accuracy,
        "graded_a": int((first["weight"] > 0).sum()),
        "graded_b": int((second["weight"] > 0).sum()),
        "rests_on_a": a.group["rests_on"],
        "rests_on_b": b.group["rests_on"],
        "reason": reason,
        "calibration": calibration,
        "unreviewed": {
            f"{name}_{letter}": side.answer[column]
            for name, column in _UNREVIEWED.items()
            for letter, side in (("a", a), ("b", b))
        },
        "automation": [_automation(a, b, zones[: n + 1]) for n in range(len(zones))],
    }


def _best_pairs(a: pl.DataFrame, b: pl.DataFrame, declared: Iterable[str | None]) -> Pairs | None:
    """Return the pairs of the best column in which the two share a value, if there is one."""
    ranks = {OWN_ID: 0} | dict.fromkeys(declared, 2) | {"item_id": 3}
    names = [name.removeprefix(SPARE) for name in a.columns if name.startswith(SPARE)]
    offers = (_pairs(a, b, name) for name in names if name in ranks or is_named_like_item(name))
    return max(
        (pairs for pairs in offers if pairs.count),
        key=lambda pairs: (pairs.enough, ranks.get(pairs.column, 1), pairs.count),
        default=None,
    )


def _pairs(a: pl.DataFrame, b: pl.DataFrame, name: str) -> Pairs:
    """Return the decisions whose value in one column both agents have."""
    key = SPARE + name
    tries_a, tries_b = (rows.group_by(key).len("tries") for rows in (a, b))
    shared = tries_a.join(tries_b, on=key).sort(key).with_row_index("pair")
    fewer = pl.min_horizontal("tries", "tries_right")
    first, second = (
        rows.join(shared.select(key, "pair", balance=fewer / pl.col(tries)), on=key).sort(
            "decision_id"
        )
        for rows, tries in ((a, "tries"), (b, "tries_right"))
    )
    enough = first.height >= _ENOUGH * a.height or second.height >= _ENOUGH * b.height
    return Pairs(name, shared.height, enough, (first, second))


def _differences(
    a: Side, b: Side, first: pl.DataFrame, second: pl.DataFrame, paired: bool
) -> tuple[Row, Row]:
    """Return the two agents' accuracy and calibration error on these decisions of theirs."""
    if not (first["weight"].sum() and second["weight"].sum()):
        return dict(_UNKNOWN), dict(_UNKNOWN)
    samples = _sample(first, a, paired), _sample(second, b, paired)
    groupings = _paired_groupings(first, second) if paired else [_own_items(first, second)]

    def compared(one: contrast.Figure, other: contrast.Figure) -> Row:
        found = contrast.difference(one, other, groupings)
        figures = one.value, other.value, found.value, found.low, found.high, found.p_value
        return dict(zip(_UNKNOWN, map(float, figures), strict=True))

    accuracy = compared(*map(contrast.accuracy, samples))
    if any(
        rows.filter(pl.col("weight") > 0)["conf_bucket"].has_nulls() for rows in (first, second)
    ):
        # Some of these decisions made no claim, and their score is only a placeholder.
        return accuracy, dict(_UNKNOWN)
    return accuracy, compared(*map(contrast.calibration_error, samples))


def _sample(rows: pl.DataFrame, side: Side, paired: bool) -> contrast.Sample:
    """Return some of an agent's decisions as arrays."""
    balance = rows["balance"].to_numpy() if paired else np.ones(rows.height)
    return contrast.Sample(
        score=rows["score"].to_numpy(),
        bucket=rows["conf_bucket"].fill_null(0).to_numpy().astype(np.int64),
        correct=rows["sample_correct"].fill_null(False).to_numpy() * 1.0,
        weight=rows["weight"].to_numpy() * balance,
        stands_for=rows["stands_for"].to_numpy() * balance,
        judged=rows["judged"].to_numpy().astype(np.int64),
        unsampled_share=float(np.average(rows["unsampled"].to_numpy(), weights=balance)),
        dispersion=side.dispersion,
    )


def _numbered(items: pl.Series) -> Ints:
    """Return small numbers for items. Each null is an item of its own."""
    alone = -1 - np.arange(len(items))
    codes = np.where(items.is_null(), alone, items.fill_null(0))
    return np.unique(codes, return_inverse=True)[1]


def _own_items(first: pl.DataFrame, second: pl.DataFrame) -> tuple[Ints, Ints]:
    """Return numbers for each agent's own items, none of which both have."""
    return _numbered(first["item"]), first.height + _numbered(second["item"])


def _paired_groupings(first: pl.DataFrame, second: pl.DataFrame) -> list[tuple[Ints, Ints]]:
    """Return the pairs, and the pairs joined by each agent's own items, such as documents."""
    pairs = first["pair"].to_numpy(), second["pair"].to_numpy()
    joined = (
        _numbered(rows.group_by("pair").agg(pl.min("item")).sort("pair")["item"])
        for rows in (first, second)
        if rows["item"].is_not_null().any()
    )
    return [pairs, *((larger[pairs[0]], larger[pairs[1]]) for larger in joined)]


def _contradicts(a: Side, b: Side, pairs: Pairs, whole: Row) -> bool:
    """Return whether the few shared items rule out the difference that all the work shows."""
    shared, _ = _differences(a, b, *pairs.sides, paired=True)
    return shared["low"] is not None and not shared["low"] <= whole["difference"] <= shared["high"]


def _automation(a: Side, b: Side, zones: list[str]) -> Row:
    """Return the share of each agent's own work that the highest few zones could take together."""
    row: Row = {"zone": zones[-1]}
    for letter, side in (("a", a), ("b", b)):
        own = [side.zones.get(zone, {}) for zone in zones]
        for kind, column in (("certified", "automation_share"), ("face_value", "candidate_share")):
            row[f"{kind}_{letter}"] = min(sum(zone.get(column) or 0.0 for zone in own), 1.0)
        row[f"tolerance_{letter}"] = own[-1].get("tolerance")
        row[f"blocked_by_{letter}"] = own[-1].get("blocked_by") or []
    return row
