from datetime import timedelta

import duckdb
import polars as pl
import pytest

from ledger_pipelines import night
from ledger_pipelines.build import schedule
from ledger_pipelines.store import Lake
from ledger_pipelines.store.builds import read_manifest
from ledger_pipelines.store.verify import verify_published


@pytest.fixture
def filled(lake_ledger):
    lake_ledger.decide(80, n=10, right=7, days_ago=10)
    lake_ledger.grade(lake_ledger.decide(80, n=10, days_ago=10), True, at=lake_ledger.at(0))
    return lake_ledger


def day(ledger, ago):
    return ledger.DAY - timedelta(days=ago)


def history(root):
    """Read as a user would, with no code of ours."""
    files = str(root / "history/calibration_buckets/*/*.parquet")
    rows = duckdb.execute(
        "select as_of, attempts from read_parquet(?) order by 1", [files]
    ).fetchall()
    assert pl.read_parquet(files).select("as_of", "attempts").sort("as_of").rows() == rows
    return rows


def test_a_rebuild_gives_the_same_values_and_an_old_day_joins_the_history(filled, tmp_path):
    filled.lake = Lake(tmp_path / "x=9" / "it's [1] $here")
    builds = [filled.publish().build for _ in range(2)]
    for table in (folder.name for folder in builds[0].path.glob("*/")):
        assert builds[0].files(table)[0].name != builds[1].files(table)[0].name
        assert builds[0].table(table).equals(builds[1].table(table)), table
    assert builds[0].profile() == builds[1].profile()

    assert not filled.publish(day(filled, 5)).is_latest
    assert str(tmp_path) not in (filled.lake.latest / "manifest.json").read_text()
    moved = Lake(filled.lake.root.rename(tmp_path / "moved"))
    assert history(moved.root) == [(day(filled, 5), 10), (filled.DAY, 20)]
    assert read_manifest(moved.latest).as_of == filled.DAY
    assert verify_published(moved) == []


def test_part_of_a_build_publishes_nothing(filled):
    filled.flush()
    built = []
    night.try_tables(
        filled.lake, filled.config, filled.DAY, ["verdicts"], lambda table, *_: built.append(table)
    )
    assert built[-1].name == "verdicts"
    assert not (filled.lake.latest.exists() or filled.lake.history.exists())


def test_a_broken_contract_leaves_the_day_as_it_was(filled, monkeypatch):
    before = filled.publish().build.manifest()
    filled.decide(80, n=5, right=5)
    broken = {"recommendations": ["the key repeats in 2 rows"]}
    monkeypatch.setattr(schedule, "breaches", lambda table, rows: broken.get(table.name, []))
    with pytest.raises(schedule.ContractError, match="Nothing was published"):
        filled.publish()
    assert read_manifest(filled.lake.latest) == before
    assert history(filled.lake.root) == [(filled.DAY, 20)]
