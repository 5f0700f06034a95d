"""A Mac leaves a file `._NAME` beside each file on some file systems, and in its archives."""

from datetime import date

import duckdb

from ledger_pipelines.config.sources import Source
from ledger_pipelines.ingest import ingest
from ledger_pipelines.operations.query import add_views
from ledger_pipelines.store import ledger
from ledger_pipelines.store.verify import verify_published
from validation.harness import Pipeline


def test_side_files_are_no_part_of_the_lake(tmp_path):
    project, day, log = Pipeline(tmp_path), date(2026, 3, 31), tmp_path / "log.csv"
    log.write_text("agent_id,claimed_confidence,correct\n" + "a,80,true\n" * 30 + "a,what,true\n")
    ingest(project.lake, project.config, [Source(kind="decisions", path=str(log))], day)
    project.publish(day)

    def counts():
        with duckdb.connect() as connection:
            add_views(connection, project.lake)
            views = connection.sql(
                "select schema_name, view_name from duckdb_views where not internal"
            ).fetchall()
            return {
                v: connection.sql('select count(*) from "{}"."{}"'.format(*v)).fetchall()[0][0]
                for v in views
            }

    before = counts()
    for path in list(project.lake.root.rglob("*")):
        path.with_name(f"._{path.name}").write_bytes(b"\0\5\26\7")
    assert counts() == before and before["main", "rejected"] == 1
    assert verify_published(project.lake) == ledger.verify(project.lake) == []
    project.publish(day)
    assert verify_published(project.lake) == []
