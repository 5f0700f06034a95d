"""Publishing, pruning and verifying, on drafts of a few rows that no job had to build."""

import contextlib
import errno
import itertools
import json
import os
import pickle
import shutil
import tempfile
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from pathlib import Path

import duckdb
import polars as pl
import pytest

from confidence_ledger.decoding import profile_version
from ledger_pipelines import clock, connect
from ledger_pipelines.config.operations import Retention
from ledger_pipelines.errors import UsageError
from ledger_pipelines.store import Lake, journal, publishing
from ledger_pipelines.store.builds import BuildFacts, all_builds, read_manifest
from ledger_pipelines.store.profiles import StoredProfiles
from ledger_pipelines.store.publishing import becomes_latest, publish, restore_links
from ledger_pipelines.store.verify import verify

RELEASED = Path(__file__).parents[1] / "release/format_1/lake"
PROFILE = json.loads((RELEASED / "latest/profile.json").read_bytes())


def day(ago):
    return date(2026, 3, 31) - timedelta(days=ago)


def put(lake, as_of, value=1, history_tables=("small", "other"), **retention):
    """Publishes a day whose tables all hold `value`. Only `latest` has the table `large`."""
    is_latest = becomes_latest(lake, as_of, clock.today())
    profile = PROFILE | {"as_of": str(as_of)}
    profile["version"] = profile_version(profile)
    facts = BuildFacts(
        as_of=as_of,
        fingerprint="f",
        window_start=None,
        window_end=as_of,
        decisions_before_window=0,
        decisions_after_day=0,
        profile_version=profile["version"] if is_latest else None,
        config={},
        batches=[],
        history_tables=list(history_tables),
    )
    with lake.scratch() as scratch:
        draft = scratch / "build"
        for table in [*history_tables, *["large"] * is_latest]:
            (draft / table).mkdir(parents=True)
            rows = pl.DataFrame({"as_of": [as_of], "value": [value]})
            rows.write_parquet(draft / table / f"{uuid.uuid4().hex}.parquet")
        if is_latest:
            (draft / "profile.json").write_text(json.dumps(profile))
        return publish(lake, draft, facts, Retention(**retention))


@pytest.fixture
def lake(tmp_path):
    return Lake(tmp_path / "lake")


@pytest.fixture(params=["links", "no links"])
def any_file_system(request, monkeypatch):
    def refuse(*arguments, **options):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    if request.param == "no links":
        monkeypatch.setattr(Path, "symlink_to", refuse)
    return request.param


def latest_day(lake):
    return read_manifest(lake.latest).as_of


def history(lake, table="small"):
    """Read as a user would, with no code of ours."""
    return sorted(pl.read_parquet(lake.history / table / "*/*.parquet").rows())


def test_an_old_day_joins_the_history_once_and_leaves_latest_alone(lake, any_file_system):
    put(lake, day(0), 1)
    newest = put(lake, day(0), 2)
    for value in (3, 4):
        put(lake, day(5), value)
    assert history(lake) == [(day(5), 4), (day(0), 2)]
    assert latest_day(lake) == day(0)
    assert lake.latest.is_symlink() == (any_file_system == "links")
    assert newest.table("large").rows() == [(day(0), 2)]
    assert dict(StoredProfiles(lake)) == {newest.manifest().profile_version: newest.profile()}
    assert verify(lake) == []


def test_a_table_that_a_rebuild_lacks_leaves_that_day(lake):
    for ago in (1, 0):
        put(lake, day(ago))
    put(lake, day(0), history_tables=["small"])
    assert history(lake, "other") == [(day(1), 1)]


def test_latest_leaves_a_day_that_has_not_come(lake):
    put(lake, clock.today() + timedelta(days=400))
    put(lake, day(0))
    assert latest_day(lake) == day(0)


def test_only_a_version_that_could_be_ours_becomes_a_path(lake):
    version = put(lake, day(0)).manifest().profile_version
    profiles = pickle.loads(pickle.dumps(StoredProfiles(lake)))
    assert list(profiles) == [version]
    for logged in ("../latest/profile", f"./{version}", f"{version}\n", "\0", "", "abc", None):
        assert profiles.get(logged) is None


def test_a_crash_at_any_step_publishes_the_whole_day_or_nothing(lake, crashes, any_file_system):
    for ago in (9, 1, 0):
        put(lake, day(ago), 1)
    with crashes(lake.root) as copies:
        put(lake, day(0), 2, history_days=3, replaced_builds=1)
    endings = set()
    for target, root in copies:
        crashed = Lake(root)
        if any_file_system == "links" or target != "latest":
            seen = pl.read_parquet(crashed.latest / "*/*.parquet")["value"].to_list()
            assert seen in ([1] * 3, [2] * 3), target
            # `latest` is switched last.
            assert seen[0] == 1 or history(crashed)[-1] == history(crashed, "other")[-1]
        assert verify(crashed) == [], target
        [value] = set(pl.read_parquet(crashed.latest / "*/*.parquet")["value"])
        assert history(crashed)[-1] == history(crashed, "other")[-1] == (day(0), value), target
        endings.add((value, len(history(crashed))))
    assert endings == {(1, 3), (2, 3), (2, 2)}


def test_a_history_that_was_deleted_after_a_crash_blocks_no_run(lake, crashes):
    with crashes(lake.root, lambda target: target.startswith("history")) as copies:
        put(lake, day(0))
    crashed = Lake(copies[0][1])
    shutil.rmtree(crashed.history)
    put(crashed, day(0), 2)
    assert (history(crashed), verify(crashed)) == ([(day(0), 2)], [])


def test_a_full_disk_at_any_step_leaves_latest_and_the_next_run_finishes(tmp_path, monkeypatch):
    def fail_once(point, rename, count):
        def call(*arguments, **options):
            if next(count) == point:
                raise OSError(errno.ENOSPC, "No space left on device")
            return rename(*arguments, **options)

        return call

    for point in itertools.count():
        lake, count = Lake(tmp_path / str(point)), itertools.count()
        put(lake, day(5))
        with monkeypatch.context() as patch, contextlib.suppress(OSError):
            for name in ("rename", "replace"):
                patch.setattr(os, name, fail_once(point, getattr(os, name), count))
            put(lake, day(0))
            break
        assert latest_day(lake) == day(5)
        put(lake, day(0), 2)
        assert history(lake) == [(day(5), 1), (day(0), 2)]
        assert verify(lake) == []
    assert point >= 10


def test_a_day_that_the_first_release_left_half_linked_is_finished(tmp_path, any_file_system):
    lake = Lake(shutil.copytree(RELEASED, tmp_path / "lake", symlinks=True))
    old = put(lake, day(0), 1)
    put(lake, day(0), 2)
    # One link is not made yet, and another is still on the build before.
    (lake.history / "alerts/2026-01-31").unlink()
    with lake.scratch() as scratch:
        stale = (lake.history / "small" / str(day(0)), old.path / "small", old.path / "small")
        journal.commit(lake.root, [publishing.point(*stale, scratch)])
    for folder in ("unlinked", "builds/2026-01-31-abc"):
        (lake.staging / folder).mkdir(parents=True)
    (lake.staging / "unlinked/2026-01-31").touch()
    [problem] = verify(lake)
    assert "2 links" in problem
    restore_links(lake)
    put(lake, day(1))
    assert (lake.history / "alerts/2026-01-31").is_dir()
    assert history(lake)[-1] == (day(0), 2)
    assert verify(lake) == []
    assert {path.name for path in lake.staging.iterdir()} <= {"scratch"}


def test_a_journal_of_the_first_release_is_finished(tmp_path):
    lake = Lake(shutil.copytree(RELEASED, tmp_path / "lake", symlinks=True))
    [outcomes] = (f.relative_to(lake.root) for f in lake.root.glob("outcomes/**/*.parquet"))
    renames = [
        ["ledger/incoming/new-0", outcomes.as_posix()],
        ["ledger/incoming/manifest", "ledger/manifest.json"],
    ]
    (lake.root / "ledger/incoming").mkdir()
    for origin, target in renames:
        (lake.root / target).rename(lake.root / origin)
    (lake.root / "ledger/incoming/journal.json").write_text(json.dumps(renames))
    assert verify(lake) == []
    assert connect(lake.root).sql("select count(*) from outcomes").fetchall() == [(600,)]


def test_verify_names_a_damaged_journal(lake):
    put(lake, day(0))
    (lake.root / "ledger/incoming").mkdir()
    (lake.root / "ledger/incoming/journal.json").write_text("[[")
    [problem] = verify(lake)
    assert "journal.json is damaged" in problem


def test_retention_prunes_builds_and_never_the_ledger_or_profiles(tmp_path):
    lake = Lake(shutil.copytree(RELEASED, tmp_path / "lake", symlinks=True))
    for ago in (5, 2, 1, 1, 0):
        put(lake, day(ago), history_days=3, replaced_builds=1)
    assert [as_of for as_of, _ in history(lake)] == [day(2), day(1), day(0)]
    assert [bool(build.files("large")) for build in all_builds(lake)] == [False, True, True]
    assert len(StoredProfiles(lake)) == 5
    assert connect(lake.root).sql("select count(*) from decisions").fetchall() == [(612,)]
    assert verify(lake) == []


def test_a_mistyped_year_prunes_no_history(lake):
    future = clock.today() + timedelta(days=400)
    for as_of in (day(2), day(1), future, future, day(0)):
        put(lake, as_of, history_days=30)
    assert len(history(lake)) == 4


@pytest.mark.parametrize("keep_links", [True, False])
def test_a_copied_lake_carries_on(lake, tmp_path, keep_links):
    put(lake, day(5), 1)
    moved = Lake(shutil.copytree(lake.root, tmp_path / "x=9/it's [1] $here", symlinks=keep_links))
    shutil.rmtree(lake.root)
    assert verify(moved) == []
    put(moved, day(0), 2)
    rows = connect(moved.root).sql("select value from history.small order by as_of")
    assert rows.fetchall() == [(1,), (2,)]


@pytest.mark.parametrize("left", [lambda path: None, Path.mkdir, Path.touch])
def test_links_that_a_copy_lost_are_one_problem_and_come_back(lake, left):
    for ago in (1, 0, 5):
        build = put(lake, day(ago), ago)
    for link in [lake.latest, *lake.history.glob("*/*")]:
        link.unlink()
        left(link)
    [problem] = verify(lake)
    assert "7 links" in problem
    assert not becomes_latest(lake, day(1), clock.today())
    build.files("other")[0].write_bytes(b"")
    assert "is cut short" in verify(lake)[0]
    restore_links(lake)
    assert latest_day(lake) == day(0)
    assert history(lake) == [(day(5), 5), (day(1), 1), (day(0), 0)]
    assert len(verify(lake)) == 1


@contextlib.contextmanager
def read_only(root):
    """Root may write anywhere, so it acts as an ordinary user meanwhile."""
    paths, user = [root, *root.rglob("*")], os.geteuid()
    for path in paths:
        path.chmod(0o555)
    os.seteuid(user or 65534)
    try:
        with pytest.raises(PermissionError):
            (root / "probe").touch()
        yield
    finally:
        os.seteuid(user)
        for path in paths:
            path.chmod(0o755)


@pytest.mark.parametrize("has_lock_file", [True, False])
def test_a_read_only_copy_verifies(has_lock_file):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        lake = Lake(shutil.copytree(RELEASED, Path(folder, "lake"), symlinks=True))
        if has_lock_file:
            lake.state.mkdir()
            (lake.state / "writer.lock").touch()
        with read_only(lake.root):
            assert verify(lake) == []
        next(lake.root.glob("outcomes/*.parquet")).write_bytes(b"")
        with read_only(lake.root):
            assert "is cut short" in verify(lake)[0]
        (lake.root / "ledger/incoming").mkdir()
        (lake.root / "ledger/incoming/journal.json").write_text("[]")
        with read_only(lake.root):
            assert ["needs write access" in problem for problem in verify(lake)] == [True]


def test_verify_names_each_damaged_file(lake):
    build = put(lake, day(0))
    gone, cut, altered = (build.files(name)[0] for name in ("large", "other", "small"))
    gone.unlink()
    cut.write_bytes(cut.read_bytes()[:-9])
    altered.write_bytes(altered.read_bytes()[::-1])
    shutil.copy(altered, altered.with_name("stray.parquet"))
    problems = "\n".join(verify(lake))
    for expected in (
        f"latest/large/{gone.name} is missing",
        f"latest/other/{cut.name} is cut short",
        f"history/small/{day(0)}/{altered.name} was altered",
        "stray.parquet is in no manifest",
    ):
        assert expected in problems


def test_a_folder_that_holds_other_things_is_not_taken_over(tmp_path):
    (tmp_path / "history").mkdir()
    with pytest.raises(UsageError, match="already holds history"):
        Lake(tmp_path).prepare()


def test_a_reader_gets_one_build_or_an_error_while_latest_is_switched(lake):
    builds = [put(lake, day(5), 1), put(lake, day(0), 2)]
    stop = threading.Event()

    def switch():
        with lake.scratch() as scratch:
            for build in itertools.cycle(builds):
                step = publishing.point(lake.latest, build.path, build.path, scratch)
                journal.commit(lake.root, [step])
                if stop.wait(0.005):
                    return

    answers, reader = set(), duckdb.connect()
    with ThreadPoolExecutor(1) as pool:
        switching = pool.submit(switch)
        for _ in range(300):
            with contextlib.suppress(duckdb.IOException):
                found = reader.execute("from read_parquet(?)", [f"{lake.latest}/large/*.parquet"])
                answers.add(tuple(found.fetchall()))
        stop.set()
        switching.result()
    assert answers == {((day(5), 1),), ((day(0), 2),)}
