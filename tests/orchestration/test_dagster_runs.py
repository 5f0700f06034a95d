"""Real runs of the job, in this process."""

import logging
import threading
import tomllib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import dagster as dg
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from ledger_pipelines import definitions, night
from ledger_pipelines.build import schedule
from ledger_pipelines.ingest import ingest
from ledger_pipelines.models import catalog
from ledger_pipelines.orchestration import steps
from ledger_pipelines.store.builds import all_builds, latest_build
from tests.conftest import profile_text

# It builds every table too, and spares Dagster most of its bookkeeping.
BRIEFLY = ("decisions", "verdicts", "published")


@pytest.fixture(autouse=True)
def prompt_retries(monkeypatch):
    monkeypatch.setattr(definitions, "_RETRY_DELAY_SEC", 0.01)


def nightly(project, days_ago, *assets, tags=None, prefix=None):
    [job] = (located := definitions.build_definitions(project.config_file, prefix=prefix)).jobs
    return located.resolve_job_def(job.name).execute_in_process(
        partition_key=None if days_ago is None else project.day(days_ago),
        asset_selection=[dg.AssetKey(name) for name in assets] or None,
        tags=tags,
        raise_on_error=False,
    )


def materialised(result):
    events = result.get_asset_materialization_events()
    return {
        event.asset_key.path[-1]: {k: v.value for k, v in event.materialization.metadata.items()}
        for event in events
    }


def failure(result):
    [event] = result.get_step_failure_events()
    return event.step_failure_data.error.message


def after_building(monkeypatch, name, action):
    compute_table = schedule.compute_table

    def compute(table, *rest):
        rows = compute_table(table, *rest)
        if table.name == name:
            action()
        return rows

    monkeypatch.setattr(schedule, "compute_table", compute)


def before_joining(monkeypatch, action):
    """Acts once the run has fixed its ledger and config, and before it has read a row."""
    builder = night._builder
    monkeypatch.setattr(night, "_builder", lambda *arguments: (action(), builder(*arguments))[1])


def test_dagster_refuses_a_config_that_is_not_the_lakes(project, monkeypatch):
    project.decide("a", 3)
    own = project.folder / "strict.toml"
    own.write_text(f"{project.config_file.read_text()}\n[trust]\nmin_outcomes = 500\n")
    project.config_file = own
    assert nightly(project, 1, *BRIEFLY).success
    monkeypatch.chdir(project.folder)
    project.config_file = None
    for assets in (BRIEFLY, ["published"]):
        [failure] = nightly(project, 1, *assets).get_step_failure_events()
        assert str(own) in failure.step_failure_data.error.message


def test_dagster_and_the_command_give_the_same_day(project):
    project.grade(project.decide("a|b", 200, days_ago=4, signals={"s": 0.8}), 100)
    project.leave_overdue("late")
    project.write("decisions", [{"agent_id": "undated", "claimed_confidence": 70, "correct": 1}])
    with (project.folder / "records/decisions/1.jsonl").open("a") as log:
        log.write("not JSON\n" * 5)
    result = nightly(project, 1, prefix="ledger")
    assert result.success
    # Suggested commands name their lake, so both are built in the same place.
    project.lake.root.rename(project.folder / "twin")
    assert project.command("run", "--as-of", project.day(1)).exit_code == 0

    assets = materialised(result)
    for table in catalog.build_order():
        if table.published:
            ours = project.table(f"latest/{table.name}")
            twin = project.table(f"../twin/latest/{table.name}")
            assert_frame_equal(ours, twin, check_exact=True, check_row_order=not table.row_level)
            assert assets[table.name]["dagster/row_count"] == ours.height
    profile = profile_text(project.lake.latest)
    assert profile == profile_text(project.folder / "twin/latest")

    counts = [assets[name]["dagster/row_count"] for name in ("decisions", "outcomes", "rejected")]
    assert counts == [203, 201, 5]
    assert list(assets)[-1] == "published" and assets["published"]["profile_version"] in profile
    assert "**a\\|b" in assets["recommendations"]["recommendations"]
    checks = result.get_asset_check_evaluations()
    assert Counter(check.check_name for check in checks) == {
        "contract": sum(table.published for table in catalog.build_order()),
        "files_read": 3,
        "quarantine_share": 1,
        "freshness": 1,
    }
    assert [check.check_name for check in checks if not check.passed] == ["quarantine_share"]


def test_a_backfill_sees_no_later_outcome_moves_nothing_back_and_sends_nothing(project, webhook):
    project.configure('[notify]\nwebhook_env = "LEDGER_WEBHOOK"\nretries = 0')
    ids = project.decide("a", 10, days_ago=5)
    project.grade(ids[:4], 4, days_ago=4)
    project.grade(ids[4:], 0, days_ago=2)
    project.leave_overdue("late")

    assert nightly(project, 1, *BRIEFLY, tags={"dagster/backfill": "b"}).success
    backfilled = nightly(project, 3, *BRIEFLY)
    assert backfilled.success and not webhook.requests
    shown = materialised(backfilled)["published"]
    assert list(shown)[:2] == ["answer", "latest_day"] and shown["latest_day"] == project.day(1)
    assert project.day(3) in shown["this_day"] and not shown["is_latest"]
    actions = project.table("latest/actions").filter(done_by="person").sort("priority")
    assert "Grade its overdue decisions" in actions["title"]
    for number, action in enumerate(actions.head(3).to_dicts(), 1):
        assert shown[f"to_do_{number}"].startswith(action["agent_id"])
        assert action["title"] in shown[f"to_do_{number}"]
    # An old day has no `verdicts`, so their contract was not looked at.
    checked = {each.asset_key.path[0] for each in backfilled.get_asset_check_evaluations()}
    assert "verdicts" not in checked
    old = project.table(f"history/calibration_buckets/{project.day(3)}").filter(agent_id="a")
    new = project.table("latest/calibration_buckets").filter(agent_id="a")
    assert old.select("attempts", "empirical_rate").row(0) == (4, 1.0)
    assert new.select(pl.col("as_of").cast(str), "attempts").row(0) == (project.day(1), 10)

    webhook.script = [500]
    undelivered = nightly(project, 1, *BRIEFLY)
    assert undelivered.success and "status 500" in materialised(undelivered)["published"]["webhook"]
    [(_, _, body)] = webhook.requests
    assert "late" in [alert["agent_id"] for alert in body["alerts"]]


def test_a_table_alone_publishes_nothing_and_published_alone_builds_the_day(project):
    project.decide("a", 3)
    assert "holds no record" in failure(nightly(project, 1, "verdicts"))
    assert materialised(nightly(project, 1, "decisions")).keys() == {"decisions"}
    assert "Choose the day" in failure(nightly(project, None))
    alone = nightly(project, 1, "calibration_buckets")
    assert alone.success and materialised(alone).keys() == {"calibration_buckets"}
    assert "nothing was stored" in materialised(alone)["calibration_buckets"]["note"]
    assert not (project.lake.latest.exists() or project.lake.history.exists())
    for days_ago in (3, 1):
        made = materialised(nightly(project, days_ago, "published"))
        assert made.keys() == {"published", "latest"}
        assert made["latest"]["as_of"] == project.day(days_ago)
    assert materialised(nightly(project, 2, "published")).keys() == {"published"}
    assert project.table("latest/verdicts").height == 3


def test_logs_and_config_that_change_mid_build_wait_for_the_next(project, monkeypatch):
    def interfere():
        project.decide("newcomer", 3)
        project.configure("[audit]\nmin_graded = 1")
        # The lock is re-entrant, so the run's thread can do what no other process could.
        ingest(project.lake, project.config, project.config.sources, project.today)

    project.grade(project.decide("a", 3), 3)
    before_joining(monkeypatch, interfere)
    assert nightly(project, 1, *BRIEFLY).success
    buckets = project.table("latest/calibration_buckets")
    assert buckets.select("agent_id", "severity").rows() == [("a", "too_few")]
    assert project.table("latest/verdicts").height == 3


def test_a_run_of_the_same_day_waits_and_both_publish(project, monkeypatch):
    project.decide("a", 3)
    waiting, rival = threading.Event(), []

    class Log:
        def info(self, text):
            if text.startswith("Waiting"):
                waiting.set()

        def debug(self, *text):
            pass

    def build():
        everything = {"published", "verdicts"}
        day = project.today
        return list(steps.build_day(project.config, day, everything, Log(), notify=False))

    def start_rival():
        if not rival:
            rival.append(pool.submit(build))
            assert waiting.wait(60)

    after_building(monkeypatch, "groups", start_rival)
    with ThreadPoolExecutor(1) as pool:
        assert nightly(project, 0, *BRIEFLY).success
    assert rival[0].result()[-1] == "published"
    first, second = all_builds(project.lake)
    assert first.manifest().fingerprint == second.manifest().fingerprint
    assert latest_build(project.lake) == second and project.command("verify").exit_code == 0


def test_a_broken_contract_blocks_publishing_and_is_not_retried(project, monkeypatch):
    project.decide("a", 3)
    broken = {"zone_audit": ["the key repeats in 2 rows"]}
    monkeypatch.setattr(schedule, "breaches", lambda table, rows: broken.get(table.name, []))
    result = nightly(project, 1)
    [failed] = [check for check in result.get_asset_check_evaluations() if not check.passed]
    assert failed.asset_key.path == ["zone_audit"] and "the key repeats" in failed.description
    assert not result.success and result.retry_attempts_for_node("build_day") == 0
    assert not {"zone_audit", "published"} & materialised(result).keys()
    assert not project.lake.latest.exists()


def test_a_passing_fault_is_retried_and_publishes_once(project, monkeypatch):
    project.decide("a", 3)
    faults = [OSError("No space left on device")]

    def fail_once():
        if faults:
            raise faults.pop()

    after_building(monkeypatch, "zone_audit", fail_once)
    result = nightly(project, 1, *BRIEFLY)
    assert result.success and result.retry_attempts_for_node("build_day") == 1
    assert len(all_builds(project.lake)) == 1 and project.table("decisions/**").height == 3


@pytest.mark.parametrize("has_good_file", [True, False])
def test_refused_files_are_all_named_and_stop_the_run_if_nothing_is_usable(project, has_good_file):
    names = [f"odd{number}.csv" for number in range(14)]
    for name in names:
        (project.folder / "records/decisions" / name).write_text(f"x,y\n1,{name}\n")
    if has_good_file:
        project.decide("a", 3)
    # They still stand refused on a night that reads nothing new.
    for _ in range(2):
        result = nightly(project, 1, "decisions")
        assert result.success == has_good_file
        if has_good_file:
            [check] = result.get_asset_check_evaluations()
            assert not check.passed and check.description == "14 of 15 files refused."
        told = check.metadata["refusals"].value if has_good_file else failure(result)
        assert all(name in told for name in names)


def test_a_refused_file_is_blamed_on_its_own_asset_with_a_fix_that_can_be_pasted(project):
    (project.folder / "evals").mkdir()
    (project.folder / "evals/run.csv").write_text("model,it's confidence,correct\nm,0.9,true\n")
    project.configure('[[sources]]\nkind = "decisions"\npath = "evals"')
    told = failure(nightly(project, 1, "decisions"))
    assert '\ncolumns = { agent_id = "model"' in told
    assert "--" not in told.replace("run --dry-run", "")

    project.grade(project.decide("a", 3), 3)
    assets = ("decisions", "outcomes", "rejected", "data_quality", "published")
    result = nightly(project, 1, *assets)
    checks = [c for c in result.get_asset_check_evaluations() if c.check_name == "files_read"]
    passed = {check.asset_key.path[0]: check.passed for check in checks}
    assert passed == {"decisions": False, "outcomes": True, "rejected": False}
    shown = materialised(result)
    assert "run.csv" not in str(shown["outcomes"])
    problem = shown["published"]["problem"]
    assert problem == shown["data_quality"]["problem"]
    assert "evals/run.csv" in problem and "--" not in problem
    fix = problem.partition("```toml\n")[2].removesuffix("```")
    assert all(text in shown["decisions"]["refusals"] for text in ("evals/run.csv", fix))
    assert "evals/run.csv: it has no column" in " ".join(
        project.command("run", "--dry-run").output.split()
    )
    assert tomllib.loads(fix)["columns"]["claimed_confidence"] == "it's confidence"

    project.configure(fix)
    assert "problem" not in materialised(nightly(project, 1, *assets))["published"]
    assert project.table("latest/verdicts").height == 4


def test_a_typo_made_after_loading_fails_the_run_with_the_commands_message(project):
    job = definitions.build_definitions(project.config_file).resolve_job_def("nightly")
    project.configure("[trust]\nmin_outcome = 5")
    result = job.execute_in_process(partition_key=project.day(1), raise_on_error=False)
    [event] = result.get_step_failure_events()
    message = event.step_failure_data.user_failure_data.description
    assert project.command("run").stderr == f"Error: {message}\n"
    assert result.retry_attempts_for_node("read_logs") == 0


def test_changes_that_wait_for_approval_are_logged(project, caplog):
    project.decide("a", 3)
    assert project.command("run").exit_code == 0
    assert project.command("profile", "approve").exit_code == 0
    # A person's verdicts open a zone. Without that, approving would gain nothing.
    verdict = {"correct": True, "verifier": "human", "resolved_at": project.at(2)}
    project.write(
        "outcomes", [{"decision_id": each, **verdict} for each in project.decide("a", 400)]
    )
    log = logging.getLogger("night")
    ingest(project.lake, project.config, project.config.sources, project.today)
    made = steps.build_day(project.config, project.today, {"published"}, log, notify=False)
    [waiting] = [text for text in caplog.messages if "wait for approval" in text]
    assert waiting.startswith("Changes to a") and made["published"]["approval"] == waiting
