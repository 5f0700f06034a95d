"""How the page writes figures. `static/text.js` follows the same rules."""

import re
from datetime import date, datetime
from urllib.parse import quote

from markupsafe import Markup

from ledger_pipelines.outputs.findings import Row

UNKNOWN = Markup('<i class="unknown">unknown</i>')


def whole(number: float) -> str:
    """Return a number rounded to a whole one, with commas between its thousands."""
    return f"{number:,.0f}"


def day(moment: date | datetime) -> str:
    """Return a date as text, such as "2026-03-05", as the tables' sentences write it."""
    return f"{moment:%Y-%m-%d}"


def prose(sentence: str | None) -> Markup:
    """Return a table's sentence as HTML, with what it has in backticks set as code."""
    parts = enumerate(re.split("`([^`]+)`", sentence or ""))
    return Markup().join(Markup("<code>%s</code>") % part if at % 2 else part for at, part in parts)


def money(amount: float, currency: str) -> str:
    """Return an amount, with its cents only where it is small."""
    size = f"{abs(amount):,.{2 if abs(amount) < 100 else 0}f}"
    return f"{'−' * (amount < 0)}{size} {currency}".strip()


def address(row: Row) -> str:
    """Return the link to a row's group. It holds the names, so it works in any night's report."""
    return f"#{quote(row['agent_id'], safe='')}/{quote(row['task_type'], safe='')}"
