"""Names a spare column that explains many of a group's errors."""

import json
from collections.abc import Iterator

from ledger_pipelines.models.advice.item import Advice
from ledger_pipelines.models.inputs import Inputs
from ledger_pipelines.text import command, counted, rate

INPUTS = ("slice_hints",)


def advise(inputs: Inputs) -> Iterator[Advice]:
    """Yield the advice to declare such a column as a slice."""
    for row in inputs.frame("slice_hints").iter_rows(named=True):
        group, column = (row["agent_id"], row["task_type"]), row["spare_column"]
        names = [*(inputs.config.group_setting("slices", *group) or ()), column]
        line = f"slices = {json.dumps(names, ensure_ascii=False)}"
        yield Advice(
            agent_id=row["agent_id"],
            task_type=row["task_type"],
            kind="slice",
            subject=column,
            action="change",
            proposed=line,
            impact=row["excess_errors"],
            title=f"Make {column} a slice",
            command=command(
                "audit",
                name=row["agent_id"],
                flags=[f"--task={row['task_type']}", f"--by={column}"],
            ),
            reason=f"The log's column {column} explains many errors: {rate(row['error_share'])} of them "
            f"lie in the {rate(row['decision_share'])} of decisions that have "
            f"{counted(row['value_count'], 'value')} of it. If it is known when the decision is made, add "
            f"`{line}` under [[groups]], so that those are held back and the rest can be certified.",
        )
