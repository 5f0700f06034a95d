"""The approved profile is judged by what the scorer does with it, beside the two that limit it."""

import copy
import json
import random
from datetime import UTC, datetime
from functools import partial, reduce
from itertools import product
from pathlib import Path

import pytest

from confidence_ledger.decoding import parse_profile
from confidence_ledger.profile import Policy
from confidence_ledger.scorer import scorer_of
from confidence_ledger.zones import DEFAULT_ZONES
from ledger_pipelines.outputs.approved import gains, limited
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
    match rng.randrange(30):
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
        case 14:
            after["zones"][3]["tolerance"] = rng.choice([0.01, 0.05, 0.2])
    return sealed(after, ())


@pytest.mark.parametrize("seed", [5, 13, 23, 53])
def test_nothing_goes_ahead_that_the_approval_or_the_evidence_would_stop(seed):
    rng, automated = random.Random(seed), 0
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
                ours_ahead = score.zone in ZONES[2:]
                if ours_ahead:
                    assert all(o.zone in ZONES[2:] for o in others), (agent, given, tonight)
                    assert ZONES.index(score.zone) <= min(ZONES.index(o.zone) for o in others)
                automated += ours_ahead
    assert automated > 100  # Holding everything would keep the rule too.


def test_where_only_evidence_moves_all_that_every_night_allows_goes_ahead():
    rng, ahead = random.Random(0), 0
    for _ in range(50):
        weights = rng.choice([None, {"x": 1, "y": 3}, {"x": 2, "y": 1, HISTORY: 2}])
        nights = [
            profile(
                record(weights=weights, floors={"auto_approve": rng.uniform(0.7, 0.9)})
                | {HISTORY: rng.uniform(0.8, 0.95), "earned_ranges": [[rng.uniform(0.5, 0.9), 1]]}
            )
            for _ in range(4)
        ]
        scorers = [scorer(each) for each in (reduce(limited, nights), *nights)]
        for _ in range(30):
            signals = {name: rng.uniform(0.6, 1) for name in "xy"}
            ours, *others = (s.score("a", "t", signals, at=FRESH).zone == ZONES[3] for s in scorers)
            assert ours == all(others)
            ahead += ours
    assert 200 < ahead < 1300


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


@pytest.mark.parametrize("place", [("groups", 0), ("zones", 3), ("policy",)])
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


def scope(**own):
    fields = {"review_rate": {}, "tolerance": {}, "retired": False}
    return [{"agent_id": "a", "task_type": None, **fields, **own}]


def test_a_looser_tolerance_holds_its_group_and_a_tighter_one_applies_at_once():
    approval = profile(record(), record("b"))
    loose, tight = (
        profile(
            record(floors={"auto_approve": floor}),
            record("b"),
            scopes=scope(tolerance={"auto_approve": tolerance}),
        )
        for tolerance, floor in ((0.2, 0.5), (0.01, 0.94))
    )
    approved = limited(approval, loose)
    assert [routed(approved, agent=each)[1] for each in "ab"] == ["unapproved", None]
    assert gains(approved, loose) == [("a", "t")]
    approved = limited(approval, tight)
    assert [routed(approved, level)[0] for level in (0.93, 0.94)] == ZONES[1::2]
    # It is still the approved 5% that later nights are held to.
    assert routed(limited(approved, approval)) == ("auto_approve", None)


@pytest.mark.parametrize(
    "formula",
    [{}, {"own_history": True}, {"weights": {"x": 1, "y": 1, HISTORY: 2}, "may_lack": [["y"]]}],
)
def test_a_steady_agent_is_never_held_and_its_floor_does_not_creep(formula):
    rng, share = random.Random(3), 0.5 if "weights" in formula else 0.7

    def night(history):
        # The floor sits exactly on the score of signals of 0.9, as a certified floor does.
        floor = round(share * history + (1 - share) * 0.9, 6)
        moving = {
            HISTORY: history,
            "floors": {"auto_approve": floor},
            "graded_count": rng.randrange(500, 900),
            "calibrator": {"knots_x": [0, floor, 1], "knots_y": [0, 0.97, 1]},
            "review_plan": [floor, 0.01, rng.uniform(0.1, 0.2), 0.05],
            "signals": rng.choice([["x", "y"], [HISTORY, "x", "y"]]),
        }
        return profile(record(**moving, **formula), scopes=scope(reviews_per_day=50))

    approved = night(0.9)
    for _ in range(100):
        tonight = night(rng.uniform(0.89, 0.91))
        approved = limited(approved, tonight)
        # Where history's share of a score can vary, the floor allows for the worst share.
        level = 0.93 if formula else 0.9
        score = scorer(approved).score("a", "t", {"x": level, "y": level}, at=FRESH)
        assert score.zone == "auto_approve"
        assert score.review_probability == tonight["groups"][0]["review_plan"][2]
        if not formula:
            assert score.confidence == pytest.approx(0.97, abs=1e-4)
            assert gains(approved, tonight) == []


@pytest.mark.parametrize("before", [[], scope(reviews_per_day=500)])
def test_another_budget_waits_and_all_is_reviewed_meanwhile(before):
    tonight = profile(record(review_plan=[0.9, 0.01, 0.02, 0.01]), scopes=scope(reviews_per_day=5))
    approved = limited(profile(record(), scopes=before), tonight)
    score = scorer(approved).score("a", "t", raw=0.95, at=FRESH)
    assert (score.hold, score.review_probability) == ("unapproved", 1)
    assert gains(approved, tonight) == [("a", "t")]


THAI = {"held_slices": [{"field": "language", "value": "th"}]}
CLOSED = {"floors": {"auto_approve": None}}


@pytest.mark.parametrize(
    ("before", "after", "gain"),
    [
        ({}, {"graded_count": 900}, False),
        ({}, {"floors": {"auto_approve": 0.95}}, False),
        ({}, THAI, False),
        ({}, {"trust_basis": "UNEARNED"}, False),
        ({"trust_basis": "UNEARNED"}, CLOSED, False),
        ({}, {"weights": {"x": 1, "y": 9}} | CLOSED, False),
        ({"earned_ranges": [[0.5, 1]]}, {}, False),
        ({"earned_ranges": [[0.8, 1]]}, {}, True),
        ({}, {"floors": {"auto_approve": 0.8}}, True),
        ({}, {"weights": {"x": 1, "y": 9}}, True),
        ({}, {"may_lack": [["y"]]}, True),
        ({"trust_basis": "UNEARNED"}, {}, True),
        (CLOSED, {}, True),
        (THAI, {}, True),
    ],
)
def test_changes_wait_only_if_approving_would_gain_something(before, after, gain):
    tonight = profile(record(**after))
    assert gains(limited(profile(record(**before)), tonight), tonight) == [("a", "t")] * gain


def test_an_approval_in_format_2_goes_on_and_loses_its_values():
    stored = json.loads(
        (Path(__file__).parents[1] / "release/format_2/fleet-profile.json").read_text()
    )
    tonight = copy.deepcopy(stored)
    for entry in tonight["groups"]:
        entry |= entry.pop("sliced", None) or {}
        entry |= {"graded_count": entry["graded_count"] + 1, "held_slices": [], "review_plan": None}
    approved = sealed(limited(stored, sealed(tonight, ())), ())
    assert '"th"' in json.dumps(stored) and '"th"' not in json.dumps(approved)
    ours = partial(scorer(approved).score, task_type="totals", at=datetime(2026, 3, 15, tzinfo=UTC))
    assert ours("sliced", raw=0.8, slices={"language": "en"}).zone == "auto_approve"
    assert ours("sliced", raw=0.97, slices={"language": " TH"}).hold == "slice"
    assert ours("versioned", raw=0.97, agent_version="v1").zone == "auto_approve"
    assert ours("learner", signals={"logprob": -0.1, "length": 100}).zone == "auto_approve"
