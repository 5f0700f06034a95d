"""The second row stage: the one narrow frame that the day's counts are made from."""

import polars as pl

from ledger_pipelines.models.inputs import Inputs
from ledger_pipelines.models.slices.excess import SLICE
from ledger_pipelines.models.verdicts.agent_versions import is_recorded_version
from ledger_pipelines.models.verdicts.group_items import SPARE, item_of
from ledger_pipelines.models.verdicts.picking import in_window
from ledger_pipelines.models.verdicts.sheets import PLACES
from ledger_pipelines.models.verdicts.standing import STANDING

SPEC = '''
description = """One row per decision in the window, with its verdicts. Text is coded as small numbers."""
inputs = ["decision_verdicts", "group_names", "agent_versions", "group_items"]
keep = "internal"
by_shard = true
row_level = true

[columns]
row = ["integer", "Its position in `decisions`, which holds its id and signals."]
recorded_version = ["boolean", "It is of the version that its group's record is about."]
item = ["integer", "The same number for all decisions about one item; null where it stands alone."]
'''

_ONLY_FOR_FLOORS = (*PLACES, *STANDING, "input_id", "answer", "^(own|twin)_(drawn|probability)$")


def compute(inputs: Inputs) -> pl.DataFrame:
    """Return the decisions that are undated or in the window, up to the end of the day."""
    narrow = inputs.frame("decision_verdicts").drop(
        "id", "^signal.*$", "claimed_confidence", "lot", *_ONLY_FOR_FLOORS
    )
    rows = narrow.with_row_index("row").with_columns(
        recorded_version=is_recorded_version(inputs, narrow)
    )
    # The tables of a further version serve only its record, so they need no other rows.
    rows = rows.filter(
        in_window(inputs), pl.col("recorded_version") | (inputs.day.version_rank == 0)
    )
    return rows.drop(pl.selectors.starts_with(SPARE, SLICE, "has_item")).with_columns(
        item=item_of(inputs, rows)
    )
