"""Commands and schedules read the clock to choose a day. A build never does."""

from datetime import UTC, date, datetime


def today() -> date:
    return datetime.now(UTC).date()
