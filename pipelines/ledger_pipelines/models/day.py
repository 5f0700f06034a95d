"""The day that is built, and the window of decisions that its tables cover."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta

from ledger_pipelines.config import Config
from ledger_pipelines.config.hints import Form


@dataclass(frozen=True)
class Day:
    config: Config
    as_of: date
    #: The day of the newest dated decision up to `as_of`; `as_of` when there is none.
    window_end: date
    #: The day of the oldest dated decision, if any.
    first_decision_on: date | None
    #: The time of the build, if the day has not yet ended.
    now: datetime | None = None
    #: Which of the versions that run side by side the records are about, from 0 for the newest.
    version_rank: int = 0
    #: The first and last day that `savings` counts, if not the whole window.
    period: tuple[date, date] | None = None
    #: What a suggested command needs in order to find the lake; None if there is no lake.
    lake_flags: tuple[str, ...] | None = ()
    #: Where the user gave the settings, for hints to use; None if hints must suit any source.
    form: Form | None = None

    @property
    def cutoff(self) -> datetime:
        """Return the end of the day: only what is timed before it exists for this build."""
        return midnight(self.as_of + timedelta(days=1))

    @property
    def due_until(self) -> datetime:
        """Return the time before which a claim's `due_at` must lie for it to be due."""
        return self.now or self.cutoff

    @property
    def window_start(self) -> datetime:
        """Return the start of the window's first day."""
        days = self.config.window_days
        return midnight(self.window_end - timedelta(days=days - 1) if days else date.min)

    @property
    def settled_until(self) -> datetime:
        """Return the latest time at which an outcome can have come and be settled by now."""
        return self.cutoff - timedelta(hours=self.config.trust.settle_hours)

    def parameters(self) -> dict[str, object]:
        """Return what a query may name as `$as_of`, `$cutoff` and so on."""
        names = ("as_of", "cutoff", "due_until", "settled_until", "window_start", "window_end")
        bounds = {name: getattr(self, name) for name in names}
        return bounds | {"version_rank": self.version_rank, "has_lake": self.lake_flags is not None}


def midnight(day: date) -> datetime:
    """Return the start of a day in UTC."""
    return datetime.combine(day, time(), UTC)
