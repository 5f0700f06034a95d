import importlib

import pytest


@pytest.fixture
def raised(ledger):
    """Runs one file of rules on the ledger, building only the tables that it reads."""

    def check(topic, kind=None, as_of=ledger.DAY):
        rule = importlib.import_module(f"ledger_pipelines.models.alerts.{topic}")
        alerts = rule.check(ledger.build(as_of, *rule.INPUTS))
        return [alert for alert in alerts if kind in (None, alert.kind)]

    return check
