"""Advice on signals: adopt a learned score, drop those that add nothing, and doubt a giveaway."""

from collections.abc import Iterable, Iterator
from functools import partial

from ledger_pipelines.models.advice.item import Advice
from ledger_pipelines.models.inputs import GROUP, Inputs
from ledger_pipelines.models.scoring.plans import GroupPlan, LearnedGain, SignalFinding, read_plans
from ledger_pipelines.text import counted, listed

INPUTS = ("scoring_plans", "historical_accuracy")

#: With fewer of the rarer verdict, even a useful signal may show nothing.
_ENOUGH_TO_DROP = 50


def advise(inputs: Inputs) -> Iterable[Advice]:
    """Yield each group's advice on its signals."""
    volumes = inputs.frame("historical_accuracy", *GROUP, "decision_count")
    decisions = {(agent_id, task): count for agent_id, task, count in volumes.iter_rows()}
    for key, plan in read_plans(inputs).items():
        advice = partial(Advice, agent_id=key[0], task_type=key[1], kind="weights")
        if gain := plan.gain:
            yield advice(
                subject="learned score",
                action="change",
                proposed="a learned score",
                expected_gain=gain.trial.gain,
                gain_unit="log loss per decision",
                impact=gain.trial.gain * decisions[key],
                title="Score it from its signals",
                reason=_adopt(plan, gain),
            )
        elif plan.labels_to_learn is not None:
            needed = plan.labels_to_learn
            yield advice(
                kind="collect_labels",
                subject="learned score",
                action="collect",
                proposed=counted(needed, "more label") if needed else None,
                title="Grade more of its work, to learn a score",
                labels=needed,
                reason=f"A score can be learned from its signals with {counted(needed, 'more label')}."
                if needed
                else "So far its signals do not tell right answers from wrong ones. More labels or "
                "other signals may.",
            )
        if leaks := [each.signal for each in plan.findings if each.gives_verdict_away]:
            yield advice(
                subject="giveaway",
                action="change",
                impact=float(decisions[key]),
                title=f"Check that {listed(leaks, None)} is known when it decides",
                reason="A signal that matches the verdicts almost perfectly is often filled in afterwards, "
                "and floors that rest on it would not hold."
                + " No score uses it until the scorer's recorder logs it."
                * bool(plan.withheld),
            )
        if sentences := " ".join(_worth(plan.findings)):
            yield advice(
                subject="signals",
                action="keep",
                title="What its signals are worth",
                reason=sentences,
            )


def _adopt(plan: GroupPlan, gain: LearnedGain) -> str:
    """Return the sentences that propose a learned score."""
    rival = "the claim as logged" if plan.in_force is None else "the score that it replaces"
    against = "" if gain.auroc_before is None else f", against {gain.auroc_before:.0%} for {rival}"
    return (
        f"On {gain.trial.count:,} decisions that it was not fitted on, the learned score ranks a "
        "right answer above a wrong one "
        f"{gain.auroc_after:.0%} of the time{against}."
    )


def _worth(findings: tuple[SignalFinding, ...]) -> Iterator[str]:
    """Yield the sentences that say which signals earn their keep, and which could go."""
    kept = sorted((f for f in findings if f.earns_keep), key=lambda f: -(f.auroc_added or 0))
    spare = [f.signal for f in findings if f.earns_keep is False]
    if kept:
        names = [
            f.signal + " (lower is better)" * ((f.auroc or 0.0) < 0.5 and f.auroc is not None)
            for f in kept
        ]
        yield f"Keep {listed(names, None)}: {'each' if kept[1:] else 'it'} helps to tell right from wrong."
    rarer = max(
        (min(f.correct_count, f.graded_count - f.correct_count) for f in findings), default=0
    )
    if spare and rarer >= _ENOUGH_TO_DROP:
        adds = "add" if spare[1:] else "adds"
        count = max(f.graded_count for f in findings)
        yield (
            f"You could drop {listed(spare, None)}, which {adds} nothing that shows in "
            f"{counted(count, 'verdict')}."
        )
