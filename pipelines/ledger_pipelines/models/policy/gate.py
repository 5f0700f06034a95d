"""The one gate in front of every zone. A zone opens only on evidence for all that it assumes.

First it finds the candidate: the floor that the verdicts would support at face value. Three rules
then close the zone outright, and three make the evidence harsher and seek a floor again.
"""

from dataclasses import dataclass, fields, replace

import numpy as np
import polars as pl

from ledger_calibration.arrays.segments import Bools, Floats, Ints, ratio, sum_groups
from ledger_calibration.evidence.coverage import STOPPED_DAYS
from ledger_calibration.floors.bands import Bands
from ledger_calibration.floors.certificates import (
    Certificate,
    Doubts,
    FloorPolicy,
    ZoneQuestion,
    certify,
    tolerated_rate,
)
from ledger_pipelines.config import Config
from ledger_pipelines.config.scoring import Zone, is_redundant
from ledger_pipelines.models.chunks import Key, keyed
from ledger_pipelines.models.inputs import GROUP, Inputs
from ledger_pipelines.models.policy.scored_decisions import banded
from ledger_pipelines.models.policy.zone_refutations import ages, label_dispersion, refuted
from ledger_pipelines.models.scoring.plans import GroupPlan

INPUTS = [
    *(
        "score_bands",
        "scoring_plans",
        "scored_decisions",
        "scoring_activity",
        "group_names",
        "group_items",
    ),
    *("verdict_sources", "review_gaps", "lost_verdicts", "broken_scores", "zone_refutations"),
]

#: Reviews of a zone have stopped when this share of its latest decisions lie in a stop.
_STOPPED_SHARE = 0.25
#: A person's check of a judge is taken to be worth this many plain labels, in saying how many to make.
_WORTH_OF_A_CHECK = 1.5
#: A floor that is refuted in turn this often is given up.
_MOST_RESTARTS = 3


@dataclass(frozen=True)
class Ruling:
    """What the gate found for one zone. Each array has an entry per group."""

    candidate: Certificate
    certificate: Certificate
    #: For each reason, the groups whose zone it closes or narrows.
    reasons: dict[str, Bools]
    #: The age in days at which the zone's record starts again after recent errors; -1 if it does not.
    restart_age: Ints

    def listed(self, among: Bools) -> pl.Series:
        """Return each marked group's reasons, and an empty list for the others."""
        marks = np.column_stack([*self.reasons.values()]) & among[:, None]
        names = np.array([*self.reasons])
        return pl.Series([names[row].tolist() for row in marks], dtype=pl.List(pl.String))

    @property
    def blocked_by(self) -> pl.Series:
        """Return the reasons for which each group has no floor."""
        return self.listed(np.isnan(self.certificate.floor))


def floor_policy(config: Config) -> FloorPolicy:
    """Return the config's settings for certifying floors, as the core takes them."""
    return FloorPolicy(
        **{each.name: getattr(config.floors, each.name) for each in fields(FloorPolicy)}
    )


class Gate:
    """Rules on the zones of some groups, on one score for each."""

    def __init__(
        self,
        inputs: Inputs,
        plans: dict[Key, GroupPlan],
        bands: Bands,
        floors: Floats,
        *,
        shipped: bool,
        all_traffic: bool = False,
    ) -> None:
        """`bands` and the `floors` in force are on the score that ships, or else on the old one.

        The bands leave out held slices, unless they are of `all_traffic`.
        """
        self._all_traffic = all_traffic
        self._inputs, self._bands, self._floors, config = inputs, bands, floors, inputs.config
        self._numbers = inputs.numbers_of(list(plans))
        self._new_score = np.array(
            [shipped and plan.changes_formula for plan in plans.values()], dtype=np.bool_
        )
        named = np.array(
            [plan.profile_version is not None for plan in plans.values()], dtype=np.bool_
        )
        certified = np.array([plan.floors_certified for plan in plans.values()], dtype=np.bool_)
        self._certified_before = certified & (not config.scorer.waive_certification)
        self._policy = floor_policy(config)
        #: A row for each group, and a column for each zone.
        self.tolerances = inputs.zone_setting("tolerance")[self._numbers]
        #: Likewise, whether the zone stays closed because the one above is as loose.
        self.redundant = np.array(
            [
                [is_redundant(zones, position) for position in range(len(zones))]
                for zones in (config.zones_of(*key) for key in plans)
            ],
            dtype=np.bool_,
        ).reshape(self.tolerances.shape)
        #: What the other tables say of each group.
        self.facts = keyed(list(plans), np.arange(len(plans))).with_columns(named=named)
        for table, columns in (
            ("verdict_sources", ("rests_on", "corrects_judge", "contradicted", "checked_count")),
            ("review_gaps", ("stopped_since", "last_mature_day", "all_undated", "one_look")),
            ("review_gaps", ("ungraded_count",)),
            ("scoring_activity", ("last_day",)),
            ("lost_verdicts", ("lost_count", "lost_share")),
            ("broken_scores", ("since",)),
        ):
            rows = inputs.frame(table, *GROUP, *columns)
            self.facts = self.facts.join(rows, on=GROUP, how="left", maintain_order="left")

        rows, place = (
            inputs.frame("scored_decisions"),
            np.full(inputs.frame("group_names").height, -1),
        )
        place[self._numbers] = np.arange(len(plans))
        own = place.take(rows["group"].to_numpy())
        wanted = (own >= 0) & (
            rows["shipped"].to_numpy() == np.append(self._new_score, False).take(own)
        )
        wanted &= rows["outside_slices"].to_numpy() | all_traffic
        self._rows = rows.with_columns(own=own, age=ages(inputs, rows)).filter(wanted)
        self._labels = self._rows.select("own", "score", "day", "age", "weight", "wrong").filter(
            pl.col("weight") > 0, pl.col("age") >= 0
        )

    def rule(self) -> dict[str, Ruling]:
        """Return the ruling on each zone with a tolerance. A zone ends at the next open one above."""
        config, rulings = self._inputs.config, dict[str, Ruling]()
        ceiling = hoped = np.full(len(self._numbers), 2.0)
        for position, zone in reversed(list(enumerate(config.zones))):
            if zone.tolerance is None:
                ceiling, hoped = np.fmin(ceiling, zone.floor), np.fmin(hoped, zone.floor)
                continue
            question = ZoneQuestion(
                lowest=max(
                    each.floor for each in config.zones[:position] if each.tolerance is None
                ),
                top_zone=not rulings,
                of_all=zone.tolerance_of == "all",
                tolerance=self.tolerances[:, position],
                ceiling=ceiling,
                in_force=self._floors[:, position],
                certified_before=self._certified_before,
                one_look=self._holds("one_look"),
            )
            rulings[zone.name] = ruling = self._rule_unless(
                self.redundant[:, position], zone, question, hoped
            )
            waived = zone.floor if config.scorer.waive_certification else np.nan
            ceiling, hoped = (
                np.fmin(top, np.nan_to_num(found.floor, nan=waived))
                for top, found in ((ceiling, ruling.certificate), (hoped, ruling.candidate))
            )
        return rulings

    def _rule_unless(
        self, redundant: Bools, zone: Zone, question: ZoneQuestion, hoped: Floats
    ) -> Ruling:
        """Return the ruling on one zone, which is closed for the groups in which it is redundant."""
        shut, groups = Certificate.closed(int(redundant.sum())), np.flatnonzero(redundant)
        if redundant.all():
            reasons = dict.fromkeys(["unchecked_judge", "recent_errors"], ~redundant)
            return Ruling(shut, shut, reasons, np.full(len(groups), -1))
        found = self._rule_on(zone, question, hoped)
        return Ruling(
            found.candidate.updated(groups, shut),
            found.certificate.updated(groups, shut),
            {name: marks & ~redundant for name, marks in found.reasons.items()},
            found.restart_age,
        )

    def _rule_on(self, zone: Zone, question: ZoneQuestion, hoped: Floats) -> Ruling:
        """Return the ruling on one zone. `hoped` is where it would end if nothing above were blocked."""
        plain = certify(self._bands, replace(question, ceiling=hoped), self._policy)
        candidate, unchecked = self._at_face_value(plain, replace(question, ceiling=hoped))
        floor = np.nan_to_num(candidate.floor, nan=zone.floor)
        reasons = {
            "unchecked_judge": unchecked,
            "reviews_stopped": self._stopped(floor, question.ceiling),
            "broken_score": self._holds(pl.col("since").is_not_null()),
        }
        closed = np.logical_or.reduce([*reasons.values()])

        labels = sum_groups(self._bands.tally["count"], self._bands.starts)
        doubts = Doubts(
            np.minimum(1 - self._inputs.config.verifiers.complete_share, question.tolerance),
            labels * self.facts["lost_share"].fill_null(0).to_numpy(),
        )
        logged = self._inputs.frame("zone_refutations").filter(
            zone=zone.name, all_traffic=self._all_traffic
        )
        certified_age, worsened_age = (
            each.to_numpy()[self._numbers]
            for each in self._inputs.numbered(logged, "certified_age", "worsened_age")
        )
        # A new score is known from a sample only, which may be too thin to show the latest days.
        restart = _later(certified_age, np.where(self._new_score, worsened_age, -1))
        restart = _later(
            restart, self._refuted(plain.floor, replace(question, ceiling=hoped), restart)
        )
        certificate, restart = self._certified(question, doubts, restart, ~closed)

        tally = self._bands.tally_between(floor, hoped)
        skipped = ratio(tally["skipped"], tally["decisions"] + tally["unknown"], 0.0)
        reasons["sample_unknown"] = skipped > doubts.skipped_allowance + 1e-9
        reasons["recent_errors"] = (restart >= 0) | (
            (worsened_age >= 0) & np.isnan(certificate.floor)
        )
        explained = np.logical_or.reduce([*reasons.values()])
        rate = 1 - (1 - candidate.error_rate) * ratio(
            candidate.count, candidate.count + doubts.lost
        )
        reasons["lost_verdicts"] = (
            (doubts.lost > 0)
            & ~np.isnan(candidate.floor)
            & (
                ~explained
                | (rate > tolerated_rate(question.tolerance, candidate.share, question.of_all))
            )
        )

        # Where nothing stands in the way, the certificate is all that could be had.
        narrowed = np.isnan(certificate.floor) | (certificate.floor > candidate.floor)
        reasons = {name: marks & narrowed for name, marks in reasons.items()}
        free = np.flatnonzero(~np.logical_or.reduce([*reasons.values()]))
        alike = free[(hoped == question.ceiling)[free]]
        candidate = candidate.updated(alike, certificate.of_groups(alike))
        as_plain = np.isnan(candidate.floor) & (restart < 0)
        as_plain[free] = False
        as_plain |= reasons["unchecked_judge"]
        needed = {
            name: np.where(as_plain, getattr(plain, name), getattr(certificate, name))
            for name in ("labels_needed", "labels_needed_low", "labels_needed_high")
        }
        # Until people have checked some, nothing says how many errors the judge has missed.
        on_its_word = reasons["unchecked_judge"] & ~self._holds("corrects_judge")
        checks = self._checks_needed(plain)[on_its_word]
        needed["labels_needed"][on_its_word] = needed["labels_needed_low"][on_its_word] = checks
        needed["labels_needed_high"][on_its_word] = np.nan
        return Ruling(
            candidate,
            replace(certificate, **needed),
            reasons,
            np.where(restart >= 0, restart, worsened_age),
        )

    def _at_face_value(
        self, plain: Certificate, question: ZoneQuestion
    ) -> tuple[Certificate, Bools]:
        """Return the candidate, and the groups in which people have checked a judge too little."""
        short = (
            self._holds(pl.col("corrects_judge") & (pl.col("ungraded_count") > 0))
            & np.isnan(plain.floor)
            & ~np.isnan(plain.labels_needed)
        )
        unchecked, groups = (
            short | self._holds(pl.col("rests_on") == "judge"),
            np.flatnonzero(short),
        )
        if not len(groups):
            return plain, unchecked
        bands = self._bands.of_groups(groups)
        hoped = certify(bands, question.of_groups(groups), self._policy, all_checked=True)
        found = np.flatnonzero(~np.isnan(hoped.floor))
        return plain.updated(groups[found], hoped.of_groups(found)), unchecked

    def _checks_needed(self, plain: Certificate) -> Floats:
        """Return about how many verdicts of an unchecked judge people must check to open a floor."""
        afresh = np.maximum(
            np.ceil(plain.labels_afresh / _WORTH_OF_A_CHECK), self._policy.min_labels
        )
        more: Floats = np.maximum(afresh - self.facts["checked_count"].fill_null(0).to_numpy(), 1)
        return more

    def _stopped(self, floor: Floats, ceiling: Floats) -> Bools:
        """Return the groups whose latest work in the zone has gone ungraded, or unlogged."""
        # A dead feed leaves a live agent as unwatched as a dead job does.
        idle = (self._inputs.as_of - pl.col("last_day")).dt.total_days()
        silent = self._holds(
            pl.col("named")
            & ~pl.col("all_undated")
            & (idle > (self._inputs.config.floors.lapse_days or np.inf))
        )
        if not (stopping := self._holds(pl.col("stopped_since").is_not_null())).any():
            return silent
        rows = self._rows.filter(stopping.take(self._rows["own"].to_numpy()))
        own, score = rows["own"].to_numpy(), rows["score"].to_numpy()
        since_mature = rows["age"].to_numpy() - ages(
            self._inputs, self.facts.select(day="last_mature_day")
        ).take(own)
        latest = (
            (since_mature >= 0)
            & (since_mature < STOPPED_DAYS)
            & (score >= floor.take(own))
            & (score < ceiling.take(own))
        )
        traffic = rows["traffic"].to_numpy() * latest
        stopped, every = (
            np.bincount(own, each, len(floor))
            for each in (traffic * rows["stopped"].to_numpy(), traffic)
        )
        found: Bools = silent | ((stopped > 0) & (stopped >= _STOPPED_SHARE * every))
        return found

    def _certified(
        self, question: ZoneQuestion, doubts: Doubts, restart: Ints, open_to: Bools
    ) -> tuple[Certificate, Ints]:
        """Return the floors that hold with every doubt counted, and where each record then starts."""
        certificate, trying = Certificate.closed(len(restart)), open_to
        for _ in range(_MOST_RESTARTS):
            for groups, bands in self._records(trying, restart):
                own_doubts = Doubts(doubts.skipped_allowance[groups], doubts.lost[groups])
                certificate = certificate.updated(
                    groups, certify(bands, question.of_groups(groups), self._policy, own_doubts)
                )
            again = self._refuted(np.where(trying, certificate.floor, np.nan), question, restart)
            later = _later(restart, again)
            trying, restart = later != restart, later
            if not trying.any():
                break
        refuted_still = np.flatnonzero(trying)
        return certificate.updated(refuted_still, Certificate.closed(len(refuted_still))), restart

    def _records(self, among: Bools, restart: Ints) -> list[tuple[Ints, Bands]]:
        """Return the marked groups with their bands: whole, or from where their record restarts."""
        whole, cut = (np.flatnonzero(among & side) for side in (restart < 0, restart >= 0))
        records = [(whole, self._bands.of_groups(whole))] if len(whole) else []
        if len(cut):
            age = self._rows["age"].to_numpy()
            rows = self._rows.filter(
                (age >= 0)
                & (age <= np.where(among, restart, -1).take(self._rows["own"].to_numpy()))
            )
            records.append((cut, banded(self._inputs, rows, self._numbers[cut], self._floors[cut])))
        return records

    def _refuted(self, floor: Floats, question: ZoneQuestion, restart: Ints) -> Ints:
        """Return the age of the latest window, since `restart`, in which each floor broke the tolerance."""
        if np.isnan(floor).all():
            return np.full(len(floor), -1)
        own, score, age = (self._labels[name].to_numpy() for name in ("own", "score", "age"))
        inside = (score >= floor.take(own)) & (score < question.ceiling.take(own))
        counted = age <= np.where(restart < 0, np.iinfo(np.int64).max, restart).take(own)
        counted &= inside | question.of_all
        labels = self._labels.with_columns(pl.col("wrong") & pl.Series(inside)).filter(counted)
        dispersion = label_dispersion(self._inputs)[self._numbers]
        return refuted(self._inputs, labels, own[counted], dispersion, question.tolerance).age

    def _holds(self, fact: str | pl.Expr) -> Bools:
        """Return for which groups a fact is true."""
        return self.facts.select(fact).to_series().fill_null(False).to_numpy()


def _later(first: Ints, second: Ints) -> Ints:
    """Return the younger of two ages, where -1 is none."""
    return np.where(
        (first < 0) | (second < 0), np.maximum(first, second), np.minimum(first, second)
    )
