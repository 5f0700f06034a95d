import itertools
import random

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from ledger_pipelines.models import catalog
from tests.conftest import Ledger


def joined(ledger):
    """Each outcome that found its decision, with that decision's id."""
    tables = ledger.build(ledger.DAY, "decisions", "outcomes")
    return tables.frame("outcomes").join(
        tables.frame("decisions", "decision_key", "id"), on="decision_key"
    )


def test_an_outcome_finds_only_the_decision_with_exactly_its_id(ledger):
    ids = ledger.decide(80, n=300)
    ledger.grade(ids[::-3], True)
    ledger.grade(["", "D1", "d1 ", "d01", *(f"d{n}" for n in range(300, 900))], False)
    assert sorted(joined(ledger).select("id", "correct").rows()) == sorted(
        (each, True) for each in ids[::-3]
    )


def test_outcomes_without_any_decision_match_nothing(ledger):
    ledger.grade(["d0"], True)
    assert joined(ledger).is_empty()


def test_two_decisions_with_one_id_are_refused(ledger):
    ledger.decide(80, n=2, right=1, id="twice")
    with pytest.raises(ValueError, match="same id"):
        joined(ledger)


@pytest.mark.parametrize("seed", range(3))
def test_outcomes_rise_by_verifier_then_time_then_right_wrong_void(ledger, seed):
    ids = ledger.decide(80, n=2)
    times = [ledger.at(9), ledger.at(8)]
    verifiers = ["monitor", "downstream", "human"]
    rising = list(itertools.product(verifiers, times, [True, False, None]))
    for position in pl.int_range(len(rising), eager=True).shuffle(seed):
        verifier, at, correct = rising[position]
        ledger.grade(ids, "void" if correct is None else correct, at=at, verifier=verifier)
    found = joined(ledger).sort("id", "authority").select("id", "verifier", "known_at", "correct")
    assert found.rows() == [(each, *outcome) for each in ids for outcome in rising]


RIGHT_WRONG_VOID = [True, False, None]
VERIFIERS = ["monitor", "downstream", "human"]


def verdict_by_the_manual(outcomes):
    """An outcome is a verifier, an hour, a verdict and a reviewer."""
    ranked = sorted(
        outcomes, key=lambda o: (VERIFIERS.index(o[0]), o[1], RIGHT_WRONG_VOID.index(o[2]))
    )
    people = [each for each in ranked if each[0] == "human"]
    if rulings := [each for each in people if each[3] == "chief"]:
        return rulings[-1][2]
    votes = list({each[3]: each for each in people if each[3]}.values())
    right, wrong, void = ([each[2] for each in votes].count(said) for said in RIGHT_WRONG_VOID)
    majority = right > wrong if void < right + wrong else None
    standing = [o for o in people if not o[3] or (o in votes and o[2] is majority)]
    return (standing or ranked)[-1][2]


def test_any_mix_of_outcomes_gives_the_verdict_that_the_manual_describes(ledger):
    ledger.configure(verifiers={"adjudicators": ["chief"]})
    chance, expected = random.Random(1), {}
    for each in ledger.decide(80, n=1500):
        outcomes = []
        for _ in range(chance.randint(1, 6)):
            verifier = chance.choice([*VERIFIERS, "human", "human"])
            reviewer = chance.choice([*"aabbccdd", "chief", None]) if verifier == "human" else None
            hour, said = chance.randrange(3), chance.choice(RIGHT_WRONG_VOID)
            outcomes.append((verifier, hour, said, reviewer))
            logged = {"at": ledger.at(9, hour), "verifier": verifier, "reviewer_id": reviewer}
            ledger.grade([each], "void" if said is None else said, **logged)
        expected[each] = verdict_by_the_manual(outcomes)
    assert dict(ledger.table("verdicts").select("decision_id", "correct").rows()) == expected


def test_columns_whose_names_differ_only_in_case_stay_apart(ledger):
    for number in range(200):
        extra = {"ITEM_ID": f"x{number % 2}", "item_id": f"q{number}"}
        ledger.decide(80, n=3, right=3 * (number % 5 > 0), extra=extra)
    assert ledger.row("group_items")["item_column"] == "item_id"
    assert ledger.table("decision_verdicts")["item"].n_unique() == 200


def test_rows_in_memory_give_the_tables_that_ingest_and_a_lake_give(lake_ledger):
    names = [name for name, table in catalog.tables().items() if table.published]
    # data_quality is about the files themselves.
    names.remove("data_quality")
    built = []
    for ledger in (Ledger(), lake_ledger):
        tagged = {"signals": {"x": 0.8}, "evidence_sources": ["p"], "experience_id": "l"}
        ids = ledger.decide(80.123456789, n=60, right=45, **tagged)
        ledger.grade(ids[:9], False, verifier="human")
        ledger.grade(ids[9:12], "void")
        ledger.decide(95, n=40, right=39, hold="forced", zone="human_review", agent_id="b")
        ledger.decide(None, n=3, abstained=True)
        built.append(ledger.build(ledger.DAY, *names))
    for name in names:
        frames = (each.frame(name) for each in built)
        assert_frame_equal(*frames, check_exact=True, check_row_order=False)
