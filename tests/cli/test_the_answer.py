"""The answer is true of what happened, and its advice can be followed."""

import json
import re
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from ledger_pipelines import audit
from ledger_pipelines.clock import today
from tests.conftest import MIDDLE_BAND


def answers(*bands, **columns):
    """Rows from (claim, count, wrong) triples, with the errors spread evenly."""
    rows = [
        (claim, (n + 1) * wrong // count == n * wrong // count)
        for claim, count, wrong in bands
        for n in range(count)
    ]
    frame = pl.DataFrame(rows, schema=["claimed_confidence", "correct"], orient="row")
    return frame.with_columns(**{k: pl.lit(v) for k, v in ({"agent_id": "a"} | columns).items()})


def saved(frame):
    frame.write_csv("eval.csv")
    return "eval.csv"


def flat(result):
    return " ".join(result.output.split())


def demo_table(folder, name, agent):
    return pl.read_parquet(folder / "lake/latest" / name / "*.parquet").filter(agent_id=agent)


def test_the_headline_gives_the_share_the_tolerance_and_the_price(command):
    log = saved(answers((0.99, 2000, 10), (0.9, 2000, 70), (0.5, 1000, 500)))
    assert flat(command("check", log, "--exact")).startswith(
        "72% of the work can go unreviewed at a tolerance of 5% wrong. "
        "That lets out about 14 wrong answers in 1,000."
    )
    strict = json.loads(command("check", log, "--exact", "--tolerance", "1.5%", "--json").output)
    assert strict["answer"].startswith("36% of the work can go unreviewed at a tolerance of 1.5%")
    assert {zone["tolerance"] for zone in strict["zones"]} == {0.015}
    choices = {row["tolerance"]: row["is_own"] for row in strict["automation_by_tolerance"]}
    assert choices == {0.01: False, 0.015: True, 0.02: False, 0.05: False, 0.1: False}


def test_a_run_only_tries_a_tolerance(command):
    flags = "run", "--decisions", saved(answers((0.99, 1000, 5))), "--exact", "--tolerance", "2%"
    assert "add --dry-run" in command(*flags, status=2).output
    assert "at a tolerance of 2% wrong" in flat(command(*flags, "--dry-run"))
    assert not Path("lake/latest").exists()


def test_an_overconfident_real_model_gets_none_and_is_told_the_choice(real_data):
    rows = pl.read_csv(
        real_data / "llm-stated/answers.csv.gz", null_values="NA", infer_schema_length=None
    ).select("correct", agent_id="llm", task_type="qset", claimed_confidence="stated_confidence")
    means = rows.group_by("agent_id", "task_type").agg(pl.mean("correct", "claimed_confidence"))
    boastful = means.filter(
        pl.col("claimed_confidence") > 0.98, pl.col("correct").is_between(0.8, 0.84)
    )
    result = audit(rows.join(boastful, ["agent_id", "task_type"], "semi"), exact=True)
    assert repr(result).startswith("None of the work can go unreviewed yet at a tolerance of 5%")
    assert re.findall(r"^(\d+)% ", repr(result), re.MULTILINE) == ["1", "2", "5", "10"]


def test_one_sentence_joins_the_floor_the_share_and_the_spot_checks(demo_folder):
    group = (
        demo_table(demo_folder, "automation", "invoice-reader").sort("safe_share").to_dicts()[-1]
    )
    zones = demo_table(demo_folder, "zone_thresholds", "invoice-reader")
    (zone,) = zones.filter(task_type=group["task_type"]).drop_nulls("certified_floor").to_dicts()
    share = zone["automation_share"]
    assert (
        f"of {zone['certified_floor']:g}, {share:.0%} of its work is shown to be at most 5% wrong; "
        f"spot checks take 10% of that, so {0.9 * share:.0%} can go unreviewed"
    ) in group["summary"]


@pytest.mark.parametrize("config", [{}, {"groups": MIDDLE_BAND}])
def test_no_work_is_counted_in_two_zones(demo_folder, config):
    assert demo_table(demo_folder, "automation", "meeting-notes")["possible_share"].max() <= 0.9
    # An unchecked judge blocks both zones, and either could take all of the work at face value.
    frame = answers((0.95, 1000, 5), (0.7, 1000, 20))
    (group,) = audit(frame, config=config).table("automation").to_dicts()
    assert (group["safe_share"], group["possible_share"]) == (0, pytest.approx(0.9))


def test_work_that_people_graded_did_not_go_unreviewed(ledger, demo_folder):
    spared = {"zone": "auto_approve", "review_probability": 0.1, "review_drawn": False}
    ledger.decide(95, 280, right=270, days_ago=3, lag_hours=1, verifier="human", **spared)
    ledger.decide(95, 14, days_ago=3, **spared)
    assert ledger.row("automation")["current_share"] == pytest.approx(14 / 294)
    assert demo_table(demo_folder, "automation", "form-reader")["current_share"].item() < 0.1


def test_a_group_that_loads_no_profile_is_told_that_none_is_in_force(command):
    frame = pl.concat([answers((0.99, 500, 2)), answers((0.99, 20, 1), agent_id="new")])
    command("run", "--decisions", saved(frame), "--exact")
    for agent in ("a", "new"):
        printed = flat(command("audit", agent))
        assert "This is not in force" in printed
        assert not re.search("goes to review|is closed", printed)
    assert not re.search("goes to review|is closed", flat(command("check", "eval.csv")))


def test_a_group_that_loads_the_profile_is_not_told_so(ledger):
    ledger.decide(95, 500, right=498, verifier="human")
    ledger.decide(95, days_ago=1, profile_version=ledger.ship_profile())
    assert "not in force" not in ledger.row("automation")["summary"]


def test_the_errors_of_whole_documents_stand_beside_those_of_fields():
    number = np.arange(5000)
    document = number // 5
    # One field is doubtful in half of the documents, and one is wrong in a tenth of the others.
    doubtful = (document % 2 == 1) & (number % 5 == 0)
    wrong = np.where(doubtful, document % 10 != 1, (document % 20 == 0) & (number % 5 == 1))
    frame = pl.DataFrame(
        {
            "item_id": document,
            "claimed_confidence": np.where(doubtful, 0.4, 0.98),
            "correct": ~wrong,
        }
    )
    result = audit(frame, set={"agent_id": "a"}, exact=True)
    assert "90% of its work is shown to be at most 5% wrong" in repr(result)
    assert "50% of its items pass as a whole, and 10% of those hold an error" in repr(result)


def test_each_version_has_a_line_of_its_own(command):
    frame = pl.concat(
        [
            answers((0.95, 3000, 90), agent_version="main"),
            answers((0.95, 3000, 270), agent_version="pr"),
        ]
    )
    for text in (
        flat(command("check", saved(frame), "--exact")),
        " ".join(repr(audit(frame, exact=True)).split()),
        flat(command("run", "--decisions", "eval.csv", "--exact")),
    ):
        assert re.search(r"a \(main\) default 90% 95% 97% ", text)
        assert re.search(r"a \(pr\) default none 95% 91% ", text)
        leading = re.search(r"That is for version (\w+) of a", text)[1]
        assert ("90% of the work can go" in text) == (leading == "main")


@pytest.mark.parametrize(
    "frame",
    [
        pytest.param(answers((0.95, 30, 1), verifier="human"), id="too few to trust"),
        pytest.param(answers((0.95, 300, 11), verifier="human"), id="too few to certify"),
        pytest.param(answers((0.95, 20_000, 998), verifier="human"), id="at the tolerance"),
        pytest.param(
            answers((0.95, 200, 0), abstained=True, correct=""), id="everything abstained"
        ),
        pytest.param(
            pl.concat(
                answers((0.95, 300, wrong), verifier=verifier).with_row_index("id")
                for verifier, wrong in (("downstream", 2), ("human", 11))
            ),
            id="people graded all that the judge did",
        ),
    ],
)
def test_no_advice_asks_for_rows_that_do_not_exist(command, frame):
    logs = ["--exact"] * ("id" not in frame.columns)
    if "id" in frame.columns:
        frame = frame.with_columns(decided_at=today() - timedelta(days=5))
        frame.select("correct", "verifier", decision_id="id", resolved_at="decided_at").write_csv(
            "outcomes.csv"
        )
        frame, logs = frame.drop("correct", "verifier").unique(), ["--outcomes", "outcomes.csv"]
    said = [
        flat(command("check", saved(frame), *logs)),
        flat(command("run", "--decisions", "eval.csv", *logs)),
        flat(command("audit", "a")),
    ]
    for table in ("actions", "recommendations", "alerts"):
        rows = pl.read_parquet(f"lake/latest/{table}/*.parquet").select(pl.col(pl.String))
        said += [str(row) for row in rows.rows()]
    for text in said:
        assert not re.search(r"review export|Grade [\d,]*\s?more|check (the|its) judge", text)
        assert not re.search(r"\d{3},\d{3} more|,\d{3},\d{3}", text)
        assert not re.search(r"\bsafe(ly)?\b", text)
    assert "None of the work can go unreviewed" in said[0]


def test_a_config_with_no_automated_zone_says_so(command):
    Path("ledger.toml").write_text('[[zones]]\nname = "review"\nfloor = 0\n')
    log = saved(answers((0.99, 300, 1)))
    for arguments in (("check", log), ("run", "--decisions", log)):
        assert "No zone of the config lets work go" in flat(command(*arguments, "--exact"))


def test_no_sentence_of_the_demo_calls_work_safe(command, demo_folder):
    for table in (demo_folder / "lake/latest").glob("*/*.parquet"):
        texts = pl.read_parquet(table).select(pl.col(pl.String))
        assert not any(column.str.contains(r"\bsafe(ly)?\b").any() for column in texts), table
