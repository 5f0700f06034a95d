import polars as pl
import pytest

from ledger_pipelines.build import schedule
from ledger_pipelines.models import catalog

ZONE_AUDIT = catalog.tables()["zone_audit"]


@pytest.fixture
def good(ledger):
    ledger.decide(80, n=10, right=7)
    return ledger.table("zone_audit")


def test_the_check_finds_each_kind_of_breach(good):
    assert schedule.breaches(ZONE_AUDIT, good) == []
    bad = pl.concat([good, good.with_columns(zone=pl.lit(None, pl.String)), good])
    bad = bad.with_columns(accuracy=1.5, attempts=-1, expected_errors=float("inf"))
    assert sorted(schedule.breaches(ZONE_AUDIT, schedule.conformed(ZONE_AUDIT, bad))) == [
        "accuracy is outside 0 to 1 in 3 rows",
        "attempts is negative in 3 rows",
        "expected_errors is not finite in 3 rows",
        "the key repeats in 1 rows",
        "zone is null in 1 rows",
    ]


def test_nan_becomes_null_and_only_rounding_is_clipped(good):
    shares = [float("nan"), 1 + 1e-12, -1e-12, 1.001]
    rows = pl.concat([good] * 4).with_columns(
        zone=pl.Series(list("abcd")), accuracy=pl.Series(shares)
    )
    conformed = schedule.conformed(ZONE_AUDIT, rows.reverse())
    assert conformed["accuracy"].to_list() == [None, 1, 0, 1.001]
