import json

import pytest
from click.testing import CliRunner

from confidence_ledger.decoding import profile_version
from ledger_pipelines.cli import cli
from ledger_pipelines.store.profiles import StoredProfiles
from tests.conftest import LakeLedger
from tests.models.policy.fleets import EQUAL, EXACT, log, store


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    ledger = LakeLedger(
        tmp_path_factory.mktemp("changes"), judges=EXACT, groups=[{"random_sample": True}]
    )
    ledger.decide(80, 1000, right=980, days_ago=20)
    ledger.decide(40, 500, right=100, days_ago=20)
    ledger.decide(80, 30, days_ago=6, review_drawn=False)
    ledger.decide(40, 60, days_ago=0, review_drawn=False)
    ledger.decide(80, 10, days_ago=0, hold="forced", zone="human_review", review_drawn=False)
    old = store(ledger, [{"agent_id": "named", "floors": {"auto_approve": 0.5}}])
    ledger.decide(70, 100, agent_id="named", days_ago=1, zone="whatever", profile_version=old)
    for version, count in (("v1", 10), ("v2", 20), ("v3", 30)):
        ledger.decide(70, count, agent_id="twins", days_ago=1, agent_version=version)
    log(ledger, "[bold]signals", 900, EQUAL, days=(30, 1))
    ledger.publish()
    return ledger.lake.root, old


def run(lake, *arguments, status=0):
    result = CliRunner().invoke(cli, ["changes", "--lake", str(lake[0]), *arguments])
    assert result.exit_code == status, result.output
    return result.output


def group(lake, agent, *arguments):
    (only,) = json.loads(run(lake, "--json", "--agent", agent, *arguments))["groups"]
    return only


def test_last_week_is_replayed_against_the_log(lake):
    found = group(lake, "a")
    assert (found["decisions"], found["zone_change_share"]) == (100, 0.3)
    assert found["moves"] == [["log_and_proceed", "auto_approve", 0.3]]
    assert (found["reviews_before"], found["reviews_after"]) == pytest.approx((79, 73))


def test_a_group_is_compared_with_the_profile_that_it_names(lake):
    found = group(lake, "named")
    assert found["before"]["version"] == lake[1]
    assert found["moves"] == [["auto_approve", "human_review", 1.0]]


def test_a_profile_changes_nothing_against_itself(lake):
    latest = str(lake[0] / "latest" / "profile.json")
    assert "0.0% of last week's" in run(lake, "--from", latest)
    assert group(lake, "named", "--to", lake[1])["zone_change_share"] == 0


@pytest.fixture
def rewritten(lake, tmp_path):
    """Writes the stored profile of format 1 as one of format 2, with these changes."""
    old = json.loads((lake[0] / "profiles" / f"{lake[1]}.json").read_text())

    def write(top=None, others=(), **changes):
        entry = old["groups"][0] | changes
        entry["other_versions"] = [entry | other for other in others]
        document = old | {"format": 2, "groups": [entry]} | (top or {})
        path = tmp_path / "new.json"
        path.write_text(json.dumps(document | {"version": profile_version(document)}))
        return str(path)

    return write


def test_the_format_alone_changes_nothing(lake, rewritten):
    found = group(lake, "named", "--to", rewritten())
    assert found["zone_change_share"] == 0
    assert found["before"] | {"version": None} == found["after"] | {"version": None}


def test_a_block_is_named_when_it_comes_and_when_it_goes(lake, rewritten):
    blocks = {"auto_approve": ["reviews_stopped"]}
    new = rewritten(floors={"auto_approve": None}, blocked_by=blocks)
    found = group(lake, "named", "--to", new)
    assert (found["before"]["blocked_by"], found["after"]["blocked_by"]) == ({}, blocks)
    assert found["moves"] == [["auto_approve", "human_review", 1.0]]
    assert "auto_approve is blocked by reviews_stopped (the latest" in run(lake, "--to", new)
    assert "no longer blocked by reviews_stopped" in run(lake, "--from", new, "--to", lake[1])


def test_a_lapsed_profile_says_so(lake, rewritten):
    new = rewritten({"as_of": "2020-01-01", "policy": {"stale_after_days": 0}})
    found = group(lake, "named", "--to", new)
    assert (found["after"]["hold"], found["zone_change_share"]) == ("lapsed", 1)


def test_each_version_is_replayed_on_its_own_record(lake, rewritten):
    second = {"agent_version": "v2", "graded_count": 70, "floors": {"auto_approve": 0.8}}
    new = rewritten(agent_id="twins", agent_version="v1", others=[second])
    arguments = ("--agent", "twins", "--from", lake[1], "--to", new)
    assert {
        found["agent_version"]: (
            *(found["decisions"], found["zone_change_share"]),
            *(found["after"]["graded_count"], found["after"]["hold"]),
        )
        for found in json.loads(run(lake, "--json", *arguments))["groups"]
    } == {"v1": (10, 1, 99, None), "v2": (20, 0, 70, None), "v3": (30, 0, 0, "new_version")}
    text = run(lake, *arguments)
    assert "twins / t, version v1 (EARNED)" in text
    assert "Held: version 'v3' has no record" in text


def test_the_text_names_new_weights_and_floors(lake):
    text = run(lake)
    assert "[bold]signals / t (EARNED)" in text
    assert "Weights: as logged → a 0." in text
    assert "Floor of auto_approve: 0.91 → 0.8" in text
    assert "Trust: EARNED → UNEARNED" in text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--to", "0123abcd"], "neither a file nor a profile version"),
        (["--from", __file__], "is damaged"),
        (["--agent", "nobody"], "“nobody” is no agent"),
    ],
)
def test_a_wrong_call_says_what_is_wrong(lake, arguments, message):
    assert message in run(lake, *arguments, status=2)


def test_a_logged_version_is_never_followed_as_a_path(lake_ledger):
    version = store(lake_ledger)
    assert version in StoredProfiles(lake_ledger.lake)
    assert f"../profiles/{version}" not in StoredProfiles(lake_ledger.lake)
