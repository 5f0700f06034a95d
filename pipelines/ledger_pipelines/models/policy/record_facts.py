"""All that a certificate needs of each decision. A record has no window, so old ones count too."""

import polars as pl

from ledger_pipelines.models.inputs import Inputs
from ledger_pipelines.models.verdicts.agent_versions import is_recorded_version
from ledger_pipelines.models.verdicts.sheets import PLACES
from ledger_pipelines.models.verdicts.standing import STANDING
from ledger_pipelines.schema import UNSTATED_SCORE

SPEC = '''
description = """One row per answered decision of a group's recorded version, since its baseline date, in the
window or before it. It has the draw as logged, the signals, and the flags of `standing_verdicts`."""
inputs = ["decision_verdicts", "group_names", "groups", "agent_versions"]
keep = "internal"
by_shard = true
row_level = true

[columns]
row = ["integer", "Its position in `decisions`; null if it comes from the summary of old decisions."]
zone_number = ["integer", "The place of its zone in the config."]
shuffle = ["integer", "A hash that deals folds."]
'''

_AS_JOINED = (
    *("group", "day", "decided_at", "undated", "due_at", "forced", "signals"),
    *("sample_correct", "machine_correct", "machine_is_monitor", "machine_exact", "set_aside"),
    *(*STANDING, *PLACES, "graded_itself"),
)


def compute(inputs: Inputs) -> pl.DataFrame:
    """Return the joined decisions of each record, after those that the summary holds."""
    rows = inputs.frame("decision_verdicts")
    groups = inputs.by_number("groups", "baseline_date", "decisions")[rows["group"]]
    places = {zone.name: place for place, zone in enumerate(inputs.config.zones)}
    zones = rows["zone"].dtype
    assert isinstance(zones, pl.Enum)
    numbers = pl.Series([places.get(name, -1) for name in zones.categories], dtype=pl.Int8)
    return rows.select(
        *_AS_JOINED,
        review_drawn="own_drawn",
        review_probability="own_probability",
        row=pl.int_range(pl.len(), dtype=pl.UInt32),
        score=pl.when(pl.col("claimed") | (pl.col("score") == UNSTATED_SCORE)).then("score"),
        zone_number=pl.lit(numbers).gather(pl.col("zone").to_physical()),
        shuffle=(pl.col("lot") & 0xFFFFFFFF).cast(pl.UInt32),
    ).filter(
        ~rows["abstained"] & ~rows["annulled"],
        groups["decisions"].is_not_null() & is_recorded_version(inputs, rows),
        (pl.col("day") >= groups["baseline_date"]).fill_null(True),
        pl.col("day") <= inputs.as_of,
    )
