"""The record that describes a table: its inputs, key, and typed, documented columns.

    description = "One row per ..."
    inputs = ["verdicts", "config_zones"]
    key = ["agent_id", "task_type"]
    keep = "history"

    [columns]
    agent_id = "shared"
    mean_claim = ["fraction", "What it means."]

A "shared" column takes its type and text from `ledger_sql/shared/columns.toml`.

SQL that reads decisions, outcomes or a row-level table, and whose own table is row-level or keyed
first by group, may be run on a shard of the groups at a time. No group's rows may then depend on
another's: a figure across groups belongs in a table of its own.
"""

import tomllib
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Literal

SQL_TYPES = {
    "text": "VARCHAR",
    "boolean": "BOOLEAN",
    "integer": "BIGINT",
    "count": "BIGINT",  # never negative
    "number": "DOUBLE",  # finite
    "fraction": "DOUBLE",  # 0 to 1
    "date": "DATE",
    "timestamp": "TIMESTAMPTZ",
    "numbers": "DOUBLE[]",
    "texts": "VARCHAR[]",
}

GROUP_COLUMNS = ("agent_id", "task_type")

Keep = Literal["history", "latest", "internal", "view"]


@dataclass(frozen=True)
class Column:
    name: str
    kind: str
    description: str

    @property
    def sql_type(self) -> str:
        return SQL_TYPES[self.kind]


@dataclass(frozen=True)
class Table:
    name: str
    description: str
    inputs: tuple[str, ...]
    key: tuple[str, ...]
    #: history: published, and kept per day. latest: published only. internal: stored for the
    #: build alone. view: inlined into the queries that read it.
    keep: Keep
    #: Without `as_of`, which the build adds. A view need not list any.
    columns: tuple[Column, ...]
    #: Key columns that may be null.
    nullable_key: tuple[str, ...]
    #: About a row per decision: too large to sort, or to check for repeated keys.
    row_level: bool
    #: It reads the whole ledger, and no table. Others may not see decisions before the window.
    all_time: bool
    #: None when `tables.computed.<name>` computes it.
    sql: str | None

    @property
    def published(self) -> bool:
        return self.keep in ("history", "latest")


AS_OF = Column("as_of", "date", "The day that was built.")


def parse_record(name: str, record: str, sql: str | None) -> Table:
    fields = tomllib.loads(record)
    columns = tuple(
        Column(column, *(_shared_columns()[column] if entry == "shared" else entry))
        for column, entry in fields.get("columns", {}).items()
    )
    return Table(
        name=name,
        description=" ".join(fields["description"].split()),
        inputs=tuple(fields["inputs"]),
        key=tuple(fields.get("key", ())),
        keep=fields["keep"],
        columns=columns,
        nullable_key=tuple(fields.get("nullable_key", ())),
        row_level=fields.get("row_level", False),
        all_time=fields.get("all_time", False),
        sql=sql,
    )


@cache
def _shared_columns() -> dict[str, list[str]]:
    return tomllib.loads((files("ledger_sql") / "shared" / "columns.toml").read_text("utf-8"))
