"""The definitions as Dagster sees them, and what the schedule and the sensor ask for."""

import os
import subprocess
import sys
from datetime import UTC, datetime, time, timedelta
from types import SimpleNamespace

import dagster as dg
import pytest
from markdown_it import MarkdownIt

from ledger_pipelines.definitions import build_definitions, defs
from ledger_pipelines.models import catalog
from ledger_pipelines.orchestration.facts import markdown_findings, markdown_table
from ledger_pipelines.orchestration.steps import _in_backfill, check_latest


def test_each_published_table_is_a_documented_asset_between_the_ledger_and_published():
    graph = defs.resolve_asset_graph()
    tables = [table for table in catalog.build_order() if table.published]
    ledger = {"decisions", "outcomes", "rejected"}
    nodes = {node.key.to_user_string(): node for node in graph.asset_nodes}
    assert nodes.keys() == ledger | {table.name for table in tables} | {"published", "latest"}
    assert {name for name, node in nodes.items() if not node.parent_keys} == ledger
    assert {name for name, node in nodes.items() if not node.child_keys} == {"latest"}
    assert {name for name, node in nodes.items() if not node.is_partitioned} == {*ledger, "latest"}
    # Lineage is followed through the internal tables, which are no assets.
    ancestors = graph.get_ancestor_asset_keys(dg.AssetKey("recommendations"))
    assert {*map(dg.AssetKey, ("decisions", "outcomes", "calibrators"))} <= ancestors

    for table in tables:
        columns = nodes[table.name].metadata["dagster/column_schema"].columns
        assert [column.name for column in columns[1:]] == [column.name for column in table.columns]
    for name in nodes.keys() - {"published", "latest"}:
        assert all(
            each.description for each in nodes[name].metadata["dagster/column_schema"].columns
        )
    blocking = {
        key.asset_key.path[0]
        for key in graph.asset_check_keys
        if graph.get_check_spec(key).blocking
    }
    assert blocking == {table.name for table in tables}


def test_the_groups_show_the_flow_and_no_edge_is_implied_by_others():
    graph = defs.resolve_asset_graph()
    above = {node.key: graph.get_ancestor_asset_keys(node.key) for node in graph.asset_nodes}
    assert 4 <= len(graph.all_group_names) <= 7
    for node in graph.asset_nodes:
        for parent in node.parent_keys:
            assert graph.get(parent).group_name <= node.group_name
            # `published` waits for the ingest whatever else is selected.
            if node.key.path != ["published"] or graph.get(parent).parent_keys:
                assert not any(parent in above[other] for other in node.parent_keys)
    # Every asset that a table reads is still upstream of it.
    for table in catalog.build_order():
        if table.published:
            inputs = set(map(dg.AssetKey, table.inputs)) & above.keys()
            assert (
                inputs <= above[dg.AssetKey(table.name)] and inputs <= above[dg.AssetKey("latest")]
            )


def test_importing_reads_no_config_and_a_typo_is_the_commands_message_at_load(project):
    project.configure("[trust]\nmin_outcome = 5")
    message = project.command("run").stderr.removeprefix("Error: ").strip()
    assert "min_outcome" in message
    script = (
        "import os, sys, runpy, ledger_pipelines.definitions\n"
        "from ledger_pipelines.models import catalog\n"
        "print('tables read:', catalog.tables.cache_info().currsize, flush=True)\n"
        "os.environ['CONFIDENCE_LEDGER_CONFIG'] = sys.argv.pop()\n"
        "runpy.run_module('dagster', run_name='__main__')"
    )
    validate = ["definitions", "validate", "-m", "ledger_pipelines.definitions"]
    loaded = subprocess.run(
        [sys.executable, "-c", script, *validate, project.config_file],
        cwd=project.folder,
        env=os.environ | {"DAGSTER_DISABLE_TELEMETRY": "1"},
        capture_output=True,
        text=True,
    )
    said = loaded.stdout + loaded.stderr
    assert loaded.returncode and "tables read: 0" in said and message in said
    assert 'File "' not in said


def test_after_a_typo_the_schedule_still_starts_a_run_and_the_sensor_says_why_not(project):
    definitions = build_definitions(project.config_file)
    project.configure("[trust]\nmin_outcome = 5")
    assert scheduled(project, project.today, definitions) == [project.day(1)]
    tick = definitions.resolve_sensor_def("new_logs").evaluate_tick(dg.build_sensor_context())
    assert tick.skip_message in project.command("run").stderr


def test_the_job_and_asset_backfills_run_in_one_process():
    assert defs.resolve_job_def("nightly").executor_def.name == "in_process"
    assert defs.resolve_implicit_global_asset_job_def().executor_def.name == "in_process"


def test_they_merge_beside_a_teams_own_names_and_executor(project):
    @dg.asset(deps=[dg.AssetKey(["ledger", "published"])])
    def alerts():
        pass

    theirs = dg.Definitions(
        assets=[alerts],
        jobs=[dg.define_asset_job("nightly", [alerts])],
        executor=dg.multiprocess_executor,
    )
    merged = dg.Definitions.merge(theirs, build_definitions(project.config_file, prefix="ledger"))
    dg.Definitions.validate_loadable(merged)
    assert merged.resolve_job_def("nightly").executor_def.name == "multiprocess"
    assert merged.resolve_job_def("ledger_nightly").executor_def.name == "in_process"


def scheduled(project, day, definitions=None):
    definitions = definitions or build_definitions(project.config_file)
    context = dg.build_schedule_context(
        scheduled_execution_time=datetime.combine(day, time(2), UTC),
        repository_def=definitions.get_repository_def(),
    )
    tick = definitions.resolve_schedule_def("nightly_schedule").evaluate_tick(context)
    return [request.partition_key for request in tick.run_requests]


def test_the_schedule_builds_yesterday_and_keeps_a_published_today_fresh(project):
    project.configure("[schedule]\nhour = 5")
    [schedule] = build_definitions(project.config_file).schedules
    assert schedule.default_status == dg.DefaultScheduleStatus.RUNNING
    assert (schedule.cron_schedule, schedule.execution_timezone) == ("0 5 * * *", "UTC")
    assert scheduled(project, project.today) == [project.day(1)]
    assert scheduled(project, project.config.first_day) == []

    project.decide("a", 2)
    project.command("run")
    assert scheduled(project, project.today) == [project.day(1), project.day(0)]
    assert scheduled(project, project.today + timedelta(days=1)) == [project.day(0)]


def test_the_schedule_makes_up_missed_nights(project):
    project.decide("a", 2, days_ago=6)
    project.command("run", "--as-of", project.day(4))
    assert scheduled(project, project.today) == [project.day(3), project.day(2), project.day(1)]


def test_the_sensor_asks_for_one_run_per_change_and_waits_for_a_run_under_way(project):
    assert defs.resolve_sensor_def("new_logs").default_status == dg.DefaultSensorStatus.STOPPED
    project.configure(
        '[schedule]\nwatch_logs = true\n[[sources]]\nkind = "outcomes"\npath = "gone"'
    )
    definitions = build_definitions(project.config_file)
    [sensor] = definitions.sensors
    assert sensor.default_status == dg.DefaultSensorStatus.RUNNING
    instance, cursor = dg.DagsterInstance.ephemeral(), None

    def look():
        nonlocal cursor
        context = dg.build_sensor_context(instance, cursor, definitions=definitions)
        tick = sensor.evaluate_tick(context)
        cursor = tick.cursor
        return [request.partition_key for request in tick.run_requests]

    assert look() == []
    project.decide("a", 1)
    assert [look(), look()] == [[project.day(0)], []]

    run = instance.add_run(dg.DagsterRun("nightly", status=dg.DagsterRunStatus.STARTED))
    with (project.folder / "records/decisions/1.jsonl").open("a") as log:
        log.write("\n")
    assert look() == []
    instance.delete_run(run.run_id)
    assert [look(), look()] == [[project.day(0)], []]


def test_each_health_check_fails_on_its_own_fault(project):
    def failing(days_later=0):
        results = check_latest(project.lake, project.today + timedelta(days=days_later))
        return {result.check_name for result in results if not result.passed}

    project.grade(project.decide("a", 3, days_ago=20), 3, days_ago=20)
    project.command("run")
    assert failing() == {"freshness"}
    # Three outcomes cannot show drift, so that check neither passes nor fails.
    assert "drift" not in {each.check_name for each in check_latest(project.lake, project.today)}

    project.grade(project.decide("a", 3, days_ago=1), 3, days_ago=1)
    project.decide("a", 2, claimed_confidence="high")
    project.command("run")
    assert failing() == failing(days_later=1) == {"quarantine_share"}
    assert failing(days_later=2) == {"quarantine_share", "freshness"}


def test_the_drift_check_fails_on_drift(project):
    for days_ago in range(40, 0, -1):
        project.grade(project.decide("a", 40, days_ago), 38 if days_ago > 10 else 20, days_ago)
    project.command("run")
    [failed] = [each for each in check_latest(project.lake, project.today) if not each.passed]
    assert failed.check_name == "drift" and "1. **a" in failed.metadata["alerts"].value
    assert "could show in 1 of 1 group" in failed.description


@pytest.mark.parametrize(
    "text",
    [
        "a|b",
        "![x](http://example.com/x.png)",
        "<img src=x>",
        "*a* _b_ `c` ~~d~~",
        "&amp; \\",
        "a\\|b",
    ],
)
def test_users_text_stays_text_in_markdown(text):
    parser = MarkdownIt().enable(["table", "strikethrough"])
    tokens = parser.parse(markdown_table([{"name": text, "next": "x\ny"}], ["name", "next"]).value)
    cells = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for cell in cells for child in cell} == {"text"}
    assert ["".join(child.content for child in cell) for cell in cells[2:]] == [text, "x\\ny"]

    row = {"agent_id": text, "task_type": None, "title": "Do", "detail": text, "command": text}
    [item] = [each for each in parser.parse(markdown_findings([row]).value) if each.children]
    shown = [(child.type, child.content) for child in item.children if child.content]
    assert shown == [("text", f"{text}: Do"), ("text", f" — {text}"), ("code_inline", text)]


def test_a_long_table_says_what_it_left_out():
    assert markdown_table([{"n": n} for n in range(15)], ["n"]).value.endswith(
        "| 11 |\n\nAnd 3 more rows."
    )


@pytest.mark.parametrize("tags", [{}, {"dagster/backfill": "b"}])
def test_a_run_executed_again_is_a_backfill_if_the_first_was(tags):
    instance = dg.DagsterInstance.ephemeral()
    first = instance.add_run(dg.DagsterRun("nightly", tags=tags)).run_id
    again = dg.DagsterRun("nightly", root_run_id=first, parent_run_id=first)
    assert _in_backfill(SimpleNamespace(run=again, instance=instance)) == bool(tags)
