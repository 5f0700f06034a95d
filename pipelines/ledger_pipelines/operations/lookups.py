"""What commands look up in a lake: the ledger's rows, and the names that people type."""

import difflib
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

from ledger_pipelines.errors import UsageError
from ledger_pipelines.frames import Ledger
from ledger_pipelines.models.inputs import Row
from ledger_pipelines.store import Lake, ledger
from ledger_pipelines.store.builds import require_latest
from ledger_pipelines.store.frames import read_ledger
from ledger_pipelines.text import first_few

_MOST_LISTED = 12


@contextmanager
def stored_ledger(lake: Lake) -> Iterator[tuple[Ledger, date, Path]]:
    """Lend the ledger, the latest build's day and a scratch folder, to build and store nothing."""
    lake.require()
    with lake.lock_if_writable(), TemporaryDirectory() as scratch:
        as_of = require_latest(lake).as_of
        yield read_ledger(lake, ledger.snapshot(lake)), as_of, Path(scratch)


def known_name(name: str, names: Iterable[str], what: str) -> str:
    """Return the name as the ledger spells it, or raise an error that suggests some of `names`."""
    name, known = unicodedata.normalize("NFC", name.strip()), sorted(set(names))
    if name in known:
        return name
    folded = {each.casefold(): each for each in known}
    near = [folded[each] for each in difflib.get_close_matches(name.casefold(), folded)]
    near = near or [each for each in known if name.casefold() in each.casefold()]
    if near:
        hint = f"Did you mean {' or '.join(near[:3])}?"
    else:
        hint = f"There are: {first_few(known, _MOST_LISTED) or 'none'}."
    raise UsageError(f"“{name}” is no {what}. {hint}")


def groups_of(groups: list[Row], agent: str, task: str | None, as_of: date) -> list[Row]:
    """Return an agent's rows among `groups`, or the one of a task. An unknown name is an error."""
    agent = known_name(
        agent, (row["agent_id"] for row in groups), f"agent in the window of {as_of}"
    )
    groups = [row for row in groups if row["agent_id"] == agent]
    if task is not None:
        task = known_name(task, (row["task_type"] for row in groups), f"task of {agent}")
    return [row for row in groups if task in (None, row["task_type"])]
