"""A marker in every free-text cell reaches nothing that is mailed, posted or exported."""

import csv
import json
import shlex
import shutil
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import pytest
from click.testing import CliRunner

from confidence_ledger import Scorer
from confidence_ledger.profile import slice_digest
from ledger_pipelines.cli import cli
from ledger_pipelines.store.scrubbing import find
from tests.orchestration.test_dagster_runs import BRIEFLY, materialised, nightly

MARK = "PRIVATE"
CASES = Path(__file__).parents[1] / "cases" / "private-text"


@pytest.fixture
def run(project, webhook, request):
    """Runs the job. After a failure the project, the output and the posts are kept."""
    failures, outputs = request.session.testsfailed, []

    def run(*arguments):
        ran = project.command("run", *arguments)
        outputs.append(f"Exit status {ran.exit_code} at {datetime.now(UTC)}\n{ran.output}")
        return ran

    yield run
    if request.session.testsfailed > failures:
        # Pytest deletes its own folders a few runs later.
        kept = Path(tempfile.mkdtemp(prefix="nothing-private-leaves-"))
        shutil.copytree(project.folder, kept / "project", symlinks=True)
        (kept / "output.txt").write_text("\n".join(outputs))
        (kept / "posts.json").write_text(json.dumps([body for *_, body in webhook.requests]))
        pytest.fail(f"The evidence is in {kept}.\n" + "\n".join(outputs), pytrace=False)


def _decisions(project):
    good = {"agent_id": "a", "claimed_confidence": 0.9, "decided_at": project.at(3)}
    spare = {"question": f"{MARK} q", "hold_reason": f"{MARK} h"}
    rows = [
        {"id": f"{MARK}-{n}", "item_id": f"{MARK}-item-{n // 3}", **good, **spare}
        | {"due_at": project.at(2)}
        for n in range(300)
    ]
    fields = ["claimed_confidence", "decided_at", "due_at", "signals", "abstained", "slices"]
    fields += ["review_drawn", "review_probability", "calibrated_confidence"]
    fields += ["claimed_confidence_scale"]
    faults = [{"id": f"{MARK}-{field}", **good, field: f"{MARK} cell"} for field in fields]
    faults += [{**rows[0], "claimed_confidence": 0.1}, {"id": "x", **good, "agent_id": MARK * 99}]
    faults += [{"id": "y", **good, "signals": {"s": MARK}}]
    return rows, faults


def _outcomes(project):
    good = {"correct": False, "resolved_at": project.at(2), "notes": f"{MARK} note"}
    rows = [{"decision_id": f"{MARK}-{n}", "run_id": MARK, **good} for n in range(200)]
    rows += [{"decision_id": f"{MARK}-nobody", **good}]
    fields = ("correct", "resolved_at", "verifier")
    return rows, [{"decision_id": f"{MARK}-1", **good, field: f"{MARK} cell"} for field in fields]


@pytest.mark.parametrize("style", ["json", "slack"])
def test_no_cell_leaves_the_lake(project, webhook, style, run):
    project.configure(f'[notify]\nwebhook_env = "LEDGER_WEBHOOK"\nformat = "{style}"')
    project.configure("[alerts]\nmax_quarantined_share = 0.0001")
    files = []
    # Only a source's worst fault is shown, so each fault gets a source of its own.
    for kind, (rows, faults) in (
        ("decisions", _decisions(project)),
        ("outcomes", _outcomes(project)),
    ):
        project.write(kind, rows)
        for number, fault in enumerate(faults if style == "json" else faults[:1]):
            path = project.folder / f"{kind}-{number}.jsonl"
            path.write_text("".join(f"{json.dumps(row)}\n" for row in (*rows[1:30], fault)))
            files.append((kind, path))
    (broken := project.folder / "broken.jsonl").write_text(f'{{"id": "{MARK}", {MARK}\n')
    with (unnamed := project.folder / "unnamed.csv").open("w") as file:
        csv.writer(file).writerows([[MARK, f"{MARK} two"], [MARK, "0.5"]])
    copied = shutil.copytree(CASES, project.folder / "cases").iterdir()
    for kind, path in [*files, *(("decisions", each) for each in (broken, unnamed, *copied))]:
        project.configure(f'[[sources]]\nkind = "{kind}"\npath = {json.dumps(str(path))}')

    ran = run()
    assert ran.exit_code == 4
    assert project.table("latest/data_quality")["problem"].str.contains(MARK).sum() >= 3
    posted = json.dumps(webhook.accepted)
    assert "shifted.csv, line 3" in posted
    assert MARK.lower() not in posted.lower()
    for name in ("report.html", "metrics.prom", "profile.json"):
        assert MARK not in (project.lake.root / "latest" / name).read_text(), name


def test_no_cell_reaches_dagsters_history(project, capfd):
    (project.folder / "records/decisions/odd.csv").write_text(f"who,what\n{MARK},{MARK} two\n")
    failed = nightly(project, 1, "decisions")
    rows, faults = _decisions(project)
    project.write("decisions", [*rows, faults[0]])
    built = nightly(project, 1, "decisions", "rejected", "data_quality", "published")
    assert not failed.success and built.success
    assert MARK in project.table("latest/data_quality")["problem"].str.join()[0]
    assert project.table("rejected").height == 1
    for kept in (str(failed.all_events), str(built.all_events), capfd.readouterr().err):
        assert "odd.csv" in kept and MARK not in kept


CUSTOMER = f"{MARK}@example.com"


def _work_with_a_bad_customer(project):
    project.configure('[notify]\nwebhook_env = "LEDGER_WEBHOOK"')
    for customer, count, right in ((f"{MARK}-fine", 900, 895), (CUSTOMER, 100, 50)):
        project.grade(project.decide("a", count, slices={"customer": customer}), right)


def _published(project):
    files = [project.lake.latest / name for name in ("report.html", "metrics.prom")]
    files += [*project.lake.profiles.iterdir(), project.lake.approved / "profile.json"]
    return "".join(path.read_text() for path in files)


def test_a_slice_value_stays_in_the_lake_and_is_still_held(project, webhook, run):
    _work_with_a_bad_customer(project)
    shown = materialised(nightly(project, 1, *BRIEFLY, "alerts", "actions"))
    run()
    project.command("profile", "approve")
    [alert] = [a for body in webhook.accepted for a in body["alerts"] if a["kind"] == "bad_slice"]
    posted = json.dumps(webhook.accepted)
    assert "one value of `customer`" in alert["message"]
    assert "one value of <code>customer</code>" in _published(project)
    assert "one value of" in str(shown)
    for text in (posted, str(shown), _published(project)):
        assert MARK.lower() not in text.lower()
    assert slice_digest(CUSTOMER) not in posted + (project.lake.latest / "report.html").read_text()

    _, *words = shlex.split(alert["message"].partition("To see which: ")[2])
    assert CUSTOMER in CliRunner().invoke(cli, words).output
    scorer = Scorer.load(project.lake.approved / "profile.json")
    score = scorer.score("a", raw=0.8, slices={"customer": f" {CUSTOMER.swapcase()}"})
    assert score.hold == "slice" and MARK.lower() not in score.reason.lower()
    assert scorer.score("a", raw=0.8, slices={"customer": "other"}).hold != "slice"

    assert any("as the hash" in place for place in find(project.lake, CUSTOMER))
    erased = project.command("erase", "--where", f"customer={CUSTOMER}", "--yes", "--json")
    assert json.loads(erased.stdout)["remains"] == []
    assert slice_digest(CUSTOMER) not in _published(project)
    for folder in (project.lake.latest, project.lake.approved):
        score = Scorer.load(folder / "profile.json").score(
            "a", raw=0.8, slices={"customer": CUSTOMER}
        )
        assert score.zone == "human_review"
    assert project.command("verify").exit_code == 0


def test_a_value_is_named_only_while_the_config_allows(project, webhook, run):
    _work_with_a_bad_customer(project)
    hiding = project.config_file.read_text()
    project.configure('[report]\nshow_slices = ["customer"]')
    run("--as-of", project.day(1))
    assert CUSTOMER in json.dumps(webhook.accepted)
    assert CUSTOMER in (project.lake.latest / "report.html").read_text()
    assert MARK not in (project.lake.latest / "profile.json").read_text()

    # Yesterday's alert closes, and neither the report nor the webhook repeats its value.
    project.config_file.write_text(hiding)
    webhook.accepted.clear()
    run()
    assert MARK not in json.dumps(webhook.accepted) + _published(project)
    assert {("new", "bad_slice", "a"), ("resolved", "bad_slice", "a")} <= set(webhook.heard())
