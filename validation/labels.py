"""How far do few labels go: on sheets, on the grading page, and behind a judge?"""

from pathlib import Path

import numpy as np
import polars as pl

from ledger_calibration.arrays.segments import Bools
from validation.certificates import POPULATION, TOLERANCE, top_floors, true_zones
from validation.harness import Finding, InMemory
from validation.ledger_worlds import as_extra, standard_chance
from validation.traffic import LAST_DAY, Traffic

_REAL = Path(__file__).parents[2] / "shared/data/llm-stated"
_STANDARD = standard_chance(POPULATION)


def measure(quick: bool) -> list[Finding]:
    ledger, correct = _ungraded(0, 8 if quick else 300, 2500)
    _grade(ledger, correct, 500, 100)
    findings = [
        _share("500 labels on five sheets", ledger, None if quick else 0.30),
        *_accuracy(ledger),
    ]
    ledger, correct = _ungraded(1, 2 if quick else 100, 4000)
    for total, target in ((500, 0.32), (1000, 0.5)):
        _grade(ledger, correct, 500, 20)
        findings.append(_share(f"{total:,} labels on the page", ledger, None if quick else target))
    if quick:
        return findings
    judges = (_behind_a_judge(missed) for missed in (0.1, 0.5))
    return [*findings, _estimates(), *judges, *([_real()] if _REAL.is_dir() else [])]


def _ungraded(seed: int, groups: int, decisions: int) -> tuple[InMemory, Bools]:
    traffic = Traffic.standard(seed, np.full(groups, decisions / 10), 10)
    traffic.chance = standard_chance(traffic.score)
    traffic.decide()
    ledger = InMemory()
    ledger.add(traffic.logs()[0].drop("zone"))
    return ledger, traffic.correct


def _grade(ledger: InMemory, correct: Bools, labels: int, batch: int) -> list[str]:
    """Give each group so many labels, planning again after each batch, and store them."""
    ids, draws = [], []
    for queue in ledger.queues(LAST_DAY):
        for _ in range(labels // batch):
            draw = queue.choose(batch)
            for each in draw.decision_ids:
                queue.record(each, bool(correct[int(each)]))
            ids += draw.decision_ids
            draws.append(draw.strata)
    ledger.store_draw(pl.concat(draws).sort("reach").unique(["agent_id", "task_type"], keep="last"))
    ledger.import_sheet(LAST_DAY, ids, correct[np.array(ids, dtype=int)])
    return ids


def _share(name: str, ledger: InMemory, target: float | None) -> Finding:
    share, wrong = true_zones(top_floors(ledger.table("zone_thresholds", LAST_DAY)), _STANDARD)
    unsafe, error = (wrong > TOLERANCE).mean(), 100 * share.std(ddof=1) / len(share) ** 0.5
    return Finding(
        f"Auto-approved after {name} ({len(share)} groups)",
        f"{share.mean():.1%} (standard error {error:.1f}); {unsafe:.1%} unsafe",
        f"≥ {target:.0%}; ≤ 5%" if target else "≤ 5% unsafe",
        bool(share.mean() >= (target or 0) and unsafe <= 0.05),
    )


def _accuracy(ledger: InMemory) -> list[Finding]:
    tables, truth = ledger.build(LAST_DAY, "calibration_summary"), float(_STANDARD.mean())
    summary = tables.frame("calibration_summary")
    covered = ((summary["accuracy_low"] <= truth) & (truth <= summary["accuracy_high"])).mean()
    bias, width = (
        summary["accuracy"].mean() - truth,
        (summary["accuracy_high"] - summary["accuracy_low"]).mean(),
    )
    return [
        Finding(
            "  accuracy under that uneven draw: bias; intervals that cover it; their width",
            f"{100 * bias:+.1f} points; {covered:.0%}; {100 * width:.0f} points",
            "within 1; ≥ 93%",
            None if summary.height < 100 else abs(bias) <= 0.01 and covered >= 0.93,
        )
    ]


def _estimates() -> Finding:
    """`labels_needed` after 100 labels, against those that the first floor then takes."""
    ledger, correct = _ungraded(2, 60, 4000)
    ratios = []
    for queue in ledger.queues(LAST_DAY):
        given, estimate = 0, None
        while not (now := queue.progress()[0]).certified_share and given < 2000:
            if estimate is None and now.labels_needed:
                estimate = given, now.labels_needed
            for each in queue.choose(20).decision_ids:
                queue.record(each, bool(correct[int(each)]))
            given += 20
        if estimate:
            ratios.append((given - estimate[0]) / estimate[1])
    covered = np.mean([0.25 <= each <= 4 for each in ratios])
    return Finding(
        "Labels that the first floor took, over `labels_needed`: median; within its range",
        f"{np.median(ratios):.2f}; {covered:.0%}",
        "range covers ≥ 80%",
        bool(covered >= 0.8),
    )


def _behind_a_judge(missed: float) -> Finding:
    """The judge is asked before the action, and what it fails is a red flag."""
    traffic = Traffic.standard(3, np.full(60, 250.0), 10)
    traffic.chance = standard_chance(traffic.score)
    traffic.decide()
    failed = traffic.pick(np.where(traffic.correct, 0.02, 1 - missed))
    ledger = InMemory()
    ledger.add(traffic.logs(**as_extra(hold=np.where(failed, "forced", "")))[0].drop("zone"))
    _grade(ledger, traffic.correct, 500, 100)
    floors = np.nan_to_num(top_floors(ledger.table("zone_thresholds", LAST_DAY)), nan=2)
    above = floors[:, None] <= POPULATION
    errors, passed = (above @ each for each in ((1 - _STANDARD) * missed, _STANDARD * 0.98))
    unsafe = (errors > TOLERANCE * (errors + passed)).mean()
    return Finding(
        f"Auto-approved after five sheets, behind a judge that misses {missed:.0%} of errors",
        f"{(errors + passed).mean() / len(POPULATION):.0%}; {unsafe:.1%} unsafe",
        "≤ 5% unsafe",
        bool(unsafe <= 0.05),
    )


def _real() -> Finding:
    """Each real group's verdicts are hidden, and revealed as the sheets ask for them."""
    logged = pl.read_csv(_REAL / "decisions.csv.gz")
    truth = pl.read_csv(_REAL / "outcomes.csv.gz").select("correct", id="decision_id")
    rows = logged.join(truth, on="id").drop_nulls(["correct", "claimed_confidence"])
    rows = rows.with_columns(
        id=pl.int_range(pl.len()),
        decided_at=Traffic.standard(0, np.ones(1), 1).moments(np.zeros(1))[0],
    )
    ledger = InMemory(groups=[{"item": ""}])
    ledger.add(rows.select("id", "agent_id", "task_type", "claimed_confidence", "decided_at"))
    ids = _grade(ledger, rows["correct"].to_numpy(), 500, 100)
    floors = ledger.table("zone_thresholds", LAST_DAY).filter(zone="auto_approve")
    inside = pl.col("claimed_confidence") / 100 >= pl.col("certified_floor") - 1e-9
    groups = (
        rows.join(floors, ["agent_id", "task_type"])
        .group_by("agent_id", "task_type")
        .agg(approved=inside.sum(), wrong=1 - pl.col("correct").filter(inside).mean())
    )
    opened = groups.filter(pl.col("approved") > 0)
    return Finding(
        f"Real answers, five sheets for each of {groups.height} groups ({len(ids):,} labels)",
        f"{groups['approved'].sum() / rows.height:.1%} in {opened.height} groups; "
        f"{(opened['wrong'] > TOLERANCE).sum()} over the tolerance on all their answers",
    )
