"""How much of a table's Parquet plain DuckDB reads to answer a user's look-up. Linux only.

python -m benchmarks.lookups LAKE
"""

import sys
from datetime import timedelta
from pathlib import Path

import duckdb
import pyarrow  # noqa: F401  Its import must not count as reading.

from benchmarks.logs import LAST_DAY
from benchmarks.stopwatch import Stopwatch

_TABLES = {"decisions": ("decisions", "id"), "verdicts": ("latest/verdicts", "decision_id")}


def bytes_read() -> int:
    """By this process so far, whether from the disk or its cache."""
    return int(Path("/proc/self/io").read_text().split()[1])


def main(lake: Path) -> None:
    watch, shares = Stopwatch(), {}
    day = LAST_DAY - timedelta(days=20)
    for table, (folder, id_column) in _TABLES.items():
        paths = sorted((lake / folder).rglob("*.parquet"))
        size, files = sum(path.stat().st_size for path in paths), list(map(str, paths))
        conditions = {
            "group": "agent_id = 'agent-0' and task_type = 'task-3'",
            "time": f"decided_at between '{day} 00:00:00Z' and '{day} 23:59:59Z'",
            "zone": "zone = 'auto_approve'",
            # The row numbered 1 in the simulation.
            "id": f"{id_column} = '9e3779b97f4b'",
        }
        for name, condition in conditions.items():
            with duckdb.connect() as connection:
                before = bytes_read()
                select = f"select * from read_parquet($files) where {condition}"
                rows = connection.sql(select, params={"files": files}).to_arrow_table().num_rows
                shares[f"{table} by {name}"] = (rows, (bytes_read() - before) / size)
            watch.lap(f"{table} by {name}")
    watch.report(shares=shares)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
