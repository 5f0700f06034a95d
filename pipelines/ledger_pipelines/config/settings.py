"""The top level of `ledger.toml`, and how its `[[groups]]` entries override it."""

from collections.abc import Callable
from datetime import date
from typing import Annotated, Any

import msgspec
from msgspec.structs import replace

from confidence_ledger.scopes import Scope
from confidence_ledger.weighting import most_specific
from ledger_pipelines.config.evidence import Audit, Baseline, Judge, Lesson, Trust, Verifiers
from ledger_pipelines.config.monitoring import Alerts, Calibration, Drift
from ledger_pipelines.config.operations import Engine, Notify, Report, Retention, Schedule
from ledger_pipelines.config.scoring import (
    DEFAULT_ZONES,
    Costs,
    Floors,
    ScorerSettings,
    Weights,
    Zone,
    check_zones,
    with_tolerances,
)
from ledger_pipelines.config.section import Days, Fraction, OpenFraction, Section
from ledger_pipelines.config.sources import Ingest, Source


class GroupPolicy(Section, frozen=True):
    """Each entry sets keys for one agent, one task, or one agent on one task."""

    #: One agent; left out, all of them. For each key the most specific entry that sets it wins.
    agent_id: str | None = None
    #: One task; left out, all of them.
    task_type: str | None = None
    #: One tolerance for all of its work that goes ahead, or a table of them by zone. Where an
    #: agent's entry and a task's both apply, the lower one holds.
    tolerance: OpenFraction | dict[str, OpenFraction] = {}
    #: Review rates by zone. Where an agent's entry and a task's both apply, the higher one holds.
    review_rate: dict[str, Fraction] = {}
    #: `review` and `missed_error`, as under `[costs]`.
    costs: Costs = Costs()
    #: Marks the group as out of service. It gets no alerts and no advice, and the scorer sends its
    #: work to review.
    retired: bool | None = None
    #: The graded decisions were picked at random, or by their score alone, although no draw is
    #: logged. Never say so of reviews that follow a complaint or a hunch.
    random_sample: bool | None = None
    #: Its decisions are voided for reasons that have nothing to do with being wrong, such as
    #: duplicates. Otherwise a certificate counts each void decision as an error.
    harmless_voids: bool | None = None
    #: Its versions were not tuned on inputs that were graded before they first ran. Verdicts that
    #: they share with those earlier decisions then count for a certificate.
    untuned: bool | None = None
    #: The scorer asks for about this many verdicts a day, where they prove the most, in place of
    #: the zones' review rates. Work that is not certified still goes to `human_review`.
    reviews_per_day: Annotated[float, msgspec.Meta(ge=1, le=1e9)] | None = None
    #: The log's column that says which decisions are about one item, or "" if none are. Left out,
    #: it is `item_id`, or else it is looked for.
    item: str | None = None
    #: Further columns of the log to treat as slices, such as a language. Stored rows count too.
    slices: tuple[str, ...] | None = None
    #: Other names that the logs have for this task or, in an entry with no task, for this agent.
    #: Their decisions join its record.
    formerly: tuple[str, ...] = ()

    def tolerance_in(self, zone: str) -> float | None:
        """Return the tolerance that the entry sets for a zone in which work goes ahead, if any."""
        return self.tolerance.get(zone) if isinstance(self.tolerance, dict) else self.tolerance

    def __post_init__(self) -> None:
        if self.costs.currency:
            raise ValueError("set the currency once, under [costs], so that amounts can be added")
        if self.formerly and self.agent_id is None and self.task_type is None:
            raise ValueError("`formerly` needs the agent_id or the task_type that is the name now")


class Config(Section, frozen=True):
    """These keys stand at the top of `ledger.toml`, before any section."""

    #: Of the work that goes ahead without review, at most this share may be wrong.
    tolerance: OpenFraction = 0.05
    #: The folder in which the job stores everything.
    lake: str = "lake"
    #: The first day that Dagster offers to build.
    first_day: date = date(2026, 1, 1)
    #: How many days the tables cover, ending on the newest decision. 0 means all days.
    window_days: Days = 90

    sources: tuple[Source, ...] = ()
    ingest: Ingest = Ingest()

    scorer: ScorerSettings = ScorerSettings()
    listed_zones: tuple[Zone, ...] = msgspec.field(name="zones", default=DEFAULT_ZONES)
    costs: Costs = Costs()
    groups: tuple[GroupPolicy, ...] = ()

    verifiers: Verifiers = Verifiers()
    judges: tuple[Judge, ...] = ()
    trust: Trust = Trust()
    baselines: tuple[Baseline, ...] = ()
    lessons: tuple[Lesson, ...] = ()

    audit: Audit = Audit()
    calibration: Calibration = Calibration()
    weights: Weights = Weights()
    floors: Floors = Floors()
    drift: Drift = Drift()
    alerts: Alerts = Alerts()

    report: Report = Report()
    notify: Notify = Notify()
    schedule: Schedule = Schedule()
    retention: Retention = Retention()
    engine: Engine = Engine()

    def __post_init__(self) -> None:
        check_zones(self.listed_zones)
        lessons = [lesson.experience_id for lesson in self.lessons]
        judges = [(judge.verifier, judge.task_type) for judge in self.judges]
        if len(set(lessons)) < len(lessons):
            raise ValueError("give each experience_id one [[lessons]] entry")
        if len(set(judges)) < len(judges):
            raise ValueError("give each verifier and task one [[judges]] entry")
        if len({(entry.agent_id, entry.task_type) for entry in self.groups}) < len(self.groups):
            raise ValueError("give each agent and task one [[groups]] entry")
        named = {
            "tolerance": [zone.name for zone in self.zones if zone.tolerance is not None],
            "review_rate": [zone.name for zone in self.zones],
        }
        for number, entry in enumerate(self.groups):
            for key, names in named.items():
                by_zone = getattr(entry, key)
                if isinstance(by_zone, dict) and (unknown := by_zone.keys() - set(names)):
                    raise ValueError(
                        f"groups[{number}].{key} names {min(unknown)!r}, but the zones that have a "
                        f"{key} are {', '.join(names)}"
                    )

    def group_setting(self, key: str, agent_id: str, task_type: str) -> Any:
        """Return a key's value in the most specific entry of `[[groups]]` that has it, or None."""
        return most_specific(self._scoped(lambda entry: getattr(entry, key)), agent_id, task_type)

    @property
    def zones(self) -> tuple[Zone, ...]:
        """Return the zones by rising floor. Each in which work goes ahead has its tolerance."""
        return with_tolerances(self.listed_zones, self.tolerance)

    def zones_of(self, agent_id: str, task_type: str) -> tuple[Zone, ...]:
        """Return the zones with a group's own tolerances and review rates."""

        def own(value_of: Callable[[GroupPolicy], Any], safer: Callable[[Any], Any]) -> Any:
            given = self._scoped(value_of)
            both, each = [(agent_id, task_type)], [(agent_id, None), (None, task_type)]
            for scopes in (both, each, [(None, None)]):
                if values := [given[scope] for scope in scopes if scope in given]:
                    return safer(values)
            return None

        def own_tolerance(listed: Zone, above: float | None) -> float:
            found: float | None = own(lambda entry: entry.tolerance_in(listed.name), min)
            named = own(
                lambda e: e.tolerance.get(listed.name) if isinstance(e.tolerance, dict) else None,
                min,
            )
            if found and above and found != named:
                # Only a tolerance that names a zone makes it looser than the one above.
                return min(found, above)
            return found or listed.tolerance or above or self.tolerance

        def own_rate(zone: Zone) -> Zone:
            rate = own(lambda entry: entry.review_rate.get(zone.name), max)
            return zone if rate is None else replace(zone, review_rate=rate)

        if not self.groups:
            return self.zones
        ladder, above = [], None
        for listed, zone in zip(reversed(self.listed_zones), reversed(self.zones), strict=True):
            if zone.tolerance is not None:
                above = own_tolerance(listed, above)
                zone = replace(zone, tolerance=above)
            ladder.append(own_rate(zone))
        return tuple(reversed(ladder))

    @property
    def former_names(self) -> list[dict[str, str | None]]:
        """Return each name under `formerly`, with the agent or task that it now stands for."""
        return [
            {"agent_id": entry.agent_id, "task_type": entry.task_type, "name": name}
            for entry in self.groups
            for name in entry.formerly
        ]

    def with_tolerance(self, tolerance: float) -> "Config":
        """Return the config with this one tolerance for every zone and every group."""
        return replace(
            self,
            tolerance=tolerance,
            listed_zones=tuple(
                replace(zone, tolerance=zone.tolerance and tolerance) for zone in self.listed_zones
            ),
            groups=tuple(replace(entry, tolerance={}) for entry in self.groups),
        )

    def costs_of(self, agent_id: str, task_type: str) -> Costs:
        """Return the costs with each key as the group's most specific entry sets it."""

        def own(key: str) -> Any:
            return most_specific(self._scoped(lambda e: getattr(e.costs, key)), agent_id, task_type)

        given = {key: own(key) for key in ("review", "missed_error")}
        return replace(self.costs, **{k: v for k, v in given.items() if v is not None})

    def _scoped(self, value_of: Callable[[GroupPolicy], Any]) -> dict[Scope, Any]:
        """Return the values that entries of `[[groups]]` set, by their agent and task."""
        values = {(entry.agent_id, entry.task_type): value_of(entry) for entry in self.groups}
        return {scope: value for scope, value in values.items() if value is not None}
