"""Removes some decisions' free text from every file of the lake, and keeps their numbers."""

from contextlib import ExitStack
from typing import Any

from ledger_pipelines.config import Config
from ledger_pipelines.engine import connect
from ledger_pipelines.ingest.reviews import take_in_inbox
from ledger_pipelines.store import Lake, scrubbing
from ledger_pipelines.store.approvals import between_actions
from ledger_pipelines.store.journal import Put, flush
from ledger_pipelines.store.ledger.erasure import LedgerErasure


def erase(lake: Lake, config: Config, field: str, value: str, *, confirmed: bool) -> dict[str, Any]:
    """Erase the decisions whose `field` has `value`, in one commit, or only count them.

    `remains` lists where the value still stands. It is None before a confirmation, and for an id.
    """
    lake.require()
    with ExitStack() as held:
        with lake.all_or_nothing("no text was erased"):
            held.enter_context(lake.lock())
            take_in_inbox(lake, config)
            with lake.scratch() as scratch, connect(config.engine, scratch / "spill") as sql:
                ledger = LedgerErasure(lake, config, sql, scratch)
                digests = len(ledger.erased.digests)
                ledger.draft(field, value)
                revision = ledger.revision

                def scrub() -> scrubbing.Scrubbing:
                    decisions = ledger.erased.decisions
                    built = scrubbing.Scrubbing(lake, ledger.replacements, decisions, scratch)
                    drafts = (step.content for step in built.steps if isinstance(step, Put))
                    flush([*revision.added.values(), *drafts])
                    return built

                def commit(built: scrubbing.Scrubbing) -> None:
                    if confirmed and (ledger.changes_ledger or built.steps):
                        revision.commit([*built.steps, *scrubbing.leftovers(lake)])

                built = between_actions(lake, scrub, commit)
        has_work = ledger.changes_ledger or bool(built.steps)
        # A reviewer may have written a note on one of these decisions meanwhile.
        take_in_inbox(lake, config)
        is_sought = field != "id" and (confirmed or not has_work)
        return {
            "erased": confirmed and has_work,
            "decisions": len(ledger.decisions),
            "outcomes": ledger.outcomes,
            "quarantined_lines": ledger.lines,
            "files": (len(revision.added) + len(built.files) or 1) if has_work else 0,
            "reports": sum(path.suffix == ".html" for path in built.files),
            "profiles": built.versions,
            "keeps_digest": len(ledger.erased.digests) > digests,
            "remains": between_actions(lake, lambda: scrubbing.find(lake, value))
            if is_sought
            else None,
        }
