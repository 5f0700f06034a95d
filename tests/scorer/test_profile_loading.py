import json
import sys
import threading

import pytest

from confidence_ledger import ProfileError, Scorer
from confidence_ledger.decoding import profile_version


def test_a_missing_profile_is_named(tmp_path):
    with pytest.raises(ProfileError, match=r"nowhere\.json cannot be read.*use Scorer\(\)"):
        Scorer.load(tmp_path / "nowhere.json")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "not JSON"),
        (lambda data: data[:200], "not JSON"),
        (lambda data: b"\xff\xfe\xfa", "not JSON"),
        (lambda data: b"[" * 100_000, "not JSON"),
        (lambda data: b"[]", "states no profile format"),
        (lambda data: b'{"format": 1}', "lacks 'version'"),
        (lambda data: data.replace(b"0.93", b"0.13"), "does not match its version"),
        (lambda data: b'{"format": 4}', "has format 4, and this scorer reads formats 1 to 3"),
    ],
)
def test_damage_fails_a_load_but_not_a_reload(write_profile, caplog, damage, message):
    path = write_profile()
    scorer = Scorer.load(path)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ProfileError, match=message):
        Scorer.load(path)
    assert scorer.reload() is False
    assert message in caplog.text
    assert scorer.score("reader", "totals", raw=0.95).zone == "auto_approve"


@pytest.mark.parametrize(
    "change",
    [
        {"calibrator": {"knots_x": [0.9, 0.1], "knots_y": [0.1, 0.9]}},
        {"calibrator": {"knots_x": [0.1, 0.9], "knots_y": [0.1]}},
        {"floors": {"auto_approve": 93}},
        {"weights": {"a": -1}},
        {"last_outcome_at": "last week"},
        {"new_record_from": "tomorrow"},
        {"signals": [1]},
        {"blocked_by": ["recent_errors"]},
        {"other_versions": [{"agent_version": "v2"}]},
    ],
)
def test_a_wrongly_written_group_is_refused(write_profile, change):
    with pytest.raises(ProfileError, match="is damaged"):
        Scorer.load(write_profile(**change))


def test_layout_and_unknown_keys_do_not_matter(write_profile):
    path = write_profile({"policy": {"later": 1}, "later": 1}, later=1)
    document = json.loads(path.read_text())
    path.write_text(json.dumps(dict(reversed(document.items())), indent=2), encoding="utf-8-sig")
    assert Scorer.load(path).profile_version == document["version"]
    assert profile_version(document | {"later": 2}) != document["version"]


def test_reload_follows_a_moved_link_from_any_folder(write_profile, tmp_path, monkeypatch):
    for name, count in (("old", 60), ("new", 70)):
        (tmp_path / name).mkdir()
        write_profile(graded_count=count).rename(tmp_path / name / "profile.json")
    (tmp_path / "latest").symlink_to("old")
    monkeypatch.chdir(tmp_path)
    scorer = Scorer.load("latest/profile.json")
    (tmp_path / "latest").unlink()
    (tmp_path / "latest").symlink_to("new")
    monkeypatch.chdir(tmp_path / "old")
    assert scorer.reload() is True
    assert scorer.score("reader", "totals", raw=0.9).graded_count == 70


def test_a_score_never_mixes_two_versions(write_profile):
    expected, scorer = set(), Scorer.load(write_profile())
    files = [write_profile(weights={name: 1}, graded_count=ord(name)).read_text() for name in "ab"]
    path = write_profile()

    def observe():
        score = scorer.score("reader", "totals", {"a": 0.2, "b": 0.95})
        return score.profile_version, score.raw, score.graded_count, score.zone

    def publish(number):
        path.write_text(files[number % 2])
        scorer.reload()

    for number in range(2):
        publish(number)
        expected.add(observe())
    reloader = threading.Thread(target=lambda: [publish(number) for number in range(100)])
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        reloader.start()
        seen = {observe()}
        while reloader.is_alive():
            seen.add(observe())
    finally:
        sys.setswitchinterval(interval)
    assert len(expected) == 2
    assert seen <= expected


def test_a_lesson_is_looked_up_and_never_earned(write_profile):
    lesson = {
        "confidence": 4 / 6,
        "status": "contested",
        "support_count": 3,
        "contradiction_count": 1,
        "heuristic_version": "1",
    }
    scorer = Scorer.load(write_profile({"lessons": {"7": lesson}}))
    assert str(scorer.lesson(7)) == "67% (UNEARNED, contested, 3 for, 1 against)"
    assert scorer.lesson("007") is None
