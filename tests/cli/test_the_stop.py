"""A pause, a rollback and the live profile, against other processes, kills and a full disk."""

# ruff: noqa: F811  The fixtures are imported.

import errno
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

import pytest

from confidence_ledger import Scorer
from ledger_pipelines.clock import today
from ledger_pipelines.store import Lake
from ledger_pipelines.store.approvals import read_log
from ledger_pipelines.store.verify import verify
from tests.cli.test_profile_commands import OPEN, PAUSED, UNAPPROVED, files, project, routed  # noqa: F401
from tests.cli.test_the_live_profile import CONFIG, DAY, built, log  # noqa: F401

pytestmark = pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs kill -9")

# The command line, which sends itself a signal the first time that it touches a given path.
SIGNALLED = """
import os, sys
from ledger_pipelines.cli import cli

number, event, part = int(sys.argv.pop(1)), sys.argv.pop(1), [sys.argv.pop(1)]

def watch(seen, arguments):
    if part and seen == event and part[0] in str(arguments):
        part.clear()
        os.kill(os.getpid(), number)

sys.addaudithook(watch)
cli()
"""


def signalled(number, event, part, *arguments):
    return [sys.executable, "-c", SIGNALLED, str(int(number)), event, part, *arguments]


def killed(event, part, *arguments):
    process = subprocess.run(signalled(signal.SIGKILL, event, part, *arguments))
    assert process.returncode == -signal.SIGKILL


@contextmanager
def stopped(event, part, *arguments):
    """A command that stands still for as long as the block lasts, and then ends well."""
    with subprocess.Popen(signalled(signal.SIGSTOP, event, part, *arguments)) as process:
        assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1])
        try:
            yield
        except BaseException:
            process.kill()
            raise
        process.send_signal(signal.SIGCONT)
        assert process.wait(120) == 0


def pause():
    """Pauses from a process of its own, which fails if it waits or loads a heavy library."""
    code = (
        "import sys; from ledger_pipelines.cli import cli; cli(standalone_mode=False);"
        "assert not {'polars', 'duckdb', 'numpy'} & set(sys.modules)"
    )
    subprocess.run(
        [sys.executable, "-c", code, "profile", "pause", "reader"], check=True, timeout=30
    )
    assert routed("latest") == routed("approved") == PAUSED


def assert_still_paused():
    assert routed("latest") == routed("approved") == PAUSED
    assert verify(Lake("lake")) == []


@pytest.mark.parametrize(
    "moment", ["draft-2026-03-21/manifest.json", "draft-2026-03-22/manifest.json"]
)
def test_a_backfill_neither_delays_nor_undoes_a_pause(project, moment):
    """At the second moment the new profiles are made, and only wait to be put in place."""
    project("profile", "approve")
    scorers = [Scorer.load(f"lake/{folder}/profile.json") for folder in ("latest", "approved")]
    with stopped("open", moment, "backfill", "--from", "2026-03-21", "--to", "2026-03-22"):
        pause()
        assert all(scorer.reload() for scorer in scorers)
        assert "reader is paused" in project("profile", "list").output
    assert_still_paused()
    assert json.loads(Path("lake/latest/profile.json").read_text())["as_of"] == "2026-03-22"
    assert all(scorer.reload() for scorer in scorers)


def test_a_hanging_webhook_delays_no_pause_and_no_rollback(project, monkeypatch):
    project("profile", "approve")
    Path("ledger.toml").write_text(f'{CONFIG}\n[notify]\nwebhook_env = "HOOK"')
    log(Path("logs/second.csv"), "liar", 200)
    Path("logs/second.csv").write_text(Path("logs/second.csv").read_text().replace(",1,h", ",0,h"))
    with socket.create_server(("127.0.0.1", 0)) as hook:
        monkeypatch.setenv("HOOK", f"http://127.0.0.1:{hook.getsockname()[1]}/")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        hook.settimeout(120)
        with subprocess.Popen([sys.executable, "-m", "ledger_pipelines", "run", *DAY]) as run:
            try:
                with hook.accept()[0]:
                    pause()
                    project("profile", "rollback")
                    assert run.poll() is None
            finally:
                run.kill()
    assert_still_paused()


def test_a_run_that_was_killed_as_it_published_does_not_undo_a_later_pause(project):
    project("profile", "approve")
    killed("os.rename", "approved/log.json", "run", "--as-of", "2026-03-22")
    pause()
    project("run", "--as-of", "2026-03-23")
    assert_still_paused()


def test_an_erasure_does_not_undo_a_pause(project):
    rows = [f"e{n},reader,pay,95,2026-03-20,1,human,ann@example.com\n" for n in range(40)]
    header = "id,agent_id,task_type,claimed_confidence,decided_at,correct,verifier,customer\n"
    Path("logs/second.csv").write_text(header + "".join(rows))
    project("run", *DAY)
    project("profile", "approve")
    with stopped("open", "report.html", "erase", "--where", "customer=ann@example.com", "--yes"):
        pause()
    assert_still_paused()


def test_every_publication_is_newer_and_equal_content_keeps_its_version(project):
    path = Path("lake/approved/profile.json")
    project("profile", "approve")
    scorer, first = Scorer.load(path), path.read_bytes()
    project("run", *DAY)
    assert path.read_bytes() == first
    shutil.copytree("lake", "backup", symlinks=True)
    seen = [first]
    for action in (["pause", "reader"], ["resume"], ["rollback"]):
        project("profile", *action)
        assert scorer.reload() and scorer.profile_version != json.loads(seen[-1])["version"]
        seen.append(path.read_bytes())
    assert json.loads(seen[2])["version"] == json.loads(first)["version"]
    for older in seen[:-1]:
        path.write_bytes(older)
        assert not scorer.reload()
    shutil.rmtree("lake")
    Path("backup").rename("lake")
    project("profile", "pause", "reader")
    assert scorer.reload()


@pytest.mark.parametrize("moment", ["journal.json", "approved/profile.json", "report"])
def test_a_killed_rollback_that_is_repeated_undoes_one_approval(project, moment):
    """It dies before its commit, in it, and after it but before it knows that it has said so."""
    project("profile", "approve")
    log(Path("logs/second.csv"), "writer", 600)
    project("run", *DAY)
    project("profile", "approve")
    if moment == "report":
        killed("os.remove", "unreported_rollback", "profile", "rollback")
    else:
        killed("os.rename", moment, "profile", "rollback")
    said = project("profile", "rollback").output
    assert ("was interrupted" in said) == (moment != "journal.json")
    assert (routed("approved"), routed("approved", "writer")) == (OPEN, UNAPPROVED)
    project("profile", "rollback")
    assert read_log(Lake("lake")).approvals() == []


@pytest.fixture
def ungraded(project):
    rows = [f"u{n},reader,pay,95,{today()}T00:00:00Z,ann\n" for n in range(40)]
    header = "id,agent_id,task_type,claimed_confidence,decided_at,customer\n"
    Path("logs/second.csv").write_text(header + "".join(rows))
    project("run", *DAY)
    return project


@pytest.mark.parametrize("moment", ["journal.json", "sheet.csv"])
def test_a_killed_export_leaves_no_sheet_without_its_draw(ungraded, moment):
    killed("os.rename", moment, "review", "export", "--limit", "9", "--out", "sheet.csv")
    assert not Path("sheet.csv").exists()
    assert (
        Path("lake/draws").exists() and any(Path("lake/draws").iterdir())
    ) or moment != "sheet.csv"
    ungraded("review", "export", "--limit", "9", "--out", "sheet.csv")
    assert Path("sheet.csv").exists() and any(Path("lake/draws").iterdir())


def test_on_a_full_disk_nothing_is_done_and_the_command_says_so(ungraded, monkeypatch):
    def full(path, content, write=Path.write_bytes):
        if "incoming" in str(path):
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, content)

    def stored():
        kept = {path: content for path, content in files().items() if content}
        return {path: kept[path] for path in kept if not {"staging", "incoming"} & {*path.parts}}

    ungraded("profile", "approve")
    for arguments in (
        ["profile", "pause", "reader"],
        ["profile", "resume"],
        ["profile", "rollback"],
        ["review", "export", "--limit", "9", "--out", "sheet.csv"],
        ["erase", "--where", "customer=ann", "--yes"],
    ):
        before = stored()
        with monkeypatch.context() as patch:
            patch.setattr(Path, "write_bytes", full)
            said = ungraded(*arguments, status=1).output
        assert "Nothing was done" in said and "try again" in said and stored() == before
        ungraded(*arguments)
        assert stored() != before


def test_a_one_off_flag_does_not_change_the_live_profile(project):
    before = files()
    for flags, remedy in [
        (["--exact"], "`exact = true`"),
        (["--decisions", "logs", "--exact"], "`exact = true`"),
        (["--decisions", "logs/first.csv", "--exact"], "`exact = true`"),
        (["--window-days", 7], "`window_days = 7`"),
        (["--set", "verifier=human"], '`set = { verifier = "human" }`'),
        (["--column", "agent_id=task_type"], '`columns = { agent_id = "task_type" }`'),
        (["--wrong", "1"], '`wrong = ["1"]`'),
        (["--scale", "1"], "`scale = 1`"),
    ]:
        assert remedy in project("run", *DAY, *flags, status=2).output
    project("backfill", "--from", DAY[1], "--to", DAY[1], "--window-days", 7, status=2)
    project("run", *DAY, "--exact", "--dry-run")
    assert files() == before


def test_a_day_that_has_not_come_is_not_published_and_dates_no_row(project):
    paths = [Path(f"lake/{folder}/profile.json") for folder in ("latest", "approved")]
    before = [path.read_bytes() for path in paths]
    Path("logs/second.csv").write_text("agent_id,claimed_confidence,correct\nwriter,95,1\n")
    assert "has not come" in project("run", "--as-of", today() + timedelta(days=365)).output
    assert [path.read_bytes() for path in paths] == before
    project("run")
    groups = json.loads(paths[0].read_text())["groups"]
    assert [each["graded_count"] for each in groups if each["agent_id"] == "writer"] == [1]
