"""Wrong answers as blocks to read."""

from ledger_pipelines.cli.terminal import bullet, heading, say
from ledger_pipelines.operations.mistakes import Mistakes
from ledger_pipelines.outputs.findings import Row
from ledger_pipelines.store.ledger.extra import as_written
from ledger_pipelines.text import counted

_LONGEST = 1000
_VERDICTS = {True: "right", False: "wrong", None: "void"}


def show(found: Mistakes) -> None:
    """Print each wrong answer with the log's other columns and the notes on it."""
    graded = f"{counted(found.graded_count, 'graded decision')}, as of {found.as_of}"
    if not found.wrong_count:
        say(f"There is no wrong answer among {graded}.")
        return
    wrong = counted(found.wrong_count, "wrong answer")
    say(f"The {len(found.wrong):,} most confident of {wrong} among {graded}.")
    for place, row in enumerate(found.wrong, 1):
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
            bullet(f"Note from {_author(note)}: {_shortened(note['text'])}", "italic")
        bullet(f"Graded wrong ({row['verifier']}), in the zone {row['zone']}.", "dim")


def _author(note: Row) -> str:
    """Return who wrote a note and their verdict, which may not be the one that stands."""
    return f"{note['reviewer_id'] or note['verifier']}, who said {_VERDICTS[note['correct']]}"


def _shortened(text: str) -> str:
    """Return the start and the end of a long text, since a prompt's question often comes last."""
    if len(text) <= _LONGEST + 100:
        return text
    half, cut = _LONGEST // 2, len(text) - _LONGEST
    return f"{text[:half]} [{cut:,} more characters, which --json has] {text[-half:]}"
