"""Reads from `extra` the slices, and the spare columns that may say which decisions share an item.

A slice becomes a column `slice:NAME` of the joined decisions, with its text. A spare column becomes
`spare:NAME`. There, rows of one group that share a value share a code, and a value that does not
repeat is null. Codes of numbers are odd and rise with them.
"""

import numpy as np
import polars as pl
import pyarrow as pa

from ledger_pipelines import engine
from ledger_pipelines.config import Config
from ledger_pipelines.models.slices.slice_errors import DECLARED, SLICE
from ledger_pipelines.models.verdicts.group_items import SPARE, is_named_like_item
from ledger_pipelines.queries import as_frame, run_query
from ledger_pipelines.schema import ERASED

#: Where rows make up keys as they go, only so many are read: item names, then the commonest.
_MOST_COLUMNS = 64
_NEVER_ITEMS = ("trust_basis", "hold", "hold_reason", "agent_version", "answer", "slices", ERASED)
#: A value is kept in this many bits, and the next bit marks text.
_BITS = 40
_KEYS = """
select key, is_slice
from (
    select unnest(json_keys(extra)) as key, false as is_slice from decisions
    union all
    select unnest(json_keys(extra, 'slices')), true from decisions where contains(extra, '"slices"')
)
group by all
order by count(*) desc, key
"""


def with_spare_columns(decisions: pa.Table, config: Config) -> pa.Table:
    """Return the decisions with their slices and spare columns, in place of `extra`.

    The moment of a decision and a graded row's own id are spare columns too. `has_item` says
    whether a decision has an `item_id`.
    """

    def select(sql: str) -> pl.DataFrame:
        return as_frame(run_query(config.engine, sql, {}, {"decisions": decisions}))

    has_extra = decisions["extra"].null_count < len(decisions)
    paths = _paths(select(_KEYS).rows(), config) if has_extra else {}
    pointers = (
        engine.literal("".join("/" + key.replace("~", "~0").replace("/", "~1") for key in path))
        for path in paths.values()
    )
    columns = {name: _read(name, f"cells[{n}]") for n, name in enumerate(paths, 1)}
    own = {SPARE + "decided_at": "if(undated, null, epoch_ms(decided_at))"}
    own[SPARE + "id"] = "logged_id"
    # A key of the same name, which another log may have, only fills the gaps.
    for name, value in own.items():
        text, _ = columns.get(name, ("null", None))
        columns[name] = f"coalesce({_hashed(value)}, {text})", "null::double"
    values = ", ".join(
        f"{text} as t{n}, {x} as x{n}" for n, (text, x) in enumerate(columns.values())
    )
    cells = f"json_extract_string(extra, [{', '.join(pointers)}])" if paths else "null"
    found = select(f"select group_key, {values} from (select *, {cells} as cells from decisions)")

    has_item = pl.repeat(False, found.height, eager=True)
    for n, name in enumerate(columns):
        column = found[f"t{n}"]
        if name == SPARE + "item_id":
            has_item = column.is_not_null()
        if name.startswith(SPARE):
            column = _coded(found["group_key"], column, found[f"x{n}"])
        # Queries match these columns by a pattern, which must find at least one.
        if column.count() or name == SPARE + "decided_at":
            decisions = decisions.append_column(name, column.to_arrow())
    return decisions.drop(["extra", "logged_id"]).append_column("has_item", has_item.to_arrow())


def _read(name: str, cell: str) -> tuple[str, str]:
    """Return SQL for a cell's text, which for a spare column is hashed, and for its number."""
    if name.startswith(SLICE):
        return f"nullif(nfc_normalize(trim({cell})), '')", "null::double"
    # A cast that fails is slow, and no number that is kept begins with a letter.
    return _hashed(f"nullif({cell}, '')"), f"try_cast(if({cell} < 'A', {cell}, null) as double)"


def _hashed(value: str) -> str:
    """Return SQL for the number that stands for a text, or for null."""
    return f"if({value} is null, null, (hash({value}) >> {64 - _BITS})::bigint + {2**_BITS})"


def _coded(group: pl.Series, text: pl.Series, number: pl.Series) -> pl.Series:
    """Return the code of each value that repeats within its group."""
    if not text.count():
        return text.cast(pl.Int32)
    # Larger numbers are ids, whose last digits would be cut off.
    is_number = (number.abs() < 2**28).fill_null(False)
    bits = pl.Series(number.fill_null(0).to_numpy().view(np.uint64) >> (64 - _BITS), dtype=pl.Int64)
    value = group.cast(pl.Int64) * 2 ** (_BITS + 1) + bits.zip_with(is_number, text)
    repeated = value.set(value.is_unique(), None)
    codes: pl.Series = repeated.rank("dense") * 2 + is_number
    return codes.cast(pl.Int32)


def _paths(found: list[tuple[str, bool]], config: Config) -> dict[str, list[str]]:
    """Return where in `extra` each column's value is, given its keys and those of its slices."""
    keys, slices = ([key for key, is_slice in found if is_slice == side] for side in (False, True))
    likeliest = sorted(keys, key=is_named_like_item, reverse=True)[:_MOST_COLUMNS]
    spare = [key for key in likeliest if key not in _NEVER_ITEMS]
    paths = {SPARE + key: [key] for key in spare}
    paths |= {SLICE + key: ["slices", key] for key in slices[:_MOST_COLUMNS]}
    for entry in config.groups:
        named = [(SPARE, entry.item)] if entry.item else []
        for prefix, name in (*named, *((DECLARED, name) for name in entry.slices or ())):
            path = [name] if name in keys else name.split(".")
            if path[0] in keys:
                paths[prefix + name] = path
    return paths
