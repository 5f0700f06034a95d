"""`explain`: why one decision went where it went."""

from datetime import datetime

import click

from confidence_ledger.holds import block_reason
from ledger_pipelines.cli.options import Project, json_option, lake_options
from ledger_pipelines.cli.terminal import (
    Row,
    accuracy_text,
    bullet,
    heading,
    print_json,
    say,
    section,
    table,
    tenths,
)
from ledger_pipelines.text import counted, group_name

_EXAMPLES = """\b
Example:
  confidence-ledger query "select decision_id from verdicts where not correct limit 5"
  confidence-ledger explain DECISION_ID
"""
_SOURCES = {"people": "people", "exact": "an exact verifier", "judge": "an unchecked judge"}


@click.command("explain", epilog=_EXAMPLES)
@click.argument("decision_id")
@json_option
@lake_options
def explain_command(decision_id: str, as_json: bool, project: Project) -> None:
    """Say why one decision went where it went.

    It shows the signals, profile, floor, hold and review draw of the time, the evidence that the
    floor then rested on, and every verdict since.
    """
    from ledger_pipelines.operations.explain import explain

    answer = explain(project.lake, project.config_as_built(), decision_id)
    (print_json if as_json else _show)(answer)


def _show(answer: Row) -> None:
    """Print a decision's story, the rows that share its id, or why it is in quarantine."""
    if answer["status"] == "several":
        say(
            f"{answer['match_count']:,} graded rows logged the id “{answer['id']}”. "
            "Pass one of these ids:"
        )
        table(
            ["Id", "Agent / task", "File"],
            ([row["id"], group_name(row), row["source_file"]] for row in answer["matches"]),
        )
        return
    if answer["status"] == "quarantined":
        say(
            f"No stored decision has the id “{answer['id']}”, so it is in no figure and its "
            "routing is unknown. Mend these rows in the log, and run again."
        )
    else:
        _show_decision(answer)
        _show_profile(answer)
        _show_verdicts(answer["verdicts"])
    places = (
        f"{row['source_file']}, line {row['line']}: {row['reason']}"
        for row in answer["quarantined"]
    )
    section("Quarantined rows that mention this id", places)
    section("What the lake cannot say", answer.get("unknowns", ()))


def _show_decision(answer: Row) -> None:
    """Print who decided, where the decision went, and what its score was made of."""
    version = f", version {answer['agent_version']}" if answer["agent_version"] else ""
    when = _time(answer["decided_at"])
    say(f"{answer['logged_id'] or answer['id']}: {group_name(answer)}{version}, {when}", "bold")
    if answer["now_called"]:
        bullet(f"Its record is now under {group_name(answer['now_called'])}.")
    if answer["abstained"]:
        bullet("The agent gave no answer, so nothing was scored or routed.")
        return
    scored = "It made no claim" if answer["score"] is None else f"It scored {answer['score']:g}"
    if answer["calibrated_confidence"] is not None:
        scored += f" ({tenths(answer['calibrated_confidence'])} likely to be right)"
    if answer["zone"] is None and answer["score"] is None:
        bullet(f"{scored}.")
    elif answer["zone"] is None:
        bullet(f"{scored}. Today's config would place it in {answer['zone_by_config']}.")
    else:
        by_floor = answer["floor"] is not None and not answer["hold"]
        floor = f", whose floor was {answer['floor']:g}" if by_floor else ""
        bullet(f"{scored} and went to {answer['zone']}{floor}.")
    if answer["hold"]:
        replayed, reason = answer["replayed"], answer["hold_reason"]
        if not reason and replayed and replayed["hold"] == answer["hold"]:
            reason = f"by its profile, {replayed['reason']}"
        bullet(f"It was held ({answer['hold']}){f': {reason}' if reason else ''}.")
    if answer["review_drawn"] is not None:
        chance = answer["review_probability"]
        bullet(
            f"It was {'drawn' if answer['review_drawn'] else 'not drawn'} for review"
            + ("." if chance is None else f", at a chance of {tenths(chance)}.")
        )
    if answer["intercept"] is not None:
        bullet(
            f"The score is a learned one. It starts from log-odds of {answer['intercept']:+.3f}."
        )
    if answer["intercept"] is not None or answer["signals"]:
        _show_signals(answer["signals"], is_learned=answer["intercept"] is not None)


def _show_signals(signals: list[Row], is_learned: bool) -> None:
    """Print each signal's value and its part in the score."""
    parts = ["Adds to the log-odds"] if is_learned else ["Weight", "Part of the score"]
    rows = []
    for row in signals:
        if is_learned:
            cells = [
                "missing" if row["value"] is None else f"{row['value']:g}",
                _number(row["part"]),
            ]
        elif row["value"] is None:
            cells = ["missing", "", ""]
        else:
            cells = [_number(row[key]) for key in ("value", "weight", "part")]
        rows.append([row["name"], *cells])
    say()
    table(["Signal", "Value", *parts], rows, right=(1, 2, 3))


def _show_profile(answer: Row) -> None:
    """Print the floors in force then, and the evidence behind them."""
    if not (profile := answer["profile"]):
        return
    heading(f"Profile {profile['version']}, from the evidence of {profile['as_of']}")
    bullet(
        f"Trust was {profile['trust_basis']}, on {counted(profile['graded_count'], 'verdict')}."
        if profile["has_record"]
        else "It had no record of this agent, task and version."
    )
    if approval := answer["approval"]:
        own = approval["version"] == profile["version"]
        what = "it" if own else f"{approval['version']}, from which it is derived,"
        late = ", after this decision" if approval["before_decision"] is False else ""
        bullet(f"{approval['by']} approved {what} on {_time(approval['at'])}{late}.")
    else:
        bullet("No approval of it is on record.")
    for zone in answer["zones"]:
        if zone["floor"] is None:
            blocks = " and ".join(map(block_reason, zone["blocked_by"]))
            bullet(f"{zone['name']} was closed{f' by {blocks}' if blocks else ''}.")
        else:
            reviewed = tenths(zone["review_rate"])
            bullet(f"{zone['name']} began at {zone['floor']:g}, with {reviewed} reviewed.")
    if not (evidence := answer["evidence"]):
        return
    kind = "as it was then" if evidence["original"] else "not the original figures"
    heading(f"The evidence, {kind} (build {evidence['build']})")
    source = f" from {_SOURCES[evidence['rests_on']]}" if evidence["rests_on"] else ""
    bullet(
        f"Accuracy {accuracy_text(evidence)}, on "
        f"{counted(evidence['graded_count'], 'verdict')}{source}."
    )
    for zone in evidence["zones"]:
        if zone["certified_floor"] is None:
            bullet(f"{zone['zone']} had no certified floor: {zone['reason']}.")
        else:
            bullet(
                f"{zone['zone']} was certified from {zone['certified_floor']:g}: "
                f"{tenths(zone['error_rate'])} wrong in "
                f"{counted(zone['graded_count'], 'verdict')}, where "
                f"{tenths(zone['tolerance'])} was tolerated."
            )


def _show_verdicts(verdicts: list[Row]) -> None:
    """Print each verdict, the standing one first."""
    heading("Verdicts")
    if not verdicts:
        bullet("It has none.")
    for row in sorted(verdicts, key=lambda row: not row["stands"]):
        by = " ".join(filter(None, [row["verifier"], row["reviewer_id"], row["judge_version"]]))
        sentences = [
            "Stands:" if row["stands"] else "Also:",
            f"{row['verdict']} ({by}, {_time(row['resolved_at'])}). {row['why']}",
            row["reviewer_flagged"] and "This reviewer is flagged, so estimates leave it out.",
            row["notes"] and f"Notes: {row['notes']}",
        ]
        bullet(" ".join(filter(None, sentences)))


def _time(moment: datetime | None) -> str:
    """Return a time to the minute."""
    return f"{moment:%Y-%m-%d %H:%M} UTC" if moment else "undated"


def _number(value: float | None) -> str:
    """Return a signal's figure to three places."""
    return "unknown" if value is None else f"{value:.3f}"
