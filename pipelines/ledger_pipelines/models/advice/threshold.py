"""One piece of advice per group and zone: move its floor, keep it, lift a block, or collect labels."""

from collections.abc import Iterator
from dataclasses import replace

from ledger_pipelines.config import Config
from ledger_pipelines.models.finding import Advice, label_request
from ledger_pipelines.models.inputs import GROUP, Inputs, Row
from ledger_pipelines.models.policy import rulings as reasons
from ledger_pipelines.models.policy.remedies import CHANGES, labels_wanted
from ledger_pipelines.text import apart, counted, exact_rate, floor_text, rate

INPUTS = ("zone_thresholds", "historical_accuracy")

#: A quieter week than this says little about the next, so effects are quoted per 1,000 decisions.
_BUSY_WEEK = 100


def advise(inputs: Inputs) -> Iterator[Advice]:
    """Yield advice on the floor of each group's zones that have a tolerance."""
    volumes = inputs.frame("historical_accuracy", *GROUP, "decision_count")
    for row in inputs.frame("zone_thresholds").join(volumes, on=GROUP).iter_rows(named=True):
        yield from _Zone(row, inputs.config).advice()


class _Zone:
    """A row of `zone_thresholds`, and what there is to say about it."""

    def __init__(self, row: Row, config: Config) -> None:
        self._row, self._config, self._name = row, config, row["zone"]
        of_all = row["tolerance_of"] == "all"
        self._limit = f"the {exact_rate(row['tolerance'])} tolerance{' of all decisions' * of_all}"
        #: The highest error rate within the zone at its current floor.
        self._tolerated = row["tolerance"] / ((of_all and row["current_share"]) or 1)
        self._old = row["current_floor"] if row["in_use"] else None
        self._narrowed_by_change = not set(CHANGES).isdisjoint(row["narrowed_by"])
        #: The share of the work that doubts keep from the zone.
        self._forgone = (row["candidate_share"] or 0) - (row["automation_share"] or 0)

    def advice(self) -> Iterator[Advice]:
        """Yield what the profile does with the zone, and what a person could do for it."""
        row = self._row
        worthwhile = self._forgone >= reasons.SLIGHT_SHARE or self._narrowed_by_change
        if row["remedy"] and (row["reason"] == reasons.BLOCKED or worthwhile):
            yield self._unblock()
        if row["certified_floor"] is not None:
            yield self._certified()
            return
        if self._old is not None and row["moved_share"]:
            yield self._closed()
        elif row["reason"] in (reasons.TOO_MANY_ERRORS, reasons.OUT_OF_REACH):
            yield self._stays_closed()
        if row["reason"] in (reasons.UNREVIEWED, reasons.TOO_FEW_LABELS):
            yield self._collect()

    def _certified(self) -> Advice:
        """Return the advice to keep or move a certified floor."""
        row, name, old, new = self._row, self._name, self._old, self._row["certified_floor"]
        detail = (
            f"From {floor_text(new)} it takes {rate(row['automation_share'])} of the decisions and is "
            f"{self._wrong(row['error_rate'], row['graded_count'])}, within {self._limit}."
        )
        move = f"the floor of {name} from {floor_text(old)} to {floor_text(new)}"
        # A team that sets its own floors need not follow a small move. A profile makes them all.
        slight = (row["moved_share"] or 0) < reasons.SLIGHT_SHARE and not row["profile_version"]
        if row["new_formula"]:
            title = f"Set the floor of {name} to {floor_text(new)}, on the new score"
        elif old is None:
            title = f"Open {name}"
        elif old == new or (slight and not self._is_over("rate")):
            return self._keep(f"Keep the floor of {name} at {floor_text(old)}", detail)
        elif new < old:
            title = f"Lower {move}"
        else:
            why = row["remedy"] if self._narrowed_by_change else f"{self._as_it_stands()}."
            title, detail = f"Raise {move}", f"{why} {detail}"
        return self._change(title, detail)

    def _closed(self) -> Advice:
        """Return the advice to close a zone that is in use and has no certified floor."""
        why = ", and the evidence is in doubt" if self._row["blocked_by"] else ""
        if self._row["reason"] == reasons.OUT_OF_REACH:
            why += f", and labels are unlikely to show it within {self._limit}"
        elif self._row["reason"] == reasons.REDUNDANT:
            why = ", since the zone above takes all the work that keeps this tolerance"
        detail = f"{self._as_it_stands()}. No floor is certified{why}."
        return self._change(f"Close {self._name}", detail)

    def _stays_closed(self) -> Advice:
        """Return the advice to keep closed a zone that labels would not open."""
        within = self._row["current_error_rate"] is not None and not self._is_over("rate")
        detail = f"Its error rate is so near {self._limit} that labels are unlikely to settle it."
        if self._row["reason"] == reasons.TOO_MANY_ERRORS and not within:
            detail = f"More labels would not open it: no floor keeps it within {self._limit}."
        return self._keep(f"Keep {self._name} closed", detail)

    def _as_it_stands(self) -> str:
        """Return how the zone does at its current floor."""
        row = self._row
        if row["current_error_rate"] is None:
            return f"From {floor_text(self._old)} nobody has checked it"
        finding = "over" if self._is_over("rate") else "but not yet shown to be within"
        if self._is_over("rate") and not self._is_over("low"):
            finding = "probably over"
        wrong = self._wrong(row["current_error_rate"], row["current_graded_count"])
        return f"From {floor_text(self._old)} it is {wrong}, {finding} {self._limit}"

    def _is_over(self, figure: str) -> bool:
        """Return whether the current error `rate`, or its `low` bound, is over the tolerance."""
        return bool((self._row[f"current_error_{figure}"] or 0) > self._tolerated)

    def _wrong(self, error_rate: float, count: int) -> str:
        """Return a phrase for an error rate, which never reads as the tolerance if it is not."""
        return f"wrong {apart(round(error_rate, 9), self._row['tolerance'])[0]} of the time ({count:,} graded)"

    def _unblock(self) -> Advice:
        """Return the advice on what would lift the zone's blocks, and what that is worth."""
        row, worth = self._row, f"No floor is certified for {self._name}."
        blocks = [*row["blocked_by"], *row["narrowed_by"]]
        if row["certified_floor"] is not None:
            worth = f"{self._name} is narrowed to {rate(row['automation_share'])} of decisions."
        if self._forgone > 0:
            now = f", up from {rate(row['automation_share'])}" if row["automation_share"] else ""
            worth = f"At face value, {rate(row['candidate_share'])} of decisions could go to {self._name}{now}."
        by_sheet = blocks[0] in ("unchecked_judge", "sample_unknown", "reviews_stopped")
        advice = Advice(
            "unblock", row, self._name, "collect", _LIFTING[blocks[0]], f"{worth} {row['remedy']}"
        )
        return replace(
            advice,
            current=", ".join(row["blocked_by"]) or None,
            impact=self._forgone * row["decision_count"],
            labels=(row["labels_needed"] or 0) if by_sheet else None,
        )

    def _collect(self) -> Advice:
        """Return the advice to collect labels for the zone's floor."""
        row, name, wanted = self._row, self._name, labels_wanted(self._row, "more label")
        whose = ", from people" if "unchecked_judge" in row["blocked_by"] else ""
        detail = f"{name} is not yet shown to keep {self._limit}. That takes {wanted}{whose}."
        if row["reason"] == reasons.UNREVIEWED:
            detail = f"{name} cannot be certified while nobody checks the highest scores."
        needed = row["labels_needed"] or 0
        return replace(
            label_request(row, f"{name} floor", f"to open {name}", detail, needed),
            proposed=wanted if needed else None,
            impact=row["decision_count"] / max(needed or 1000, 100),
            decisions=row["decisions_needed"],
        )

    def _keep(self, title: str, detail: str) -> Advice:
        """Return the advice to leave the zone as it is."""
        advice = Advice("threshold", self._row, self._name, "keep", title, detail)
        return replace(
            advice, current=floor_text(self._old), proposed=floor_text(self._row["certified_floor"])
        )

    def _change(self, title: str, detail: str) -> Advice:
        """Return the advice to move the zone's floor, with the effect on reviews and errors."""
        row, (effect, gain, unit) = self._row, self._effect()
        reviews, errors = row["review_change"] or 0.0, row["missed_error_change"] or 0.0
        # An error caught counts in full, and a review saved as the error rate that is tolerated.
        worth = -reviews * row["tolerance"] if reviews < 0 else -errors
        return replace(
            self._keep(title, detail + effect),
            action="change",
            expected_gain=gain,
            gain_unit=unit,
            impact=worth * row["decision_count"],
            by_profile=True,
        )

    def _effect(self) -> tuple[str, float | None, str | None]:
        """Return the sentence that tells what the move does, then the gain and its unit."""
        row, costs = self._row, self._config.costs_of(self._row["agent_id"], self._row["task_type"])
        if not row["review_change"] or row["missed_error_change"] is None:
            return "", None, None
        week = row["weekly_decisions"] or 0
        volume, period = (week, "a week") if week >= _BUSY_WEEK else (1000, "per 1,000 decisions")
        reviews, errors = row["review_change"] * volume, row["missed_error_change"] * volume
        if reviews < 0:
            text = f"saves {_about(-reviews, 'review')} {period}"
            text += f" and lets {_about(errors, 'more error')} through"
            gain, unit = -reviews, f"reviews saved {period}"
        else:
            text = f"catches {_about(-errors, 'more error')} {period}"
            text += f" for {_about(reviews, 'more review')}"
            gain, unit = -errors, f"errors caught {period}"
        if costs.review is not None:
            # Without a price for errors, only the reviews can be priced.
            kind = "review" if costs.missed_error is None else "net"
            gain = -reviews * costs.review - errors * (costs.missed_error or 0)
            amount = f"{abs(gain):,.{0 if abs(gain) >= 10 else 2}f} {costs.currency}".strip()
            text += f", a {kind} {'saving' if gain >= 0 else 'cost'} of {amount}"
            unit = f"{costs.currency or 'money'} saved {period}"
        return f" That {text}.", round(gain, 6) + 0.0, unit


_LIFTING = {
    "unchecked_judge": "Have people check its judge",
    "sample_unknown": "Grade a random sample of its work",
    "reviews_stopped": "Start grading its work again",
    "recent_errors": "Find out why its errors have risen",
    "lost_verdicts": "Mend the log of its verdicts",
    "hidden_errors": "Settle the verdicts that were voided or reversed",
    "rising_errors": "Find out why its errors have risen",
    "reported_errors": "Find out why its errors have risen",
    "harder_work": "Check its inputs: its work has become harder",
    "inflated_scores": "Mend its confidence score",
}


def _about(amount: float, noun: str) -> str:
    """Return a rough count of `noun`, such as "about 3 reviews" or "under one review"."""
    return f"under one {noun}" if amount < 0.95 else f"about {counted(round(amount), noun)}"
