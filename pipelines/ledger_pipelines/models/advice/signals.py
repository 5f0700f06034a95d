"""Advice on signals: reweigh them, learn a score, drop those that add nothing, and doubt a giveaway."""

import json
from collections.abc import Iterator
from dataclasses import replace

from ledger_pipelines.models.finding import Advice, label_request
from ledger_pipelines.models.inputs import Inputs, Row
from ledger_pipelines.text import counted, listed

INPUTS = ("scoring_plans", "historical_accuracy")

#: With fewer of the rarer verdict, even a useful signal may show nothing.
_ENOUGH_TO_DROP = 50
_PLANS = """
select scoring_plans.* exclude (zones, replayed_curve), decision_count
from scoring_plans
join historical_accuracy using (agent_id, task_type)
order by agent_id, task_type
"""


def advise(inputs: Inputs) -> Iterator[Advice]:
    """Yield each group's advice on its signals."""
    for row in inputs.query(_PLANS).to_dicts():
        yield from _weights(row, inputs.config.weights.min_labels)
        yield from _learned_score(row)
        yield from _single_signals(row)


def _weights(row: Row, least_labels: int) -> Iterator[Advice]:
    """Yield the advice to change the weights, to keep them, or to collect labels for them."""
    old, new = _by_signal(row, "current_weight"), _by_signal(row, "fitted_weight")
    finding, tried = row["weight_finding"], row["weight_holdout_count"]
    if finding == "too_few":
        more = counted(row["labels_needed"], "more label")
        detail = f"Fitting the weights takes {more}: {row['weight_labels']:,} of {least_labels:,} are there."
        advice = label_request(row, "weights", "to weigh its signals", detail, row["labels_needed"])
        yield replace(advice, current=counted(row["weight_labels"], "label"))
    elif new:
        gain = row["current_log_loss"] - row["fitted_log_loss"]
        tasks = " of this agent's tasks together" if row["agent_fit"] else ""
        detail = (
            f"{_reweighing(old, new)} That told right from wrong better on {tried:,} "
            f"decisions{tasks} that it was not fitted on."
        )
        advice = _better_score(row, "weights", "Reweigh its signals", detail, gain)
        yield replace(advice, current=_as_json(old), proposed=_as_json(new))
    elif finding == "kept":
        rival = "No weighting of the signals" if old is None else "No other weights"
        detail = f"{rival} did clearly better on its latest {tried:,} graded decisions."
        title, kept = "Keep its score", _as_json(old)
        yield Advice("weights", row, "weights", "keep", title, detail, current=kept, proposed=kept)


def _by_signal(row: Row, weight: str) -> dict[str, float] | None:
    """Return one kind of a group's weights by signal, or None if it has none."""
    signals = row["weighed_signals"] or ()
    return {each["signal"]: each[weight] for each in signals if each[weight] is not None} or None


def _reweighing(old: dict[str, float] | None, new: dict[str, float]) -> str:
    """Return the sentence that says how the weights change."""
    if old is None:
        top = max(new, key=new.__getitem__)
        return f"Score from the signals instead of the logged claim, leaning on {top} (weight {new[top]:.3g})."
    moves = {name: new[name] - old[name] for name in new}
    up, down = max(moves, key=moves.__getitem__), min(moves, key=moves.__getitem__)
    return (
        f"Lean more on {up} (weight {old[up]:.3g} to {new[up]:.3g}) and less on {down} "
        f"({old[down]:.3g} to {new[down]:.3g})."
    )


def _as_json(weights: dict[str, float] | None) -> str | None:
    """Return the weights as JSON, rounded to three decimals."""
    if weights is None:
        return None
    return json.dumps({name: round(w, 3) for name, w in weights.items()}, ensure_ascii=False)


def _learned_score(row: Row) -> Iterator[Advice]:
    """Yield the advice to adopt a learned score, or to collect labels for one."""
    if gain := row["learned_gain"]:
        rival = (
            "the claim as logged" if row["current_source"] is None else "the score that it replaces"
        )
        before = row["auroc_before"]
        against = "" if before is None else f", against {before:.0%} for {rival}"
        detail = (
            f"On {row['learned_count']:,} decisions that it was not fitted on, the learned score ranks a "
            f"right answer above a wrong one {row['auroc_after']:.0%} of the time{against}."
        )
        advice = _better_score(row, "learned score", "Score it from its signals", detail, gain)
        yield replace(advice, proposed="a learned score")
    elif (needed := row["labels_to_learn"]) is not None:
        detail = "So far its signals do not tell right answers from wrong ones. More labels or other signals may."
        if needed:
            detail = (
                f"A score can be learned from its signals with {counted(needed, 'more label')}."
            )
        yield label_request(row, "learned score", "to learn a score", detail, needed)


def _better_score(row: Row, subject: str, title: str, detail: str, gain: float) -> Advice:
    """Return the advice on a new formula, which the profile ships. `gain` is in log loss."""
    advice = Advice("weights", row, subject, "change", title, detail, by_profile=True)
    impact = gain * row["decision_count"]
    return replace(advice, expected_gain=gain, gain_unit="log loss per decision", impact=impact)


def _single_signals(row: Row) -> Iterator[Advice]:
    """Yield which signals give the verdict away, and what the others are worth."""
    if leaks := [each["signal"] for each in row["signal_findings"] if each["gives_verdict_away"]]:
        title = f"Check that {listed(leaks, None)} is known when it decides"
        detail = (
            "A signal that matches the verdicts almost perfectly is often filled in afterwards, "
            "and floors that rest on it would not hold."
        )
        if row["withheld"]:
            detail += " No score uses it until the scorer's recorder logs it."
        yield Advice(
            "weights", row, "giveaway", "change", title, detail, impact=row["decision_count"]
        )
    if detail := " ".join(_worth(row["signal_findings"])):
        yield Advice("weights", row, "signals", "keep", "What its signals are worth", detail)


def _worth(findings: list[Row]) -> Iterator[str]:
    """Yield the sentences that say which signals earn their keep, and which could go."""
    kept = sorted((f for f in findings if f["earns_keep"]), key=lambda f: -(f["auroc_added"] or 0))
    spare = [f["signal"] for f in findings if f["earns_keep"] is False]
    if kept:
        lower = {f["signal"] for f in kept if f["auroc"] is not None and f["auroc"] < 0.5}
        names = [f["signal"] + " (lower is better)" * (f["signal"] in lower) for f in kept]
        yield f"Keep {listed(names, None)}: {'each' if kept[1:] else 'it'} helps to tell right from wrong."
    rarer = max(
        (min(f["correct_count"], f["graded_count"] - f["correct_count"]) for f in findings),
        default=0,
    )
    if spare and rarer >= _ENOUGH_TO_DROP:
        adds = "add" if spare[1:] else "adds"
        count = max(f["graded_count"] for f in findings)
        yield (
            f"You could drop {listed(spare, None)}, which {adds} nothing that shows in "
            f"{counted(count, 'verdict')}."
        )
