"""`compare`, on a few rows in memory and on the language models' answers."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats

from ledger_pipelines.build import shards
from ledger_pipelines.cli import cli
from ledger_pipelines.errors import UsageError
from ledger_pipelines.operations.compare import compare


def answer(ledger, agent, items, wrong=(), claim=80, key="item_id", verifier="human", **fields):
    """Logs and grades one decision for each item."""
    extra = fields.pop("extra", {})
    for item in items:
        named = {"logged_id": str(item)} if key == "id" else {"extra": {key: item} | extra}
        right = int(item not in wrong)
        ledger.decide(claim, right=right, agent_id=agent, verifier=verifier, **named, **fields)


def tasks(ledger, a="a", b="b", task=None):
    ledger.flush()
    return compare(ledger.frames(), ledger.config, ledger.DAY, a, b, task)["tasks"]


def test_pairs_show_a_difference_that_two_accuracies_hide(ledger):
    for key in ("item_id", "question_id", "id", "sku", "unnamed"):
        answer(ledger, "a", range(200), range(60), key=key, task_type=key)
        answer(ledger, "b", range(200), range(46), key=key, task_type=key)
    ledger.configure(groups=[{"task_type": "sku", "item": "sku"}])
    *paired, unpaired = tasks(ledger)
    for row in paired:
        assert (row["paired"], row["shared_items"], row["winner"]) == (True, 200, "b")
        assert (row["item_column"], row["difference"]) == (row["task_type"], pytest.approx(0.07))
    assert (unpaired["paired"], unpaired["shared_items"], unpaired["winner"]) == (False, 0, None)
    margin = 1.96 * np.sqrt((0.7 * 0.3 + 0.77 * 0.23) / 200)
    assert unpaired["high"] == pytest.approx(0.07 + margin, abs=0.003)


def test_traps_make_no_winner(ledger):
    def both(task, a, b):
        answer(ledger, "a", task_type=task, **a)
        answer(ledger, "b", task_type=task, **b)

    same = {"items": range(50), "wrong": range(10)}
    both("identical", same, same)
    both("one item", {"items": [1]}, {"items": [1], "wrong": [1]})
    both("judge", same | {"wrong": range(30)}, {"items": range(50), "verifier": "monitor"})
    both("retries", same | {"items": [*range(50), *[*range(10)] * 9]}, same)
    both(
        "few shared",
        {"items": range(200), "wrong": range(20)},
        {"items": [*range(20), *range(200, 380)], "wrong": range(200, 220)},
    )
    both(
        "easier work",
        {"items": range(300), "wrong": [*range(20), *range(100, 220)]},
        {"items": [*range(100), *range(300, 500)], "wrong": range(20)},
    )
    both("ungraded", same, {"items": []})
    ledger.decide(80, 5, agent_id="b", task_type="ungraded")
    found = {row["task_type"]: row for row in tasks(ledger)}
    assert [row["winner"] for row in found.values()] == [None] * 7
    # With no disagreement in 50 items, the exact bound on their rate is about 3 in 50.
    assert found["identical"]["high"] == -found["identical"]["low"] == pytest.approx(0.06, abs=0.01)
    assert found["retries"]["difference"] == pytest.approx(0)
    assert (found["few shared"]["paired"], found["few shared"]["shared_items"]) == (False, 20)
    assert found["judge"]["low"] > 0 and "lenient" in found["judge"]["reason"]
    assert found["easier work"]["low"] > 0 and "easier" in found["easier work"]["reason"]
    assert found["ungraded"]["difference"] is None
    json.dumps(found, allow_nan=False)


def test_uneven_review_and_a_checked_judge_are_corrected_as_in_the_audit(ledger):
    for agent in "ab":
        ledger.decide(50, 100, right=50, agent_id=agent, verifier="human")
    ledger.decide(95, 400, right=380, agent_id="a", verifier="human")
    ids = ledger.decide(95, 400, right=400, agent_id="b", verifier="monitor")
    ledger.grade(ids[:57], True, verifier="human")
    ledger.grade(ids[57:60], False, verifier="human")
    [row] = tasks(ledger)
    assert (row["a"], row["b"]) == pytest.approx((0.86, 0.86))
    assert row["b"] == pytest.approx(ledger.row("historical_accuracy", agent_id="b")["accuracy"])


def test_a_winner_must_stand_out_among_the_tasks(ledger):
    for task in range(8):
        answer(ledger, "a", range(60), range(18), task_type=str(task))
        answer(ledger, "b", range(60), range(18 if task else 11), task_type=str(task))
    first = tasks(ledger)[0]
    assert first["low"] > 0 and first["winner"] is None
    assert tasks(ledger, task="0")[0]["winner"] == "b"


def test_versions_differ_in_calibration_and_automation(ledger):
    answer(ledger, "a@x", range(400), range(160), 99, extra={"agent_version": "1"}, days_ago=20)
    answer(ledger, "a@x", range(400), (), 99, extra={"agent_version": "2"})
    [row] = tasks(ledger, "a@x@1", "a@x@2")
    assert (row["paired"], row["difference"]) == (True, pytest.approx(0.4))
    assert (row["calibration"]["a"], row["calibration"]["b"]) == pytest.approx((0.39, 0.01))
    zone = row["automation"][-1]
    assert (zone["certified_a"], zone["certified_b"]) == (0, 1)
    assert row["calibration"]["winner"] == zone["more_certified"] == "a@x@2"
    with pytest.raises(UsageError, match="There are: 1, 2"):
        tasks(ledger, "a@x@1", "a@x@3")


def test_shards_change_nothing(ledger, monkeypatch, tmp_path):
    for task in "tu":
        answer(ledger, "a", range(40), range(9), task_type=task)
        answer(ledger, "b", range(40), range(5, 11), task_type=task)
    whole = tasks(ledger)
    monkeypatch.setattr(shards, "BYTES_PER_DECISION", 10**9)
    cut = compare(ledger.frames(), ledger.config, ledger.DAY, "a", "b", scratch=tmp_path)
    assert cut["tasks"] == whole and any(tmp_path.glob("*.arrow"))


@pytest.mark.parametrize(
    ("b", "message"),
    [("a", "Name two agents"), ("B", "Did you mean b"), ("b", "no task in common")],
)
def test_wrong_names_are_explained(ledger, b, message):
    answer(ledger, "a", range(3))
    answer(ledger, "b", range(3), task_type="u")
    with pytest.raises(UsageError, match=message):
        tasks(ledger, "a", b)


def test_the_language_models_agree_with_a_paired_t_interval(real_data, tmp_path, monkeypatch):
    a, b = "gpt-4o", "Meta-Llama-3.1-70B-Instruct"
    answers = pd.read_csv(real_data / "llm-stated/answers.csv.gz", dtype={"question_id": str})
    answers = answers[answers["llm"].isin([a, b])]
    monkeypatch.chdir(tmp_path)
    answers.to_csv("answers.csv", index=False)
    columns = ("agent_id=llm", "task_type=qset", "claimed_confidence=stated_confidence")
    run = ["run", "--decisions", "answers.csv", *(f"--column={each}" for each in columns)]
    assert CliRunner().invoke(cli, run).exit_code == 0
    found = json.loads(CliRunner().invoke(cli, ["compare", a, b, "--json"]).stdout)["tasks"]
    assert len(found) == 5
    for row in found:
        own = answers[answers["qset"] == row["task_type"]].astype({"correct": float})
        pairs = own.pivot_table("correct", "question_id", "llm").dropna()
        interval = stats.ttest_rel(pairs[b], pairs[a]).confidence_interval()
        assert (row["paired"], row["shared_items"]) == (True, len(pairs))
        assert row["difference"] == pytest.approx((pairs[b] - pairs[a]).mean())
        # Ours adds two made-up disagreements, which matter only where there is hardly a real one.
        assert (row["low"], row["high"]) == pytest.approx(tuple(interval), abs=3 / len(pairs))
        error = np.hypot(stats.sem(pairs[b] - pairs[a]), 2**0.5 / len(pairs))
        padded = stats.t.interval(0.95, len(pairs) - 1, row["difference"], error)
        assert (row["low"], row["high"]) == pytest.approx(padded)
    text = CliRunner().invoke(cli, ["compare", a, b, "--task", "sciq_test"]).stdout
    assert "sciq_test: paired on" in text and "by “question_id”" in text


def test_a_judge_that_favours_one_of_two_equal_agents_names_no_winner(tmp_path, monkeypatch):
    def call(*arguments):
        result = CliRunner().invoke(cli, [*arguments], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    def compared():
        return json.loads(call("compare", "a", "b", "--lake=audits", "--json"))["tasks"][0]

    # Both are wrong on every fifth item, and the judge passes all of b's errors.
    monkeypatch.chdir(tmp_path)
    rows = pd.DataFrame(
        {"id": f"{agent}{item}", "agent_id": agent, "item_id": item, "claimed_confidence": 90}
        | {"correct": item % 5 > 0 or agent == "b", "verifier": "downstream"}
        for agent in "ab"
        for item in range(600)
    )
    rows.to_csv("judged.csv", index=False)
    call("run", "--decisions=judged.csv", "--lake=audits")
    row = compared()
    assert row["low"] > 0.1 and row["winner"] is row["calibration"]["winner"] is None
    assert [zone["more_face_value"] for zone in row["automation"]] == [None] * len(
        row["automation"]
    )

    text = call("compare", "a", "b", "--lake=audits")
    commands = [shlex.split(line)[2:] for line in text.splitlines() if line.startswith("    $")]
    assert len(commands) == 2
    for words in commands:
        words = [word.replace(".xlsx", ".csv") for word in words]
        call(*words)
        sheet = pd.read_csv(path := words[words.index("--out") + 1], dtype=str)
        sheet["correct"] = np.where(sheet["item_id"].astype(int) % 5 > 0, "yes", "no")
        sheet.to_csv(path, index=False)
        call("review", "import", path, "--reviewer=checker", "--lake=audits")
    row = compared()
    assert (row["reason"], row["commands"], row["winner"]) == (None, [], None)
    assert row["low"] < 0 < row["high"]


@pytest.mark.parametrize(("written", "tolerance"), [("2%", 0.02), ("0.035", 0.035)])
def test_each_share_equals_that_of_a_run_at_the_tolerance(
    tmp_path, monkeypatch, written, tolerance
):
    def call(*arguments):
        return CliRunner().invoke(cli, [*arguments], catch_exceptions=False).stdout

    monkeypatch.chdir(tmp_path)
    chance = np.random.default_rng(0).uniform([0.85, 0.92], 1, (8000, 2)).ravel().round(3)
    right = np.random.default_rng(1).random(16000) < chance
    rows = {"agent_id": ["a", "b"] * 8000, "claimed_confidence": chance, "correct": right}
    pd.DataFrame(rows).to_csv("graded.csv", index=False)
    (tmp_path / "strict.toml").write_text(f'lake = "strict"\ntolerance = {tolerance}\n')
    call("run", "--decisions=graded.csv", "--exact")
    strict = call("run", "--decisions=graded.csv", "--exact", "--config=strict.toml", "--json")
    usual, tried = (
        json.loads(call("compare", "a", "b", "--json", *flags))["tasks"][0]["unreviewed"]
        for flags in ([], ["--tolerance", written])
    )
    text = " ".join(call("compare", "a", "b", "--tolerance", written).split())
    assert 0 < tried["share_b"] < usual["share_b"]
    for group in json.loads(strict)["groups"]:
        side = group["agent_id"]
        assert (tried[f"share_{side}"], tried[f"tolerance_{side}"]) == (
            group["safe_share"],
            tolerance,
        )
        assert (
            f"{side.upper()}'s work can go unreviewed at a tolerance of {tolerance * 100:g}%"
            in text
        )


def test_a_judge_of_an_earlier_version_can_be_checked_without_a_sheet(ledger):
    ids = [
        ledger.decide(90, 400, right=400, days_ago=days, extra={"agent_version": version})
        for version, days in (("1", 20), ("2", 10))
    ]
    assert "For an earlier one" in tasks(ledger, "a@1", "a@2")[0]["reason"]
    for own, errors in zip(ids, (40, 2), strict=True):
        ledger.grade(own[:errors], False, verifier="human")
        ledger.grade(own[errors:100], True, verifier="human")
    assert tasks(ledger, "a@1", "a@2")[0]["winner"] == "a@2"
