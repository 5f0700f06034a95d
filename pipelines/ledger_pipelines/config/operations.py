"""Settings that change how the job runs, and no figure that it gives."""

from typing import Annotated, Literal

import msgspec

from ledger_pipelines.config.section import Days, PositiveCount, Section

MemorySize = Annotated[str, msgspec.Meta(pattern=r"^\d+(\.\d+)? ?[MGT]i?B$")]
Retries = Annotated[int, msgspec.Meta(ge=0, le=10)]


class Engine(Section, frozen=True):
    """These keys say how much of the machine the job may use."""

    #: The memory that the job may use, such as "4GB". Beyond it DuckDB spills into the lake.
    memory_limit: MemorySize | None = None
    #: DuckDB's threads; left out, one per core.
    threads: PositiveCount | None = None
    #: A Dask scheduler, such as "tcp://scheduler:8786", whose workers share the lake's storage.
    scheduler: str | None = None


class Retention(Section, frozen=True):
    """These keys say how long built tables are kept. Decisions and outcomes are never pruned."""

    #: Days of `history/` to keep, back from the latest day; 0 keeps all.
    history_days: Days = 0
    #: Replaced builds to keep on disk, for readers that are still on them.
    replaced_builds: PositiveCount = 2


class Notify(Section, frozen=True):
    """These keys say where alerts are sent."""

    #: The environment variable that holds the webhook's address. Left out, no alert is sent.
    webhook_env: str | None = None
    #: `json`, or `slack` for a Slack incoming webhook.
    format: Literal["json", "slack"] = "json"
    #: How long one request may take.
    timeout_sec: Annotated[float, msgspec.Meta(gt=0, le=300)] = 10.0
    #: Further tries after a time-out, a lost connection, or a status of 408, 429 or 5xx.
    retries: Retries = 2

    def __post_init__(self) -> None:
        # The value is not quoted: it may be the address itself.
        if self.webhook_env is not None and not self.webhook_env.isidentifier():
            raise ValueError(
                "webhook_env takes the name of an environment variable, such as LEDGER_WEBHOOK; "
                "put the address in that variable"
            )


class Report(Section, frozen=True):
    """These keys say what the report, the webhook and Dagster may show."""

    #: The slices whose values they may name, such as "language". Other values stay in the lake.
    show_slices: tuple[str, ...] = ()


class Schedule(Section, frozen=True):
    """These keys say when Dagster runs the job."""

    #: The hour, in UTC, at which Dagster builds the day before.
    hour: Annotated[int, msgspec.Meta(ge=0, le=23)] = 2
    #: Further tries of a Dagster step that failed for a reason that may pass, such as a full disk.
    retries: Retries = 2
    #: Start with the sensor on, which builds today whenever a log file is new or has changed.
    watch_logs: bool = False
    #: How often that sensor looks.
    watch_minutes: Annotated[int, msgspec.Meta(ge=1, le=1440)] = 15
