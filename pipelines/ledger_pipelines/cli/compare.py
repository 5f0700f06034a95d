"""`compare`: two agents, or two versions of one, side by side."""

from collections.abc import Sequence
from typing import Any

import click

from ledger_pipelines.cli.log_flags import given, mapping_options, read_files, with_overrides
from ledger_pipelines.cli.options import (
    Project,
    as_of_option,
    json_option,
    lake_options,
    tolerance_option,
)
from ledger_pipelines.cli.terminal import Row, bullet, heading, line, print_json, say, tenths
from ledger_pipelines.errors import UsageError
from ledger_pipelines.text import at_tolerance, counted, listed, on_lake, wrong_in_1000

_EXAMPLES = """\b
Examples:
  confidence-ledger compare old-reader new-reader --tolerance 2%
  confidence-ledger compare invoice-reader@v1 invoice-reader@v2 --task totals
  confidence-ledger compare old-prompt new-prompt --file eval.csv --exact --fail-if-worse
"""


@click.command("compare", epilog=_EXAMPLES)
@click.argument("a")
@click.argument("b")
@click.option("--task", metavar="TASK", help="One task type. Default: all that both have.")
@click.option(
    "--fail-if-worse", is_flag=True, help="Exit with 3 if B is shown to be less accurate on a task."
)
@tolerance_option
@json_option
@lake_options
@click.option(
    "--file",
    "decisions",
    metavar="FILE",
    multiple=True,
    help="Read this in place of a lake, as `check` does with the flags below. Repeatable.",
)
@mapping_options
@as_of_option
def compare_command(
    project: Project,
    a: str,
    b: str,
    task: str | None,
    fail_if_worse: bool,
    as_json: bool,
    **flags: Any,
) -> None:
    """Compare two agents' accuracy, calibration and automation.

    A and B are agents, or versions written as AGENT@VERSION. Differences are B's less A's.
    """
    from ledger_pipelines.operations.check.answer import Tables, left_out
    from ledger_pipelines.operations.compare import compare, require_no_worse
    from ledger_pipelines.operations.lookups import stored_ledger

    notes = []
    if flags["decisions"]:
        if project.lake_dir:
            raise UsageError("Give --file or --lake, and not both.")
        tables = Tables(logs := read_files(project.config, flags))
        tables.build(["data_quality"])
        notes = [*left_out(tables), *logs.report.notes]
        found = compare(logs.ledger, logs.config, logs.day, a, b, task, has_lake=False)
    elif given(flags).keys() - {"tolerance"}:
        raise UsageError("--as-of and the flags that say how to read a file need --file FILE.")
    else:
        config = with_overrides(project.config_as_built(), flags)
        with stored_ledger(project.lake) as (rows, built_on, scratch):
            found = compare(rows, config, built_on, a, b, task, scratch)
    if as_json:
        print_json(found | {"notes": notes})
    else:
        _show(found, project.flags)
        for note in notes:
            say(note)
    if fail_if_worse:
        require_no_worse(found)


def _show(found: Row, flags: Sequence[str]) -> None:
    """Print each task's winners, with the figures behind them. `flags` find the lake."""
    say(f"A is {found['a']} and B is {found['b']}, as of {found['as_of']}.")
    for row in found["tasks"]:
        heading(f"{row['task_type']}: {_basis(row)}")
        if row["difference"] is not None:
            bullet(_line(row, row, "more accurate", "Right"))
            if row["calibration"]["difference"] is None:
                bullet("Calibration is not compared, as some graded decisions made no claim.")
            else:
                bullet(_line(row["calibration"], row, "better calibrated", "Claims are off by"))
        if row["reason"]:
            bullet(row["reason"])
        if row["commands"]:
            bullet("Have people grade a sample, store it with `review import`, and compare again:")
        for typed in row["commands"]:
            line(f"    $ {on_lake(typed, flags)}")
        for letter in "ab":
            bullet(_unreviewed(row["unreviewed"], letter))
    say()
    for name, tasks in ((found["a"], found["only_a"]), (found["b"], found["only_b"])):
        if tasks:
            say(f"Only {name} has {listed(tasks)}.")
    say("Differences are B less A, corrected for selective review, with 95% intervals.")
    if len(found["tasks"]) > 1:
        say(
            f"A winner is named only after allowing for the {len(found['tasks']):,} tasks compared."
        )
    if not all(row["paired"] for row in found["tasks"]):
        say(
            "Unpaired, an agent with easier work looks better. To pair them, run both on the same "
            "items and log an `item_id`."
        )


def _basis(row: Row) -> str:
    """Return what a task's figures rest on."""
    items, graded = counted(row["shared_items"], "item"), f"{row['graded_a']:,} of A's graded"
    if row["paired"]:
        basis = f"paired on {items} by “{row['item_column']}”"
    else:
        basis = f"unpaired, as they share {f'only {items}' if row['shared_items'] else 'no item'}"
    return f"{basis} ({graded}, and {row['graded_b']:,} of B's)"


def _line(figure: Row, task: Row, better: str, measure: str) -> str:
    """Return the sentences on one figure."""
    if figure["winner"]:
        verdict = f"{figure['winner']} is {better}"
    elif task["reason"] or figure["low"] <= 0 <= figure["high"]:
        verdict = f"Neither is shown to be {better}"
    else:
        verdict = f"Neither is shown to be {better}, as chance could do this in one of the tasks"
    gap, low, high = (f"{100 * figure[key]:+.1f}" for key in ("difference", "low", "high"))
    return (
        f"{verdict}. {measure}: A {tenths(figure['a'])}, B {tenths(figure['b'])}, a difference of "
        f"{gap} points ({low} to {high})."
    )


def _unreviewed(both: Row, letter: str) -> str:
    """Return the sentences on how much of one side's work can go unreviewed."""
    own = {key[:-2]: value for key, value in both.items() if key.endswith(f"_{letter}")}
    if own["tolerance"] is None:
        return f"No zone lets {letter.upper()}'s work go unreviewed."
    verb = "could" if own["held_because"] == "stale" else "can"
    text = (
        f"{tenths(own['share']) if own['share'] else 'None'} of {letter.upper()}'s work {verb} go "
        f"unreviewed {at_tolerance([own['tolerance']])}"
    )
    text += f", with {wrong_in_1000(own['errors_per_1000'])}." if own["share"] else "."
    if own["held_because"]:
        text += f" The scorer now holds all of it, as {own['held_because']}."
    if own["blocked_by"]:
        text += f" In the way: {listed(own['blocked_by'])}."
        if own["face_value"] > own["share"]:
            text += f" At face value it would be {tenths(own['face_value'])}."
    return text
