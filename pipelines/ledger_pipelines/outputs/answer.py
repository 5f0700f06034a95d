"""The answer that every output opens with: how much work can go unreviewed, and at what price.

The report, the terminal, the notebook and Dagster all take their figures and sentences from here.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import polars as pl

from ledger_pipelines.models.accuracy.savings import fleet_savings
from ledger_pipelines.models.inputs import GROUP
from ledger_pipelines.models.policy.certificates import CHOICES
from ledger_pipelines.outputs.findings import Row, Tables
from ledger_pipelines.text import (
    apart,
    at_tolerance,
    counted,
    exact_rate,
    interval,
    listed,
    per_1000,
    rate,
    wrong_in_1000,
)

GROUP_COLUMNS = (
    "Agent",
    "Task",
    "Can skip review",
    "Claims",
    "Is right",
    "Graded",
    "Its claims are",
)

CHOICE_COLUMNS = ("Tolerance", "Can skip review", "Wrong in 1,000", "With more labels")

#: What each block, and each reason to hold a whole group, is called in a sentence.
OBSTACLES = {
    "unchecked_judge": "a judge that people have not checked enough",
    "sample_unknown": "verdicts that are missing, and not known to be so at random",
    "reviews_stopped": "reviews that have stopped",
    "recent_errors": "a recent rise in errors",
    "lost_verdicts": "verdicts that could not be read",
    "hidden_errors": "verdicts that were voided or reversed",
    "rising_errors": "errors that are rising",
    "reported_errors": "errors that were reported",
    "harder_work": "work that has become harder",
    "inflated_scores": "scores that have inflated",
    "unearned": "too few verdicts",
    "stale": "no recent work that was graded",
}


@dataclass(frozen=True)
class Choice:
    """What the fleet's top zones would allow at one tolerance. Shares leave out spot checks."""

    tolerance: float
    #: Every group has this tolerance now.
    is_own: bool
    unreviewed_share: float
    errors_per_1000: float
    #: What many more labels would probably reach; None while nothing is graded.
    estimated_unreviewed_share: float | None

    @property
    def cells(self) -> list[str]:
        """Return the figures as text, with a cell for each of `CHOICE_COLUMNS`."""
        now, later = self.unreviewed_share, self.estimated_unreviewed_share
        return [
            exact_rate(self.tolerance) + " (yours)" * self.is_own,
            rate(now) if now else "none",
            per_1000(self.errors_per_1000),
            "unknown" if later is None else f"about {rate(later)}" if later else "none",
        ]


@dataclass(frozen=True)
class FleetAnswer:
    """The table `automation` over the groups that are not retired, weighted by their decisions."""

    safe_share: float | None
    #: What stale groups would add to that. The scorer sends all of their work to review.
    stale_share: float | None
    possible_share: float | None
    #: The wrong answers in 1,000 decisions that go out unreviewed with the headline's share.
    errors_per_1000: float | None
    #: The tolerances of the open zones, or if there is none, of the top zones.
    tolerances: list[float]
    choices: list[Choice]
    #: Over the groups whose logs say how their work was routed; None if none does.
    current_share: float | None
    #: For each zone and tolerance, the strictest first: its name, the tolerance, what that is a
    #: share of, and the share of all decisions that it takes.
    zones: list[tuple[str, float, str, float]]
    #: How many groups have each of `OBSTACLES`, the commonest first.
    obstacles: dict[str, int]
    group_count: int
    #: The groups whose decisions name a profile, so that the next one applies to them by itself.
    loading_count: int

    @property
    def shown_share(self) -> float:
        """Return the share that the headline gives."""
        return self.safe_share or self.stale_share or 0.0

    @property
    def headline(self) -> str:
        """Return how much can go unreviewed, at what tolerance, and with how many errors."""
        if self.safe_share is None and self.group_count:
            return "None of the work can go unreviewed, because every decision is an abstention."
        if self.safe_share is None:
            return "There is no decision to audit."
        if not self.tolerances:
            return "No zone of the config lets work go unreviewed."
        limit = at_tolerance(self.tolerances)
        if not self.shown_share:
            return f"None of the work can go unreviewed yet {limit}."
        share = rate(self.shown_share)
        # A build of an earlier release has no count of errors.
        price = "" if self.errors_per_1000 is None else wrong_in_1000(self.errors_per_1000)
        if self.safe_share:
            lets_out = price and f" That lets out {price}."
            return f"{share} of the work can go unreviewed {limit}.{lets_out}"
        then = f"{share} of the work could go unreviewed at the time, {limit}"
        return f"{then}{price and f', with {price}'}. None can now, as the record is too old."

    @property
    def last_week(self) -> str | None:
        """Return how much did go unreviewed, where the logs say."""
        if self.current_share is None or not (self.current_share or self.safe_share):
            return None
        if not self.current_share:
            return "In the last week, none of the work went out unreviewed."
        did = rate(self.current_share)
        return f"In the last week, {did} of the work went out with no person seeing it."

    @property
    def meaning(self) -> str | None:
        """Return how the headline's share is made up, where it takes several tolerances."""
        parts = [
            f"{rate(share)} to {zone} "
            f"(at most {exact_rate(tolerance)} {'of all work ' * (of == 'all')}wrong)"
            for zone, tolerance, of, share in self.zones
        ]
        if len(parts) < 2 and not any(of == "all" for _, _, of, _ in self.zones):
            return None
        return f"That is {listed(parts)}, less spot checks."

    @property
    def in_the_way(self) -> str | None:
        """Return what keeps more work in review, and what lifting the blocks might be worth."""
        if not self.obstacles:
            return None
        named = (
            OBSTACLES.get(name, name) + f" ({counted(count, 'group')})" * (self.group_count > 1)
            for name, count in self.obstacles.items()
        )
        text = f"In the way: {'; '.join(named)}."
        if self.possible_share and rate(self.possible_share) != rate(self.shown_share):
            text += f" Without the blocks, it could be {rate(self.possible_share)}."
        return text


def fleet_answer(table: Tables) -> FleetAnswer:
    """Return the answer for the whole fleet."""
    groups = table("automation").filter(pl.col("held_because").ne_missing("retired"))
    decisions, safe = pl.col("decisions"), pl.col("safe_share")
    stale = pl.col("held_because").eq_missing("stale")
    # Stale groups count only where nothing else does, and the headline then says so.
    shown = ~stale | ((safe * ~stale).sum() == 0)
    groups = groups.with_columns(
        pl.col("errors_per_1000") * shown,
        safe_share=safe * ~stale,
        stale_share=safe * stale,
        shown=shown,
    )

    def mean(name: str) -> float | None:
        known = groups.drop_nulls(name).filter(decisions > 0)
        return known.select(decisions.dot(name) / decisions.sum()).item() if known.height else None

    own_zones = table("zone_thresholds").join(groups.drop("tolerance"), on=GROUP)
    zones = (
        own_zones.filter("shown", safe + pl.col("stale_share") > 0, pl.col("automation_share") > 0)
        .group_by("zone", "tolerance", "tolerance_of")
        .agg(share=decisions.dot("automation_share") / groups["decisions"].sum())
        .sort("tolerance", "zone")
    )
    asked = groups["tolerance"].drop_nulls()
    if asked.is_empty():  # A build of an earlier release has them only by zone.
        asked = own_zones.group_by(GROUP).agg(pl.min("tolerance"))["tolerance"]
    obstacles = pl.concat([groups["blocked_by"].explode(), groups["held_because"]]).drop_nulls()
    return FleetAnswer(
        safe_share=mean("safe_share"),
        stale_share=mean("stale_share"),
        possible_share=mean("possible_share"),
        errors_per_1000=mean("errors_per_1000"),
        tolerances=sorted({*zones["tolerance"]} or {*asked}),
        choices=_choices(table("automation_by_tolerance"), groups),
        current_share=mean("current_share"),
        zones=zones.rows(),
        obstacles=dict(Counter(obstacles.sort()).most_common()),
        group_count=groups.height,
        loading_count=int(groups["loads_profile"].sum()),
    )


def _choices(rows: pl.DataFrame, groups: pl.DataFrame) -> list[Choice]:
    """Return the usual tolerances, and the fleet's own if it has one, weighted by decisions."""
    total = groups["decisions"].sum()
    rows = rows.join(groups.select(*GROUP, "shown"), on=GROUP).filter(pl.col("decisions") > 0)
    weight, estimate = pl.col("decisions") * pl.col("shown") / total, "estimated_unreviewed_share"
    found = (
        rows.group_by("tolerance")
        .agg(
            is_own=pl.col("decisions").dot("is_own") == total,
            unreviewed_share=weight.dot("unreviewed_share").round(9),
            errors_per_1000=weight.dot("errors_per_1000").round(6),
            **{estimate: pl.when(pl.count(estimate) > 0).then(weight.dot(estimate).round(9))},
        )
        .filter(pl.col("is_own") | pl.col("tolerance").is_in(CHOICES))
    )
    return [Choice(**row) for row in found.sort("tolerance").to_dicts()]


def group_lines(groups: Iterable[Row], versions: pl.DataFrame) -> Iterator[list[str]]:
    """Yield a line of cells for each group, or for each of its versions where several run."""
    several = versions.filter(pl.len().over(GROUP) > 1).sort("rank")
    by_group = several.rows_by_key(GROUP, named=True, include_key=True)
    for group in groups:
        if not (own := by_group.get((group["agent_id"], group["task_type"]))):
            yield _group_cells(group)
        for version in own or ():
            figures = version | {
                "agent_id": f"{version['agent_id']} ({version['agent_version'] or 'no version'})",
                "weighted_confidence": version["mean_confidence"],
                "decision_count": version["decisions"],
                # The test of claims pools the versions, so it says nothing of any one.
                "assessment": "",
            }
            yield _group_cells(figures)


def about_versions(versions: pl.DataFrame) -> str | None:
    """Return which version the headline is about, where several run side by side."""
    leading = versions.filter(pl.len().over(GROUP) > 1, rank=0)
    versions = leading.select("agent_id", "agent_version").drop_nulls().unique(maintain_order=True)
    names = [f"version {version} of {agent}" for agent, version in versions.rows()]
    if leading.is_empty():
        return None
    named = listed(names) if names else "the decisions that log no version"
    return f"That is for {named}. The table `version_summary` has the versions that run beside it."


def _group_cells(group: Row) -> list[str]:
    """Return a group's figures as text, with a cell for each of `GROUP_COLUMNS`."""
    figures = group["weighted_confidence"], group["accuracy"]
    claim, right = ("unknown" if each is None else rate(each) for each in figures)
    if group["assessment"] in ("overconfident", "underconfident"):
        claim, right = apart(*figures)
    if group["accuracy"] is not None:
        right += f" ({interval(group['accuracy_low'], group['accuracy_high'])})"
    safe, stale = group["safe_share"], group["held_because"] == "stale"
    return [
        group["agent_id"],
        group["task_type"],
        rate(safe) + " at the time" * stale if safe else "none",
        claim,
        right,
        f"{group['graded_count']:,}/{group['decision_count']:,}",
        group["assessment"] if group["trust_basis"] == "EARNED" else "UNEARNED",
    ]


def escaped_errors(savings: pl.DataFrame) -> str | None:
    """Return how many wrong answers went ahead unreviewed, or None if no work did."""
    total = fleet_savings(savings.filter(pl.col("went_ahead") > pl.col("derived_count")))
    if not total["went_ahead"]:
        return None
    among = f"among the {counted(total['went_ahead'], 'decision')} that went ahead"
    ends = f"{total['errors_escaped_low']:,} to {total['errors_escaped_high']:,}"
    if total["errors_escaped"] is None:
        return f"Nothing shows how many errors escaped {among}: {ends}."
    if total["errors_escaped_low"] == total["errors_escaped_high"]:
        return f"{counted(total['errors_escaped_low'], 'error')} escaped {among}."
    return f"About {counted(round(total['errors_escaped']), 'error')} escaped ({ends}), {among}."


def profile_summary(table: Tables) -> Iterator[str]:
    """Yield a phrase for each kind of change that the profile makes, such as "opens 3 zones"."""
    changes = table("actions").filter(done_by="profile")
    moved = changes.filter(kind="threshold").select(*GROUP, zone="subject")
    floors = table("zone_thresholds").join(moved, on=[*GROUP, "zone"]).drop_nulls("certified_floor")
    was_open = pl.col("in_use") & pl.col("current_floor").is_not_null()
    opened = floors.filter(~was_open, ~pl.col("new_formula")).height
    for count, words, noun in (
        (moved.height - floors.height, "closes", "zone"),
        (opened, "opens", "zone"),
        (floors.height - opened, "moves", "floor"),
        (changes.filter(kind="weights").height, "makes a better score for", "group"),
        (changes.filter(kind="calibrator").height, "changes the reported confidence of", "group"),
    ):
        if count:
            yield f"{words} {counted(count, noun)}"
