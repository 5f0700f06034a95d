"""The approved profile is judged by what the scorer does with it, beside the two that limit it."""

import copy
import random
from datetime import UTC, datetime
from itertools import product

import pytest

from confidence_ledger.profile import Policy, parse_profile
from confidence_ledger.scorer import scorer_of
from confidence_ledger.zones import DEFAULT_ZONES
from ledger_pipelines.outputs.approved.rule import limited
from ledger_pipelines.outputs.profile import sealed

FRESH, LATER = datetime(2026, 3, 2, tzinfo=UTC), datetime(2026, 3, 12, tzinfo=UTC)
HISTORY = "historical_accuracy"
WEIGHTS = [None, {"x": 1, "y": 3}, {"x": 2, "y": 1, "z": 0.1, HISTORY: 2}]
ZONES = [zone.name for zone in DEFAULT_ZONES]


def record(agent="a", **changes):
    return {
        "agent_id": agent,
        "task_type": "t",
        "agent_version": None,
        "trust_basis": "EARNED",
        "graded_count": 500,
        "labels_needed": 0,
        "last_outcome_at": "2026-03-01T00:00:00Z",
        **dict.fromkeys(["calibrator", "weights", HISTORY, "as_logged", "new_record_from"]),
        "scored_from": "signals",
        "signals": ["x", "y"],
        "may_lack": [],
        "raw_unknown": False,
        "floors": {"log_and_proceed": 0.6, "auto_approve": 0.9},
        "blocked_by": {},
        "earned_ranges": [[0.0, 1.0]],
        "held_slices": [],
        "other_versions": [],
    } | changes


def profile(*groups, **changes):
    zones = [zone._asdict() for zone in DEFAULT_ZONES]
    empty = {"weights": [], "scopes": [], "formerly": [], "lessons": {}}
    content = {"as_of": "2026-03-01", "policy": Policy()._asdict(), "zones": zones, **empty}
    return sealed(content | {"groups": list(groups)} | changes, ())


def scorer(document):
    return scorer_of(parse_profile(sealed(document, ())), draw=lambda: 0.5)


def change_record(rng, entry):
    def floors():
        return {name: rng.choice([None, 0.5, 0.7, 0.8, 0.95]) for name in ZONES[2:]}

    choices = {
        "floors": floors(),
        HISTORY: rng.choice([None, 0.5, 0.7, 0.9, 0.99]),
        "weights": rng.choice(WEIGHTS),
        "trust_basis": rng.choice(["EARNED", "EARNED", "UNEARNED"]),
        "earned_ranges": rng.choice([[[0.0, 1.0]], [[0.2, 0.6], [0.8, 0.9]]]),
        "blocked_by": rng.choice([{}, {"auto_approve": ["recent_errors"]}]),
        "signals": rng.choice([["x", "y"], ["x", "y", "z"]]),
        "may_lack": rng.choice([[], [["y"]], [["z"], ["x"]]]),
        "raw_unknown": rng.random() < 0.5,
        "scored_from": rng.choice(["signals", "signals", "raw"]),
        "new_record_from": rng.choice([None, "2026-03-10"]),
    }
    for name in rng.choices([*choices, "floors", "floors", HISTORY, HISTORY], k=rng.randrange(4)):
        entry[name] = choices[name]
    if rng.random() < 0.15:
        entry["as_logged"] = {"floors": floors(), "calibrator": None, "earned_ranges": [[0, 0.9]]}
        entry["as_logged"]["blocked_by"] = {}


def changed(rng, before):
    """Returns a later night's profile, in which a few things of any kind differ."""
    after = copy.deepcopy(before)
    for entry in after["groups"]:
        for each in (entry, *entry["other_versions"]):
            change_record(rng, each)
    zone, group = rng.choice(after["zones"]), rng.choice(after["groups"])
    agent, task = rng.choice([("a", None), (None, "t"), ("b", "t"), (None, None)])
    zones = [each["name"] for each in after["zones"]]
    match rng.randrange(14):
        case 0 | 1:
            zone["review_rate"] = rng.choice([0.05, 0.5, 1.0])
        case 2:
            after["zones"][1]["floor"] = rng.choice([0.1, 0.3, 0.5])
            after["zones"][3]["floor"] = rng.choice([0.7, 0.91, 0.97])
        case 3 | 4:
            after["policy"]["waive_certification"] ^= True
        case 5:
            after["policy"] |= {
                key: rng.choice([0, 5, 30]) for key in ("lapse_days", "stale_after_days")
            }
        case 6:
            after["policy"]["history_weight"] = rng.choice([0.3, 0.7])
        case 7 | 8:
            rates = {name: rng.choice([0.02, 0.6]) for name in rng.sample(zones, 2)}
            own = {"review_rate": rates, "tolerance": {}, "retired": rng.random() < 0.2}
            after["scopes"] = [{"agent_id": agent, "task_type": task, **own}]
        case 9:
            after["weights"] = [
                {"agent_id": agent, "task_type": task, "weights": rng.choice(WEIGHTS)}
            ]
        case 10:
            other = record(group["agent_id"], agent_version="2")
            del other["other_versions"]
            group["other_versions"] = rng.choice([[], [other]])
            group["agent_version"] = rng.choice([None, "1"])
        case 11:
            after["groups"] = [after["groups"][0], *rng.choice([[], [record("b")], [record("c")]])]
        case 12:
            alias = {"agent_id": "a", "task_type": None, "name": "old"}
            after["formerly"] = [] if after["formerly"] else [alias]
        case 13:
            after["zones"][0]["name"] = rng.choice(["reject", "refuse"])
            after["scopes"] = []
    return sealed(after, ())


@pytest.mark.parametrize("seed", [5, 13, 23, 53])
def test_it_never_reviews_less_than_the_approval_or_the_evidence(seed):
    rng, automated, allowed = random.Random(seed), 0, 0
    for _ in range(40):
        tonight = profile(record(weights=rng.choice(WEIGHTS), **{HISTORY: 0.8}), record("b"))
        tonight["zones"][0]["review_rate"] = rng.choice([0.05, 1.0])
        approval = tonight = changed(rng, changed(rng, tonight))
        assert sealed(limited(approval, approval), ()) == approval
        approved, limits = approval, [scorer(approval)]
        for _ in range(2):
            tonight = changed(rng, tonight)
            approved = limited(approved, tonight)
            ours, limits = scorer(approved), [*limits, scorer(tonight)]
            for agent, version, _ in product(["a", "a", "b", "c", "old"], [None, "2"], range(8)):
                level, names = rng.random() ** 0.5, rng.choice(["xy", "xy", "xyz", "x", ""])
                signals = {name: min(level + rng.random() / 10, 1.0) for name in names}
                given = {"signals": signals} if names else {"raw": round(level, 2)}
                given |= {
                    "agent_version": version,
                    "at": FRESH if names else rng.choice([FRESH, LATER]),
                }
                score, *others = (each.score(agent, "t", **given) for each in (ours, *limits))
                if score.zone == "human_review":
                    # This zone rests on no certificate, so the lapse of one says nothing about it.
                    others = [other for other in others if other.hold != "lapsed"]
                chance = score.review_probability
                least = max((other.review_probability for other in others), default=0)
                assert chance >= least, (agent, given, approval, tonight)
                automated, allowed = automated + (chance < 1), allowed + (least < 1)
    assert automated > allowed / 2 > 100  # Holding everything would keep the rule too.


def routed(document, level=0.95, agent="a"):
    score = scorer(document).score(agent, "t", {"x": level, "y": level}, at=FRESH)
    return score.zone, score.hold


def test_with_no_approval_even_rejections_are_reviewed():
    tonight = profile(record())
    tonight["zones"][0]["review_rate"] = 0.0
    held = scorer(limited(None, tonight))
    assert all(held.score(a, "t", raw=raw, at=FRESH).review for a in "az" for raw in (0, 0.7, 1))
    assert routed(limited(None, tonight)) == ("human_review", "unapproved")


def test_a_floor_that_closed_reopens_only_by_approval():
    opened, closed = profile(record()), profile(record(floors={"log_and_proceed": 0.6}))
    approved = limited(limited(opened, closed), opened)
    assert routed(approved) == ("log_and_proceed", "uncertified")
    assert "profile approve" in scorer(approved).score("a", "t", raw=0.95, at=FRESH).reason


def test_a_moving_history_neither_opens_nor_closes_anything():
    # By default history is 70% of the score, so both floors ask for signals of 0.9.
    low, high = (
        profile(record(floors={"auto_approve": floor}, **{HISTORY: history}))
        for history, floor in ((0.8, 0.83), (0.9, 0.9))
    )
    for approved in (limited(low, high), limited(high, low)):
        assert [routed(approved, level)[0] for level in (0.89, 0.9)] == [
            "human_review",
            "auto_approve",
        ]


def test_new_weights_wait_while_the_old_ones_keep_their_floor():
    old, new = {"x": 1, "y": 1}, {"x": 1, "y": 9}
    formula = {"scored_from": "signals", "weights": old, HISTORY: None}
    in_force = {"floors": {"auto_approve": 0.92}, "calibrator": None, "earned_ranges": [[0, 1]]}
    tonight = record(weights=new, floors={"auto_approve": 0.7}, as_logged=in_force | formula)
    approved = limited(profile(record(weights=old)), profile(tonight))
    assert scorer(approved).score("a", "t", {"x": 0.0, "y": 1.0}, at=FRESH).raw == 0.5
    assert [routed(approved, level)[0] for level in (0.91, 0.92)] == [
        "human_review",
        "auto_approve",
    ]
    without_evidence = limited(profile(record(weights=old)), profile(record(weights=new)))
    assert routed(without_evidence) == ("human_review", "unapproved")


@pytest.mark.parametrize("place", [(), ("groups", 0), ("zones", 3), ("policy",)])
def test_a_field_that_the_rule_does_not_know_must_not_change(place):
    def having(value):
        part = document = profile(record())
        for step in place:
            part = part[step]
        part["added_later"] = value
        return document

    assert routed(limited(having([1]), having([1]))) == ("auto_approve", None)
    for old, new in (([1], [2]), ([1], []), (None, [1])):
        assert routed(limited(having(old), having(new))) == ("human_review", "unapproved")


def test_a_rising_history_opens_nothing_to_a_score_that_lacks_a_signal():
    # Without y, history is two thirds of the score, so the approved floor asks for an x of 0.9.
    formula = {"weights": {"x": 1, "y": 1, HISTORY: 2}, "may_lack": [["y"]]}
    low, high = (
        profile(record(floors={"auto_approve": 0.7}, **formula, **{HISTORY: history}))
        for history in (0.6, 0.9)
    )
    for document in (low, limited(low, high)):
        zones = [scorer(document).score("a", "t", {"x": x}, at=FRESH).zone for x in (0.89, 0.9)]
        assert zones == ["human_review", "auto_approve"]


def test_a_slice_that_either_profile_holds_stays_held_at_the_higher_floor():
    thai, north = {"field": "language", "value": "th"}, {"field": "region", "value": "north"}
    # Format 2 kept the floors for the work outside held slices under `sliced`.
    sliced = {"floors": {"log_and_proceed": 0.6, "auto_approve": 0.95}}
    allowed = profile(record(held_slices=[thai], sliced=sliced))
    approved = scorer(limited(allowed, profile(record(held_slices=[north]))))

    def zone(raw, **slices):
        return approved.score("a", "t", raw=raw, slices=slices, at=FRESH).zone

    assert zone(0.96, language="en", region="south") == "auto_approve"
    assert zone(0.92, language="en", region="south") == "log_and_proceed"
    assert zone(0.96, language="th", region="south") == "human_review"
    assert zone(0.96, language="en", region="north") == "human_review"
    assert zone(0.96, language="en") == "human_review"
