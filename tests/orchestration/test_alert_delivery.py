import json

import pytest

from ledger_pipelines.config import load_config
from ledger_pipelines.config.operations import Notify
from ledger_pipelines.errors import UsageError
from ledger_pipelines.outputs.notify import Delivery, deliver_alerts, pending
from ledger_pipelines.store.builds import latest_build

NOTIFY = '[alerts]\nstale_source_hours = 0\n[notify]\nwebhook_env = "LEDGER_WEBHOOK"\nretries = 0'
SETTINGS = Notify(webhook_env="LEDGER_WEBHOOK", retries=0)


def test_an_alert_is_sent_once_when_it_opens_and_once_when_it_closes(project, webhook):
    project.configure(NOTIFY)
    late = project.leave_overdue("late")
    assert (
        "Sent 1 new alert and 0 resolved."
        in project.command("run", "--as-of", project.day(1)).stdout
    )
    [opened] = webhook.accepted[0]["alerts"]
    assert opened["message"] == project.table("latest/alerts")["message"].item()
    assert webhook.heard() == [("new", "overdue", "late")]

    again = deliver_alerts(project.lake, SETTINGS, latest_build(project.lake))
    assert str(again) == "No alert is new or resolved."
    assert len(webhook.requests) == 1

    project.grade(late, 2, days_ago=0)
    project.leave_overdue("later")
    result = json.loads(project.command("run", "--json").stdout)
    assert result["delivery"] == {"new": 1, "resolved": 1, "error": None}
    assert webhook.accepted[0]["alerts"][1] == opened | {"status": "resolved"}
    assert webhook.heard() == [("new", "overdue", "later"), ("resolved", "overdue", "late")]
    assert deliver_alerts(project.lake, SETTINGS, latest_build(project.lake)) == Delivery(
        0, 0, None
    )


def test_two_zones_of_one_group_are_two_alerts(lake_ledger):
    lake_ledger.decide(95, n=100, right=50, zone="auto_approve")
    lake_ledger.decide(70, n=100, right=30, zone="log_and_proceed")
    waiting = pending(lake_ledger.publish().build, {})
    zones = sorted(notice.subject for notice in waiting if notice.kind == "zone_error_rate")
    assert zones == ["auto_approve", "log_and_proceed"]


def test_backfills_send_nothing_and_a_failure_waits_for_the_next_run(project, webhook):
    project.configure(NOTIFY)
    project.leave_overdue("late")
    project.command("backfill", "--from", project.day(0), "--to", project.day(0))
    project.command("run", "--as-of", project.day(1))
    assert project.table("latest/alerts").height == 1 and not webhook.requests

    webhook.script = [500]
    failed = project.command("run", "--json")
    assert failed.exit_code == 0
    assert json.loads(failed.stdout)["delivery"]["error"] == "The webhook answered with status 500."
    assert "The next run tries again" in failed.stderr

    assert deliver_alerts(project.lake, SETTINGS, latest_build(project.lake)).new == 1
    assert webhook.heard() == [("new", "overdue", "late")]
    stored = b"".join(path.read_bytes() for path in project.folder.rglob("*") if path.is_file())
    assert webhook.SECRET not in failed.output + stored.decode("latin-1")


@pytest.fixture(scope="module")
def crowded(shared_project):
    rows = [
        {"id": number, "agent_id": f"agent-{number}", "claimed_confidence": 80}
        | {"decided_at": shared_project.at(2), "due_at": shared_project.at(1)}
        for number in range(150)
    ]
    shared_project.write("decisions", rows)
    assert json.loads(shared_project.command("run", "--json").stdout)["delivery"] is None
    return shared_project.lake


@pytest.fixture
def deliver(crowded):
    yield lambda settings=SETTINGS: deliver_alerts(crowded, settings, latest_build(crowded))
    (crowded.state / "delivered_alerts.json").unlink(missing_ok=True)


def test_what_was_accepted_before_a_failure_is_not_sent_again(deliver, webhook):
    webhook.script = [200, 503]
    assert deliver() == Delivery(100, 0, "The webhook answered with status 503.")
    assert deliver() == Delivery(50, 0, None)
    heard = webhook.heard()
    assert len(heard) == len(set(heard)) == 150


def test_the_slack_format_names_every_alert(deliver, webhook):
    assert deliver(Notify(webhook_env="LEDGER_WEBHOOK", format="slack")).new == 150
    assert sum(body["text"].count("overdue in agent-") for body in webhook.accepted) == 150


def test_a_webhook_is_used_only_when_both_configured_and_set(deliver, webhook, monkeypatch):
    assert deliver(Notify()) is None
    monkeypatch.delenv("LEDGER_WEBHOOK")
    assert "is not set" in deliver().error
    assert not webhook.requests


def test_a_damaged_record_of_deliveries_is_reported(deliver, crowded, webhook):
    (crowded.state / "delivered_alerts.json").write_text("{")
    assert "delivered_alerts.json is damaged" in deliver().error
    assert not webhook.requests


@pytest.mark.parametrize("key", ["webhook_env", "webhook"])
def test_an_address_in_the_config_is_refused_without_being_quoted(project, webhook, key):
    project.configure(f'[notify]\n{key} = "{webhook.address}"')
    with pytest.raises(UsageError, match="webhook_env") as caught:
        load_config(project.config_file)
    assert webhook.SECRET not in str(caught.value)
