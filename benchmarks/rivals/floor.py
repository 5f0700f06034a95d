"""The floor: DuckDB parses the logs into Parquet, and checks nothing.

python -m benchmarks.rivals.floor LOGS OUTPUT
"""

import sys
from pathlib import Path

import duckdb

from benchmarks.stopwatch import Stopwatch


def main(logs: Path, output: Path) -> None:
    watch = Stopwatch()
    with duckdb.connect(config={"preserve_insertion_order": False}) as connection:
        for kind in ("decisions", "outcomes"):
            connection.execute(
                "copy (from read_ndjson($logs)) to $file (format parquet)",
                {"logs": str(logs / kind / "*.jsonl"), "file": str(output / f"{kind}.parquet")},
            )
            watch.lap(kind)
    watch.report()


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
