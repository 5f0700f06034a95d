"""An audit in words and figures."""

from collections.abc import Sequence
from datetime import date
from statistics import NormalDist

from ledger_pipelines.cli import phrases
from ledger_pipelines.cli.terminal import bullet, figures, heading, say
from ledger_pipelines.outputs.findings import Row
from ledger_pipelines.text import counted, rate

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


def show(
    audits: list[Row], as_of: date, bucket: int | None, zones: list[str], flags: Sequence[str]
) -> None:
    """Print the audit of each task. `flags` go after each command that it suggests."""
    for group in audits:
        name = f"{group['agent_id']} / {group['task_type']}"
        if bucket is None:
            say(_assessment(name, group, group["decision_count"], group), "bold")
        elif group["buckets"]:
            [row] = group["buckets"]
            subject = f"The {bucket} bucket of {name}"
            say(_assessment(subject, row, row["decisions"], group), "bold")
        else:
            say(f"{name} made no claim in the {bucket} bucket.", "bold")
        _show_caveats(group)
        _show_buckets(group)
        if bucket is None:
            _show_zones(group, zones)
        _show_evidence(group)
        _show_actions(group, flags)
        say()
    say(f"As of {as_of}. “Is right” is corrected for selective review, with its 95% interval.")


def _assessment(subject: str, row: Row, decisions: int, group: Row) -> str:
    """Return the sentence that judges the claims of a group or a bucket."""
    basis = phrases.graded(row["graded_count"], decisions)
    if row["accuracy"] is None:
        why = f", as {group['reason']}" if group["accuracy"] is None else ""
        return f"{subject} cannot be judged: its accuracy is null{why} ({basis})."
    if row["weighted_confidence"] is None:
        right = phrases.share(row["accuracy"])
        return (
            f"{subject} has no graded claim to judge, and is right {right} of the time ({basis})."
        )
    return (
        f"{subject} {_ASSESSMENTS[row['assessment']]}: it claims "
        f"{phrases.share(row['weighted_confidence'])} on average and is right "
        f"{phrases.share(row['accuracy'])} of the time ({basis})."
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
            f"The plain rate is {phrases.share(group['empirical_rate'])}: it counts every verdict "
            "alike, although some decisions are graded more often, or sooner, than others."
        )
    if left_out := [f"{group[key]:,} {why}" for key, why in _LEFT_OUT.items() if group[key]]:
        bullet(f"Verdicts left out of its record: {'; '.join(left_out)}.")
    if group["accuracy"] is not None and (group["unknown_share"] or 0) >= 0.01:
        bullet(f"No sample stands for {phrases.share(group['unknown_share'])} of its decisions.")
    if group["abstained_count"]:
        bullet(f"It abstained {counted(group['abstained_count'], 'time')}, which is in no rate.")


def _show_buckets(group: Row) -> None:
    """Print the table of the group's buckets."""
    if not group["buckets"]:
        return
    say()
    figures(
        ["Bucket", "Claims", "Is right", "Graded", "Plain rate", "Right of", "Verdict"],
        (
            [
                f"{row['conf_bucket']}–{row['conf_bucket'] + 10}",
                phrases.share(row["weighted_confidence"]),
                phrases.accuracy(row),
                phrases.graded(row["graded_count"], row["decisions"]),
                phrases.share(row["empirical_rate"]),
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
    figures(
        ["Zone", "Is right", "Graded", "Wrong answers", "Tolerated error"],
        (
            [
                row["zone"] + (" (derived)" if row["zone_derived"] else ""),
                phrases.accuracy(row),
                phrases.graded(row["graded_count"], row["decisions"]),
                _wrong_answers(row),
                "" if row["tolerance"] is None else phrases.share(row["tolerance"]),
            ]
            for row in sorted(group["zones"], key=lambda row: rank.get(row["zone"], len(rank)))
        ),
        right=range(1, 5),
        spare=("Tolerated error",),
    )


def _wrong_answers(zone: Row) -> str:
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
    if telling:
        heading("Evidence")
    for row in sorted(
        telling, key=lambda row: -abs(row["difference_low"] + row["difference_high"])
    )[:6]:
        bullet(
            f"In the {row['conf_bucket']} bucket, {phrases.share(row['accuracy_with'])} of "
            f"{row['graded_with']:,} are right with “{row['tag']}”, and "
            f"{phrases.share(row['accuracy_without'])} of {row['graded_without']:,} without."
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
        phrases.show_action(action, flags, named=False)
    told = {action["detail"] for action in own}
    if others := [alert for alert in group["alerts"] if alert["message"] not in told]:
        heading("Other open alerts" if own else "Open alerts")
    for alert in others:
        bullet(f"{alert['kind']}: {alert['message']}")
    if settled := [each for each in group["recommendations"] if each["done_by"] != "person"]:
        heading("What the profile does by itself")
    for advice in settled:
        bullet(advice["reason"])
