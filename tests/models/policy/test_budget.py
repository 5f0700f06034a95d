"""`reviews_per_day`: the scorer asks for about that many verdicts, and zones stay as they are."""

import numpy as np
import pytest

from confidence_ledger.decoding import parse_profile
from confidence_ledger.scorer import scorer_of
from confidence_ledger.signals import RedFlag
from ledger_pipelines.outputs import profile

CLAIMS = np.linspace(50, 99, 50)


def scorer(ledger):
    return scorer_of(parse_profile(profile.compose(ledger.build(ledger.DAY, *profile.INPUTS))))


@pytest.mark.parametrize("certified", [False, True])
@pytest.mark.slow
def test_the_chances_add_up_to_the_budget(ledger, certified):
    ledger.configure(groups=[{"reviews_per_day": 50, "item": ""}])
    for days_ago in range(1, 6):
        for claim in CLAIMS:
            right = (8 if claim > 80 else 4) if certified else None
            ledger.decide(claim, 8, right=right, days_ago=days_ago, verifier="human")
    own, at = scorer(ledger), ledger.at(0)
    scores = [own.score("a", "t", raw=claim / 100, at=at) for claim in CLAIMS]
    assert 8 * sum(each.review_probability for each in scores) == pytest.approx(50, rel=0.01)
    assert scores[-1].review_probability > 5 * scores[0].review_probability > 0
    assert (scores[0].zone, scores[-1].zone) == (
        "human_review",
        "auto_approve" if certified else "human_review",
    )
    assert own.score("a", "t", raw=RedFlag(0.6, "odd"), at=at).review_probability == 1
    assert own.score("a", "t", raw=0.6, agent_version="new", at=at).review_probability == 50 / 400
    share = ledger.row("automation")
    assert share["safe_share"] == pytest.approx(
        share["top_zone_share"] * (1 - scores[-1].review_probability)
    )


def test_undrawn_work_in_the_review_zone_has_not_gone_ahead(ledger):
    ledger.configure(groups=[{"reviews_per_day": 5}])
    ledger.decide(70, 100, zone="human_review", review_drawn=False, review_probability=0.05)
    assert ledger.row("savings")["went_ahead"] == 0


def test_a_team_that_cannot_keep_up_is_told_of_the_budget_and_the_page(ledger):
    ledger.decide(70, 100, zone="human_review", review_drawn=True, review_probability=1.0)
    detail = ledger.row("actions", kind="review_backlog")["detail"]
    assert "`reviews_per_day`" in detail and "`review serve`" in detail
