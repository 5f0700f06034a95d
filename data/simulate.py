"""A simulated invoice reader and its graders, for following the user guide.

No invoice, answer or verdict here is real. The scorer and the recorder are the real ones, and the
same command always makes the same answers. Run it in a folder from `confidence-ledger init`.
"""

import csv
import random
from datetime import UTC, datetime, timedelta
from pathlib import Path

import click

from confidence_ledger import Recorder, Scorer

PROFILE = Path("lake/latest/profile.json")


def read_invoice(invoice: str, extra_errors: float = 0) -> tuple[float, bool]:
    """Return the agent's confidence in its answer, and whether the answer is right."""
    chance = random.Random(invoice)
    confidence = round(chance.betavariate(5, 0.5), 3)
    return confidence, chance.random() < confidence - extra_errors


@click.group(help=__doc__)
def simulate() -> None:
    """Choose between the agent and the reviewer."""


@simulate.command()
@click.option("--days", default=14, help="How many days the agent works.")
@click.option("--from", "first", type=click.DateTime(), help="The first. Default: DAYS ago.")
@click.option("--per-day", default=150, help="How many invoices it reads a day.")
@click.option("--version", help="The agent_version to log.")
@click.option("--extra-errors", default=0.0, help="A share of answers that it also gets wrong.")
@click.option("--ungraded", is_flag=True, help="People grade nothing.")
@click.option("--judge", is_flag=True, help="A judge grades everything, and misses some errors.")
@click.option("--beside", help="A second version, which answers the same invoices and is not used.")
def work(
    days: int,
    first: datetime | None,
    per_day: int,
    version: str | None,
    extra_errors: float,
    ungraded: bool,
    judge: bool,
    beside: str | None,
) -> None:
    """Score and log the agent's answers. People grade those that the scorer draws."""
    first = first or datetime.now(UTC) - timedelta(days)
    start = datetime(first.year, first.month, first.day, 9, tzinfo=UTC)
    done = sum(path.read_text().count("\n") for path in Path("records/decisions").rglob("*.jsonl"))
    chance = random.Random(done)
    draw = chance.random
    scorer = Scorer.load(PROFILE, draw=draw) if PROFILE.exists() else Scorer(draw=draw)
    graded = 0
    with Recorder("records") as log:
        for number in range(days * per_day):
            invoice = f"invoice-{done + number + 1}"
            at = start + timedelta(number // per_day, hours=8 * (number % per_day) / per_day)
            later = at + timedelta(hours=1)
            raw, right = read_invoice(invoice, extra_errors)
            score = scorer.score("invoice-reader", "totals", raw=raw, agent_version=version, at=at)
            log.decision(score, id=invoice, input_id=invoice, answer="first reading")
            if beside:
                # One invoice in ten gets another answer, with a confidence and a truth of its own.
                same = random.Random(f"{beside} {invoice}").random() < 0.9
                name, said = f"{invoice}-{beside}", "first reading" if same else "second reading"
                raw = raw if same else read_invoice(name)[0]
                trial = scorer.score(
                    "invoice-reader", "totals", raw=raw, agent_version=beside, at=at
                )
                log.decision(trial, id=name, input_id=invoice, answer=said)
            if judge:
                passed = chance.random() < (0.99 if right else 0.4)
                log.outcome(invoice, passed, resolved_at=later, judge_version="rubric-1")
            if score.review and not ungraded:
                log.outcome(invoice, right, verifier="human", resolved_at=later)
                graded += 1
    print(f"Simulated {days * per_day:,} decisions, of which people graded {graded:,}.")


@simulate.command()
@click.argument("sheet", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def grade(sheet: Path) -> None:
    """Fill the column `correct` of a CSV review sheet, for work done without --extra-errors."""
    with sheet.open(encoding="utf-8-sig", newline="") as file:
        reader = csv.DictReader(file)
        columns, rows = reader.fieldnames or [], list(reader)
    for row in rows:
        row["correct"] = "yes" if read_invoice(row["decision_id"])[1] else "no"
    with sheet.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, columns)
        writer.writeheader()
        writer.writerows(rows)
    print(f"Simulated a reviewer, who graded {len(rows):,} rows of {sheet}.")


if __name__ == "__main__":
    simulate()
