"""`audit`: an agent's figures, slices or wrong answers."""

import json
from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter
from statistics import NormalDist

import click

from ledger_pipelines.cli.options import Project, json_option, lake_options
from ledger_pipelines.cli.terminal import (
    Row,
    accuracy_text,
    bullet,
    graded_cell,
    heading,
    print_json,
    say,
    section,
    show_action,
    table,
    tenths,
)
from ledger_pipelines.text import counted, group_name, rate

_EXAMPLES = """\b
Examples:
  confidence-ledger audit invoice-reader
  confidence-ledger audit invoice-reader --task totals --bucket 80
  confidence-ledger audit invoice-reader --wrong 10
  confidence-ledger audit form-reader --by language
"""

_ASSESSMENTS = {
    "calibrated": "matches its record",
    "overconfident": "is overconfident",
    "underconfident": "is underconfident",
    "mixed": "is wrong both ways, too high for some claims and too low for others",
    "undecided": "is not yet shown to match its record",
}
_LEFT_OUT = {
    "errors_only_count": "from a verifier that reports only errors",
    "hand_picked_count": "from hand-picked reviews",
    "other_judge_count": "from a judge version that is not current",
    "judge_only_count": "from a judge, which only sort the decisions for people's checks",
    "careless_count": "from a flagged reviewer",
    "unwatched_count": "on days that went mostly ungraded",
    "too_recent_count": "not yet due or settled",
}
_VERDICTS = {True: "right", False: "wrong", None: "void"}
_MOST_VALUES, _MOST_TAGS, _LONGEST = 30, 6, 1000


@click.command("audit", epilog=_EXAMPLES)
@click.argument("agent")
@click.option("--task", metavar="TASK", help="One task type. Default: all of the agent's.")
@click.option(
    "--bucket",
    type=click.IntRange(0, 100),
    metavar="POINTS",
    help="One bucket: 80 is the claims from 80 up to 90.",
)
@click.option(
    "--wrong",
    type=click.IntRange(1),
    metavar="N",
    help="Show the N most confident wrong answers instead, with their columns and notes.",
)
@click.option(
    "--by", "field", metavar="FIELD", help="Audit each value of a slice, or of another column."
)
@json_option
@lake_options
def audit_command(
    project: Project,
    agent: str,
    task: str | None,
    bucket: int | None,
    wrong: int | None,
    field: str | None,
    as_json: bool,
) -> None:
    """Say whether an agent's claims match its record."""
    from ledger_pipelines.operations.audit import audit_agent, audit_by, wrong_answers

    if bucket is not None:
        bucket = min(bucket // 10 * 10, 90)
    if field is not None:
        if bucket is not None or wrong is not None:
            raise click.UsageError("--by goes with neither --bucket nor --wrong.")
        (print_json if as_json else _show_slices)(audit_by(project.lake, agent, task, field))
    elif wrong is not None:
        found = wrong_answers(project.lake, agent, task, bucket, wrong)
        (print_json if as_json else _show_wrong)(found)
    else:
        audit, zones = audit_agent(project.lake, agent, task, bucket)
        if as_json:
            print_json(audit)
        else:
            _show(audit, bucket, zones, project.flags)


def _show(audit: Row, bucket: int | None, zones: list[str], flags: Sequence[str]) -> None:
    """Print the audit of each task. `flags` go after each command that it suggests."""
    for group in audit["groups"]:
        name = group_name(group)
        if bucket is None:
            say(_assessment(name, group | {"decisions": group["decision_count"]}, group), "bold")
        elif group["buckets"]:
            [row] = group["buckets"]
            subject = f"The {bucket} bucket of {name}"
            say(_assessment(subject, row, group), "bold")
        else:
            say(f"{name} made no claim in the {bucket} bucket.", "bold")
        _show_caveats(group)
        _show_buckets(group)
        if bucket is None:
            _show_zones(group, zones)
        _show_evidence(group)
        _show_actions(group, flags)
        say()
    as_of = audit["as_of"]
    say(f"As of {as_of}. “Is right” is corrected for selective review, with its 95% interval.")


def _assessment(subject: str, row: Row, group: Row) -> str:
    """Return the sentence that judges the claims of a group or a bucket."""
    basis = graded_cell(row)[0]
    if row["accuracy"] is None:
        why = f", as {group['reason']}" if group["accuracy"] is None else ""
        return f"{subject} cannot be judged: its accuracy is null{why} ({basis})."
    if row["weighted_confidence"] is None:
        right = tenths(row["accuracy"])
        return (
            f"{subject} has no graded claim to judge, and is right {right} of the time ({basis})."
        )
    return (
        f"{subject} {_ASSESSMENTS[row['assessment']]}: it claims "
        f"{tenths(row['weighted_confidence'])} on average and is right "
        f"{tenths(row['accuracy'])} of the time ({basis})."
    )


def _show_caveats(group: Row) -> None:
    """Print how much can go unreviewed, and what a reader must know to weigh the figures."""
    if group["summary"]:
        bullet(group["summary"])
    if lately := group["current_share"]:
        bullet(f"In the last week, {rate(lately)} of its work went out with no person seeing it.")
    if group["labels_needed"]:
        needed = counted(group["labels_needed"], "more settled outcome")
        bullet(f"Its trust is UNEARNED: it needs {needed}.")
    if group["rests_on"] == "judge":
        bullet("These figures rest on a machine's verdicts, which people have checked too little.")
    if group["item_column"]:
        bullet(
            f"Decisions that share a value of “{group['item_column']}” are taken to be about one "
            f"item ({counted(group['item_count'], 'item')}), so they count for less. To overrule "
            "that, set `item` under [[groups]]."
        )
    if group["agent_version"]:
        bullet(f"Its record is that of version {group['agent_version']}.")
    if group["record_since"]:
        bullet(
            "These figures cover the whole window. Its trust, calibrator and floors rest only on "
            f"the {counted(group['settled_count'], 'settled outcome')} since "
            f"{group['record_since']}."
        )
    if group["accuracy"] is not None and abs(group["accuracy"] - group["empirical_rate"]) >= 0.01:
        bullet(
            f"The plain rate is {tenths(group['empirical_rate'])}: it counts every verdict "
            "alike, although some decisions are graded more often, or sooner, than others."
        )
    if left_out := [f"{group[key]:,} {why}" for key, why in _LEFT_OUT.items() if group[key]]:
        bullet(f"Verdicts left out of its record: {'; '.join(left_out)}.")
    if group["accuracy"] is not None and (group["unknown_share"] or 0) >= 0.01:
        bullet(f"No sample stands for {tenths(group['unknown_share'])} of its decisions.")
    if group["abstained_count"]:
        bullet(f"It abstained {counted(group['abstained_count'], 'time')}, which is in no rate.")


def _show_buckets(group: Row) -> None:
    """Print the table of the group's buckets."""
    if not group["buckets"]:
        return
    say()
    table(
        ["Bucket", "Claims", "Is right", "Graded", "Plain rate", "Right of", "Verdict"],
        (
            [
                f"{row['conf_bucket']}–{row['conf_bucket'] + 10}",
                tenths(row["weighted_confidence"]),
                accuracy_text(row),
                graded_cell(row),
                tenths(row["empirical_rate"]),
                f"{row['correct_count']:,} of {row['attempts']:,}",
                row["assessment"],
            ]
            for row in group["buckets"]
        ),
        right=range(1, 6),
        spare=("Right of", "Plain rate"),
    )


def _show_zones(group: Row, zones: list[str]) -> None:
    """Print the group's zones by rising floor. Those that the config does not list come last."""
    if not group["zones"]:
        return
    rank = {name: position for position, name in enumerate(zones)}
    say()
    table(
        ["Zone", "Is right", "Graded", "Wrong answers", "Tolerated error"],
        (
            [
                row["zone"] + (" (derived)" if row["zone_derived"] else ""),
                accuracy_text(row),
                graded_cell(row),
                _error_count(row),
                "" if row["tolerance"] is None else tenths(row["tolerance"]),
            ]
            for row in sorted(group["zones"], key=lambda row: rank.get(row["zone"], len(rank)))
        ),
        right=range(1, 5),
        spare=("Tolerated error",),
    )


def _error_count(zone: Row) -> str:
    """Return a zone's wrong answers in words: counted, estimated, or the least that is known."""
    if zone["graded_count"] == zone["decisions"]:
        return f"{zone['attempts'] - zone['correct_count']:,}"
    if zone["expected_errors"] is not None:
        return f"about {zone['expected_errors']:,.0f}"
    return f"at least {zone['known_errors']:,}" if zone["known_errors"] else "null"


def _show_evidence(group: Row) -> None:
    """Print the evidence tags that go with a clearly higher or lower accuracy."""
    tested = [row for row in group["evidence"] if row["difference"] is not None]
    telling = [row for row in tested if _beyond_chance(row, len(tested))]
    telling.sort(key=lambda row: -abs(row["difference_low"] + row["difference_high"]))
    if telling:
        heading("Evidence")
    for row in telling[:_MOST_TAGS]:
        bullet(
            f"In the {row['conf_bucket']} bucket, {tenths(row['accuracy_with'])} of "
            f"{row['graded_with']:,} are right with “{row['tag']}”, and "
            f"{tenths(row['accuracy_without'])} of {row['graded_without']:,} without."
        )


def _beyond_chance(tag: Row, tested: int) -> bool:
    """Return whether a tag's difference stands out, allowing for how many tags were tested."""
    nearer_end = tag["difference_low"] if tag["difference"] > 0 else tag["difference_high"]
    widening = NormalDist().inv_cdf(0.025 / tested) / NormalDist().inv_cdf(0.025)
    return bool(abs(tag["difference"]) > widening * abs(tag["difference"] - nearer_end))


def _show_actions(group: Row, flags: Sequence[str]) -> None:
    """Print what a person should do for the group, its other alerts, and what the profile does."""
    own = [action for action in group["actions"] if action["done_by"] == "person"]
    if own:
        heading("To do")
    for action in own:
        show_action(action, flags, named=False)
    key = itemgetter("kind", "agent_id", "task_type", "subject")
    told = {key(action) for action in own}
    others = (f"{row['kind']}: {row['message']}" for row in group["alerts"] if key(row) not in told)
    section("Other open alerts" if own else "Open alerts", others)
    settled = (row["reason"] for row in group["recommendations"] if row["done_by"] != "person")
    section("What the profile does by itself", settled)


def _show_slices(audit: Row) -> None:
    """Print a table for each task, with the worst values first."""
    for (agent, task), own in groupby(
        audit["slices"], lambda row: (row["agent_id"], row["task_type"])
    ):
        rows = list(own)
        flagged = sum(row["flagged"] for row in rows)
        found = f"is clearly worse on {flagged:,} of" if flagged else "shows no bad one among"
        say(f"{agent} / {task} {found} {counted(len(rows), 'value')} of {audit['field']}.", "bold")
        table(
            ["Value", "Claims", "Is right", "Elsewhere", "Graded", "Finding"],
            (
                [
                    row["value"][:80],
                    tenths(row["mean_confidence"]),
                    accuracy_text(row),
                    tenths(row["expected_accuracy"]),
                    graded_cell(row),
                    "worse; held back" if row["held"] else "worse" if row["flagged"] else "",
                ]
                for row in rows[:_MOST_VALUES]
            ),
            right=range(1, 5),
            spare=("Claims",),
        )
        if len(rows) > _MOST_VALUES:
            bullet(f"--json has the other {len(rows) - _MOST_VALUES:,}.")
        say()
    say(
        f"As of {audit['as_of']}. “Elsewhere” is how often the task's other work is right at the "
        "same scores."
    )
    if not audit["declared"]:
        setting = f"slices = {json.dumps([audit['field']], ensure_ascii=False)}"
        say(f"It is no slice yet. To hold its bad values back, add {setting} under [[groups]].")


def _show_wrong(found: Row) -> None:
    """Print each wrong answer with the log's other columns and the notes on it."""
    from ledger_pipelines.store.ledger.extra import as_written

    graded = f"{counted(found['graded_count'], 'graded decision')}, as of {found['as_of']}"
    if not found["wrong_count"]:
        say(f"There is no wrong answer among {graded}.")
        return
    wrong = counted(found["wrong_count"], "wrong answer")
    say(f"The {len(found['wrong']):,} most confident of {wrong} among {graded}.")
    for place, row in enumerate(found["wrong"], 1):
        when = f", {row['decided_at']:%Y-%m-%d %H:%M} UTC" if row["decided_at"] else ""
        claim = row["claimed_confidence"]
        claimed = "No claim" if claim is None else f"Claimed {claim:g}%"
        heading(
            f"{place}. {claimed} on {row['task_type']}{when} "
            f"({row['logged_id'] or row['decision_id']})"
        )
        for name, value in row["extra"].items():
            if value not in (None, ""):
                bullet(f"{name}: {_shortened(as_written(value))}")
        for note in row["notes"]:
            author, said = note["reviewer_id"] or note["verifier"], _VERDICTS[note["correct"]]
            bullet(f"Note from {author}, who said {said}: {_shortened(note['text'])}", "italic")
        bullet(f"Graded wrong ({row['verifier']}), in the zone {row['zone']}.", "dim")


def _shortened(text: str) -> str:
    """Return the start and the end of a long text, since a prompt's question often comes last."""
    if len(text) <= _LONGEST + 100:
        return text
    half, cut = _LONGEST // 2, len(text) - _LONGEST
    return f"{text[:half]} [{cut:,} more characters, which --json has] {text[-half:]}"
