"""Finds the column that says which decisions of two agents are about the same item."""

from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

from ledger_pipelines import engine
from ledger_pipelines.config import Config
from ledger_pipelines.models.verdicts.group_items import SPARE, is_named_like_item
from ledger_pipelines.store.ledger.free_text import select_field

_OWN_ID = "id"
#: Pairs speak for the task once they hold this share of either agent's decisions.
_ENOUGH = 0.5


@dataclass(frozen=True)
class Pairs:
    column: str
    count: int
    enough: bool
    #: Each agent's decisions on shared items, with the item's number `pair`, and a `balance` that
    #: makes an item weigh the same for both, however often each tried it.
    sides: tuple[pl.DataFrame, pl.DataFrame]


def item_values(logged: pl.DataFrame, config: Config) -> pl.DataFrame:
    """Return each `decision_id`, with a spare column for everything that may name its item."""
    with engine.connect(config.engine, None) as connection:
        connection.register("logged", logged.to_arrow())
        keys = connection.sql("select distinct unnest(json_keys(extra)) from logged").fetchall()
        names = {key for (key,) in keys if is_named_like_item(key)}
        names |= {entry.item for entry in config.groups if entry.item}
        values = {name: f"list_any_value({select_field(name)})" for name in sorted(names)}
        values[_OWN_ID] = f"coalesce(logged_id, {values.get(_OWN_ID, 'null')})"
        select = f"select id, {', '.join(values.values())} from logged"
        found: pl.DataFrame = connection.sql(select).pl()
    found.columns = ["decision_id", *(SPARE + name for name in values)]
    # pandas writes 171 as 171.0 once a column has a blank.
    text = pl.exclude("decision_id").str.strip_chars().str.replace(r"^(\d+)\.0$", "$1")
    return found.with_columns(text.replace("", None))


def find_pairs(a: pl.DataFrame, b: pl.DataFrame, declared: Iterable[str | None]) -> Pairs | None:
    """Return the pairs of the best column in which the two share a value, if there is one."""
    ranks = {_OWN_ID: 0} | dict.fromkeys(declared, 2) | {"item_id": 3}
    names = [name.removeprefix(SPARE) for name in a.columns if name.startswith(SPARE)]
    offers = (_pairs(a, b, name) for name in names if name in ranks or is_named_like_item(name))
    return max(
        (pairs for pairs in offers if pairs.count),
        key=lambda pairs: (pairs.enough, ranks.get(pairs.column, 1), pairs.count),
        default=None,
    )


def _pairs(a: pl.DataFrame, b: pl.DataFrame, name: str) -> Pairs:
    """Return the decisions whose value in one column both agents have."""
    key = SPARE + name
    tries_a, tries_b = (rows.group_by(key).len("tries") for rows in (a, b))
    shared = tries_a.join(tries_b, on=key).sort(key).with_row_index("pair")
    fewer = pl.min_horizontal("tries", "tries_right")
    first, second = (
        rows.join(shared.select(key, "pair", balance=fewer / pl.col(tries)), on=key).sort(
            "decision_id"
        )
        for rows, tries in ((a, "tries"), (b, "tries_right"))
    )
    enough = first.height >= _ENOUGH * a.height or second.height >= _ENOUGH * b.height
    return Pairs(name, shared.height, enough, (first, second))
