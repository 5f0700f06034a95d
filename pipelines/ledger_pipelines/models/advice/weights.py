"""One sentence per group with signals: change the weights, keep them, or collect labels."""

import json
from collections.abc import Iterable

from ledger_calibration.weights.proposals import Trial
from ledger_pipelines.models.advice.item import Advice
from ledger_pipelines.models.inputs import GROUP, Inputs
from ledger_pipelines.models.scoring.plans import GroupPlan, WeightReview, read_plans
from ledger_pipelines.text import counted

INPUTS = ("scoring_plans", "historical_accuracy")


def advise(inputs: Inputs) -> Iterable[Advice]:
    """Yield each group's advice on its signal weights."""
    volumes = inputs.frame("historical_accuracy", *GROUP, "decision_count")
    decisions = {(agent_id, task): count for agent_id, task, count in volumes.iter_rows()}
    for (agent_id, task_type), plan in read_plans(inputs).items():
        if (review := plan.review) is None or review.finding == "learned":
            continue
        current = None if plan.current is None else _as_json(plan.current)
        if review.finding == "too_few":
            more = counted(review.labels_needed, "more label")
            yield Advice(
                agent_id=agent_id,
                task_type=task_type,
                kind="collect_labels",
                subject="weights",
                action="collect",
                current=counted(review.graded_count, "label"),
                proposed=more,
                title="Grade more of its work, to weigh its signals",
                labels=review.labels_needed,
                reason=f"Fitting the weights takes {more}: {review.graded_count:,} of "
                f"{inputs.config.weights.min_labels:,} are there.",
            )
        elif (trial := review.trial) is not None:
            proposed = review.proposed
            yield Advice(
                agent_id=agent_id,
                task_type=task_type,
                kind="weights",
                subject="weights",
                action="change" if proposed else "keep",
                current=current,
                proposed=_as_json(proposed) if proposed else current,
                expected_gain=trial.gain if proposed else None,
                gain_unit="log loss per decision" if proposed else None,
                impact=trial.gain * decisions[agent_id, task_type] if proposed else 0.0,
                title="Reweigh its signals" if proposed else "Keep its score",
                reason=_change(plan, review, proposed, trial) if proposed else _keep(plan, trial),
            )


def _change(plan: GroupPlan, review: WeightReview, new: dict[str, float], trial: Trial) -> str:
    """Return the sentence that proposes new weights, with their gain on held-out decisions."""
    tasks = " of this agent's tasks together" if review.shared else ""
    proof = (
        f"That told right from wrong better on {trial.count:,} decisions{tasks} that it was not "
        "fitted on."
    )
    if (old := plan.current) is None:
        heaviest = max(new, key=new.__getitem__)
        return (
            f"Score from the signals instead of the logged claim, leaning on {heaviest} "
            f"(weight {new[heaviest]:.3g}). {proof}"
        )
    moves = {name: new[name] - old[name] for name in new}
    up, down = max(moves, key=moves.__getitem__), min(moves, key=moves.__getitem__)
    return (
        f"Lean more on {up} (weight {old[up]:.3g} to {new[up]:.3g}) and less on {down} "
        f"({old[down]:.3g} to {new[down]:.3g}). {proof}"
    )


def _keep(plan: GroupPlan, trial: Trial) -> str:
    """Return the sentence that says that no other weights did clearly better."""
    rival = "No weighting of the signals" if plan.current is None else "No other weights"
    return f"{rival} did clearly better on its latest {trial.count:,} graded decisions."


def _as_json(weights: dict[str, float]) -> str:
    """Return the weights as JSON, rounded to three decimals."""
    return json.dumps({name: round(w, 3) for name, w in weights.items()}, ensure_ascii=False)
