"""The approval rule for records that hold slices back."""

from datetime import date

from ledger_pipelines.outputs.approved.ladders import Document, Rates, Sides
from ledger_pipelines.outputs.approved.records import limited_record


def limited_with_slices(
    sides: Sides, allowed: Document, tonight: Document, rates: Rates, as_of: date
) -> Document:
    """Return tonight's record within what was allowed. A slice that either holds stays held."""
    old, new = (record.get("held_slices") or [] for record in (allowed, tonight))
    record = limited_record(sides, _unsliced(allowed), _unsliced(tonight), rates, as_of)
    return record | {"held_slices": [*new, *(each for each in old if each not in new)]}


def _unsliced(record: Document) -> Document:
    """Return the record with the floors for the work outside its held slices, and no slices."""
    plain = {name: value for name, value in record.items() if name not in ("sliced", "held_slices")}
    if record.get("as_logged"):
        plain["as_logged"] = _unsliced(record["as_logged"])
    return plain | (record.get("sliced") or {})
