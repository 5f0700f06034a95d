"""Advice that the log's own columns suggest: evidence tags, a spare column, and blank verdicts."""

import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby, islice

from scipy.special import ndtri

from ledger_calibration.assessment.faults import MISCALIBRATED
from ledger_pipelines.models.finding import Advice
from ledger_pipelines.models.inputs import Inputs
from ledger_pipelines.queries import stored_query
from ledger_pipelines.text import command, counted, rate

INPUTS = (
    "evidence_audit",
    "calibration_summary",
    "signal_audit",
    "slice_hints",
    "groups",
    "resolution_lag",
    "matched_outcomes",
    "source_tallies",
)

_MOST_TAGS_NAMED = 3
#: Groups whose verdicts all say right, and all stand in files of decisions that hold the ungraded
#: rows too. A sheet or a file of outcomes says nothing of the decisions that it does not list, and
#: fewer than ten verdicts are all right by chance too often.
_ONLY_RIGHT = """
select agent_id, task_type, attempts, pending_count
from groups
semi join (from resolution_lag where timed_count = 0) using (agent_id, task_type)
join (select distinct agent_id, task_type, source from matched_outcomes where matched_count > 0) using (agent_id, task_type)
left join source_tallies using (source)
where correct_count = attempts and attempts >= 10 and pending_count > 0
group by all
having bool_and(kind is not distinct from 'decisions') and attempts + pending_count <= sum(stored_count)
"""


def advise(inputs: Inputs) -> Iterator[Advice]:
    """Yield the advice on evidence tags, spare columns and blank verdicts."""
    for adviser in (_evidence_tags, new_slices, _blank_verdicts):
        yield from adviser(inputs)


def _evidence_tags(inputs: Inputs) -> Iterator[Advice]:
    """Yield which tags a miscalibrated group that logs no signals should trust less or more."""
    level = inputs.config.calibration.level
    tags = inputs.query(stored_query("tag_effects"), miscalibrated=list(MISCALIBRATED)).to_dicts()
    clear = (tag for tag in tags if abs(tag["z"]) > -ndtri(level / 2 / tag["tags_tested"]))
    for _, own in groupby(clear, lambda tag: (tag["agent_id"], tag["task_type"])):
        named = list(islice(own, _MOST_TAGS_NAMED))
        clauses = " and ".join(
            f"“{tag['tag']}” {tag['trust']} ({tag['effect'] * 100:+.0f} points on {tag['graded']:,} graded)"
            for tag in named
        )
        title = "Change which evidence it trusts"
        detail = (
            f"Trust the evidence {clauses}, going by accuracy with and without each tag at the same "
            "claim; no gain was measured on held-out decisions."
        )
        advice = Advice("weights", named[0], "evidence_tags", "change", title, detail)
        yield replace(
            advice,
            proposed=json.dumps({tag["tag"]: tag["trust"] for tag in named}, ensure_ascii=False),
            impact=max(tag["effect"] ** 2 * tag["decisions"] for tag in named),
        )


def new_slices(inputs: Inputs) -> Iterator[Advice]:
    """Yield the advice to declare as a slice a spare column that explains many errors."""
    for row in inputs.frame("slice_hints").to_dicts():
        agent, task, column = row["agent_id"], row["task_type"], row["spare_column"]
        names = [*(inputs.config.group_setting("slices", agent, task) or ()), column]
        line = f"slices = {json.dumps(names, ensure_ascii=False)}"
        detail = (
            f"The log's column {column} explains many errors: {rate(row['error_share'])} of them "
            f"lie in the {rate(row['decision_share'])} of decisions that have "
            f"{counted(row['value_count'], 'value')} of it. If it is known when the decision is made, add "
            f"`{line}` under [[groups]], so that those are held back and the rest can be certified."
        )
        advice = Advice("slice", row, column, "change", f"Make {column} a slice", detail)
        yield replace(
            advice,
            proposed=line,
            impact=row["excess_errors"],
            command=command("audit", name=agent, flags=[f"--task={task}", f"--by={column}"]),
        )


def _blank_verdicts(inputs: Inputs) -> Iterator[Advice]:
    """Yield a hint for each group whose exporter may have left out `false`."""
    for row in inputs.query(_ONLY_RIGHT).to_dicts():
        right, blank = row["attempts"], row["pending_count"]
        title = "Check whether its wrong answers were left blank"
        detail = (
            f"All {right:,} verdicts say right, and the other {blank:,} rows have none. If the "
            f"exporter leaves out `false`, then `--set correct=false` gives {right:,} of {right + blank:,}."
        )
        yield Advice("unblock", row, "missing verdicts", "collect", title, detail, impact=blank)
