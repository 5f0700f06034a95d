"""`savings`: the reviews saved, and the errors caught and escaped."""

from datetime import date

import click

from ledger_pipelines.cli.options import Project, day_option, json_option, lake_options
from ledger_pipelines.cli.terminal import Row, bullet, print_json, progress, say, table, tenths
from ledger_pipelines.text import counted, group_name, listed

_EXAMPLES = """\b
Example:
  confidence-ledger savings --from 2026-03-01 --to 2026-03-31
"""
_MOST_GROUPS = 50
#: What follows a count of the fleet's decisions, if it has any.
_NOTES = {
    "waiting_count": "Still waiting for a person, and so not saved",
    "unknown_count": "Went ahead with no checked sample to speak for them, and count as wrong at "
    "the top of the interval",
    "unestimated_count": "Of those, in groups with no estimate, which add only known errors",
    "unchecked_judge_count": "Taken on the word of a judge that people have checked too little "
    "(if it is an answer key or a test, set exact = true under [[judges]])",
    "assumed_random_count": "Estimated as if the graded work was picked at random, which the log "
    "does not show",
    "derived_count": "Logged no zone and no draw, and count as the config's floors would send them",
    "unplaced_count": "Left out, as the config does not list their zone",
}


@click.command("savings", epilog=_EXAMPLES)
@day_option("--from", "first", help="The first day. Else the latest window's.")
@day_option("--to", "last", help="The last day. Else the latest window's.")
@json_option
@lake_options
def savings_command(project: Project, first: date | None, last: date | None, as_json: bool) -> None:
    """Count the reviews saved, and the errors caught and escaped.

    It covers the decisions made on any dates, with every verdict that the lake has now.
    """
    from ledger_pipelines.operations.audit import savings_between
    from ledger_pipelines.operations.lookups import stored_ledger

    config = project.config_as_built()
    with progress("Counting"), stored_ledger(project.lake) as (rows, built_on, scratch):
        answer = savings_between(rows, config, built_on, first, last, scratch)
    (print_json if as_json else _show)(answer)


def _show(fleet: Row) -> None:
    """Print the fleet's figures, a row for each group, and what the figures leave open."""
    dates, currency = f"from {fleet['from']} to {fleet['to']}", f" {fleet['currency']}".rstrip()
    if not fleet["decisions"]:
        say(f"The ledger has no answered decision {dates}.")
        return
    say(f"{counted(fleet['decisions'], 'decision')} {dates}", "bold")
    share = tenths(fleet["unreviewed_share"])
    bullet(f"Reviews saved: {fleet['reviews_saved']:,}, or {share} of the decisions.")
    reviews = counted(fleet["reviewed_count"], "review")
    bullet(f"Errors caught: {fleet['errors_caught']:,} in {reviews}.")
    bullet(
        f"Errors escaped: {_estimate(fleet, 'errors_escaped')}, of which "
        f"{fleet['errors_reported']:,} came to light."
    )
    if fleet["review_cost_saved"] is not None:
        bullet(f"The saved reviews are worth {fleet['review_cost_saved']:,.0f}{currency}.")
    for name, words in (("escaped_cost", "The escaped errors cost"), ("net_saving", "Net saving:")):
        if fleet[f"{name}_low"] is not None:
            bullet(f"{words} {_estimate(fleet, name, currency)}.")

    groups = sorted(fleet["groups"], key=lambda row: -row["went_ahead"])
    columns = ["Agent / task", "Decisions", "Saved", "Caught", "Escaped", "Unknown", "Net saving"]
    columns = columns[: None if fleet["net_saving_low"] is not None else -1]
    cells = (
        [
            group_name(row),
            *(f"{row[name]:,}" for name in ("decisions", "reviews_saved", "errors_caught")),
            _estimate(row, "errors_escaped"),
            f"{row['unknown_count']:,}",
            _estimate(row, "net_saving"),
        ][: len(columns)]
        for row in groups[:_MOST_GROUPS]
    )
    say()
    table(columns, cells, range(1, len(columns)))
    say()
    if len(groups) > _MOST_GROUPS:
        bullet(f"These are the {_MOST_GROUPS} largest groups. --json has them all.")
    bullet("Brackets hold 95% intervals for the true figure.")
    for name, words in _NOTES.items():
        if fleet[name]:
            bullet(f"{words}: {counted(fleet[name], 'decision')}.")
    if unpriced := [group_name(row) for row in fleet["groups_without_costs"]]:
        which = "any group" if len(unpriced) == len(groups) else listed(unpriced)
        bullet(
            f"No net saving is counted for {which}: set `review` and `missed_error` under [costs]."
        )


def _estimate(row: Row, name: str, unit: str = "") -> str:
    """Return a figure with its interval, or alone where it is exact."""
    value, low, high = (row[name + end] for end in ("", "_low", "_high"))
    if low is None:
        return "no costs"
    figure = "unknown" if value is None else f"{value:,.0f}{unit}"
    return figure if low == high else f"{figure} ({low:,.0f} to {high:,.0f})"
