"""`verify`, `withdraw` and `erase`: checking a lake, and taking records or text out of it."""

import click

from ledger_pipelines.cli.changes import show_change, show_waiting
from ledger_pipelines.cli.options import Project, json_option, lake_options
from ledger_pipelines.cli.terminal import Row, bullet, print_json, progress, say
from ledger_pipelines.errors import UsageError
from ledger_pipelines.text import command, counted, listed

_WITHDRAW = """\b
Example:
  confidence-ledger query "select batch, source_file, count(*) from decisions group by all"
  confidence-ledger withdraw BATCH
"""
_ERASE = """\b
Examples:
  confidence-ledger erase --where customer=ann@example.com
  confidence-ledger erase --where customer=ann@example.com --yes
"""
_PLACES_LISTED = 20


@click.command("verify", epilog="\b\nExample:\n  confidence-ledger verify --lake lake")
@lake_options
@json_option
def verify_command(project: Project, as_json: bool) -> None:
    """Check the lake against its manifests.

    It names each missing, cut or altered file, and exits with 1 if there is any.
    """
    from ledger_pipelines.store.verify import verify

    with progress("Checking every file"):
        problems = verify(project.lake)
    if as_json:
        print_json({"ok": not problems, "problems": problems})
    else:
        say(f"{project.lake.root} {'is damaged:' if problems else 'matches its manifests.'}")
        for problem in problems:
            bullet(problem)
    if problems:
        raise click.exceptions.Exit(1)


@click.command("withdraw", epilog=_WITHDRAW)
@click.argument("batch")
@json_option
@lake_options
def withdraw_command(batch: str, as_json: bool, project: Project) -> None:
    """Take a wrongly read batch out of the ledger.

    Its files are kept under withdrawn/ and its ids are freed, so that its logs can be read again.
    `latest` is rebuilt without it, with the settings that it was built with unless you name a
    config.
    """
    from ledger_pipelines.operations.profile_diff import production_change
    from ledger_pipelines.operations.upkeep import withdraw

    lake, config, flags = project.lake, project.config, project.flags
    with progress("Rebuilding `latest` without the batch"):
        gone, built, closed_because = withdraw(lake, config, project.origin, batch)
    change = built and production_change(lake, config, built)
    if as_json:
        print_json(vars(gone) | {"production": change, "closed_because": closed_because})
        return
    say(
        f"Withdrew {gone.batch}: {counted(gone.decisions, 'decision')} and "
        f"{counted(gone.outcomes, 'outcome')}, now kept in {gone.kept_in}."
    )
    if closed_because:
        bullet(
            "`latest` could not be rebuilt, so it is empty and approves nothing until the next "
            f"run. The cause: {closed_because}",
            "red",
        )
    elif built:
        bullet(f"`latest` ({built.build.as_of}) was rebuilt without them.")
    if gone.log_files:
        bullet(
            f"Correct the scale or mapping first: the next run that names {listed(gone.log_files)} "
            "reads it again."
        )
    if gone.days:
        days = "--from", gone.days[0], "--to", gone.days[-1]
        bullet(
            f"{counted(len(gone.days), 'built day')} saw these records. Rebuild with: "
            + command("backfill", *days, *flags)
        )
    else:
        bullet("No built day saw these records.")
    if change:
        show_change(change, flags)
    show_waiting(built.approved if built else None, flags)


@click.command("erase", epilog=_ERASE)
@click.option(
    "--where",
    required=True,
    multiple=True,
    metavar="FIELD=VALUE",
    help="Which decisions: by id, item_id, a slice, or another column of your logs.",
)
@click.option("--yes", is_flag=True, help="Erase. Without it, only say what would be erased.")
@json_option
@lake_options
def erase_command(where: tuple[str, ...], yes: bool, as_json: bool, project: Project) -> None:
    """Remove some decisions' free text from the lake, for good.

    Their other columns, slices, tags, notes and quarantined lines go from every file. Their ids,
    scores and verdicts stay. Reading the logs again does not bring the text back.
    """
    from ledger_pipelines.operations.upkeep import erase

    field, _, value = where[0].partition("=")
    if len(where) > 1 or not field.strip() or not value.strip():
        raise UsageError("Give one --where with a field and a value, as in --where customer=c-17.")
    with progress("Searching the lake"):
        erasure = erase(project.lake, project.config, field.strip(), value, confirmed=yes)
    if as_json:
        print_json(erasure)
    else:
        _show_erasure(erasure, field.strip())


def _show_erasure(erasure: Row, field: str) -> None:
    """Say what was erased or would be. The value is left out, since output is often kept."""
    if erasure["files"]:
        say(
            f"{'Erased' if erasure['erased'] else 'This would erase'} the free text of "
            f"{counted(erasure['decisions'], 'decision')}, "
            f"{counted(erasure['outcomes'], 'outcome')} and "
            f"{counted(erasure['quarantined_lines'], 'quarantined line')}, in "
            f"{counted(erasure['files'], 'file')}. Ids, scores and verdicts stay."
        )
    else:
        say(
            f"Nothing to erase: no decision with that {field} has free text in the lake. It was "
            "erased before, or the value is written differently; case and spaces count."
        )
    if erasure["reports"]:
        bullet(
            f"A notice takes the place of {counted(erasure['reports'], 'report')} with that text. "
            "The next run writes a new one."
        )
    for old, new in erasure["profiles"].items():
        bullet(
            f"Profile {old} {f'is now {new}' if erasure['erased'] else 'would get a new version'}, "
            "with no rule that names an erased value."
        )
    if erasure["keeps_digest"]:
        bullet(
            "Ids alone cannot keep this text from being read again, so the lake keeps a salted "
            "digest. Someone who has the lake and guesses the value can confirm the guess."
        )
    if erasure["remains"]:
        bullet(
            "The value still stands in these places, as a name, an id, other decisions' text or "
            "a file of your own:",
            "red",
        )
        for place in erasure["remains"][:_PLACES_LISTED]:
            say(f"    {place}")
        if erasure["remains"][_PLACES_LISTED:]:
            say(f"    --json lists all {len(erasure['remains']):,}.")
    elif erasure["remains"] is not None:
        bullet("Every file of the lake was searched, and none holds the value.")
    bullet("Your own log files, backups and exported sheets are yours to erase.")
    if erasure["files"] and not erasure["erased"]:
        say("Nothing was changed. Add --yes to erase, which cannot be undone.")
