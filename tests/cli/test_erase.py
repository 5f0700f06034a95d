"""A marker is planted, erased, and sought in every byte and every Parquet cell of the lake."""

import csv
import hashlib
import json
import shutil
from datetime import date
from pathlib import Path

import polars as pl
import pytest

from confidence_ledger.decoding import profile_version, read_profile
from ledger_pipelines.config import Config
from ledger_pipelines.config.sources import Source
from ledger_pipelines.ingest import ingest
from ledger_pipelines.store import Lake, ledger
from ledger_pipelines.store.profiles import StoredProfiles

# All of the customer's text has the marker, and only one of those texts is given to the command.
MARKER = "Zq7x"
VALUE = f"zoë.{MARKER}@example.com"
ERASE = ("erase", "--where", f"customer={VALUE}")


def holding(text=MARKER):
    found = []
    for path in filter(Path.is_file, Path("lake").rglob("*")):
        cells = str(pl.read_parquet(path).rows()) if path.suffix == ".parquet" else ""
        if text in cells or text.encode() in path.read_bytes() or text in str(path):
            found.append(path.as_posix())
    return found


def table(name):
    return pl.read_parquet(f"lake/{name}/*.parquet")


def numbers():
    decisions = table("decisions").drop("extra", "evidence_sources").sort("id")
    return decisions.rows(), table("outcomes").drop("extra", "notes").sort(pl.all()).rows()


def write(name, rows, mode="w"):
    Path(name).parent.mkdir(exist_ok=True)
    with Path(name).open(mode, encoding="utf-8", newline="") as file:
        if name.endswith(".csv"):
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(rows)
        else:
            file.writelines(f"{json.dumps(r) if isinstance(r, dict) else r}\n" for r in rows)


def read(*names, **keys):
    kinds = {name: "outcomes" if name.startswith("outcomes") else "decisions" for name in names}
    sources = [Source(kind=k, path=str(Path(n).absolute()), **keys) for n, k in kinds.items()]
    files = ingest(Lake("lake"), Config(), sources, date(2026, 3, 31)).files
    assert not [file.refusal for file in files if file.refusal]
    assert ledger.verify(Lake("lake")) == []


def withdraw_all():
    for batch in ledger.snapshot(Lake("lake")).batches:
        ledger.withdraw(Lake("lake"), batch)


def decision(n, **fields):
    own = MARKER if n < 4 else "other"
    return {
        "id": f"d-{n}",
        "agent_id": "reader",
        "claimed_confidence": 60 + n % 40,
        "decided_at": f"2026-03-01T10:{n % 60:02}:00Z",
        "customer": VALUE if n < 4 else f"c{n}@example.com",
        "question": f"Where is {own} parcel {n}?",
        "item_id": "shared-page" if n in (3, 4) else f"{own}-page-{n // 2}",
        "slices": {"street": f"{own} lane", "language": "th"},
        "evidence_sources": ["ocr", f"{own}-file"],
        "agent_version": "v7",
    } | fields


def outcome(n, **fields):
    own = MARKER if n < 4 else "other"
    plain = {"decision_id": f"d-{n}", "correct": n % 3 > 0, "resolved_at": "2026-03-02T10:00:00Z"}
    return plain | {"notes": f"Rang {own}", "ticket": f"{own}-{n}"} | fields


def graded(n):
    row = {
        key: decision(n)[key] for key in ("agent_id", "claimed_confidence", "customer", "question")
    }
    return row | {"correct": n % 3 > 0, "notes": outcome(n)["notes"]}


@pytest.fixture
def logs(command):
    bad = [decision(1, id="bad", claimed_confidence=VALUE), json.dumps(decision(2))[:-9]]
    write("decisions/a.jsonl", [*map(decision, range(40)), *bad])
    write("outcomes/a.jsonl", [*map(outcome, range(40)), outcome(1, correct=f"{MARKER}?")])


def test_the_text_leaves_every_file_and_no_reading_brings_it_back(command, logs):
    run = ("run", "--decisions", "decisions", "--outcomes", "outcomes", "--as-of")
    command(*run, "2026-03-30")
    command(*run, "2026-03-31")
    Path("lake/staging/old").write_text(VALUE)
    Path("lake/state", f"{0:032x}.tmp").write_text(VALUE)
    Path("lake/state/delivered_alerts.json").write_text(json.dumps({f"a/{VALUE}": {"m": VALUE}}))
    planted, before = holding(), numbers()
    contents = {path: path.read_bytes() for path in Path("lake").rglob("*.parquet")}
    folders = {"decisions", "outcomes", "rejected", "ledger", "builds", "staging", "state"}
    assert {path.split("/")[1] for path in planted} == folders

    assert "4 decisions, 4 outcomes and 3 quarantined lines" in command(*ERASE).output
    assert holding() == planted
    said = command(*ERASE, "--yes").output
    assert "none holds the value" in said and "yours to erase" in said and MARKER not in said
    assert (holding(), numbers()) == ([], before)
    assert holding(hashlib.sha256(VALUE.encode()).hexdigest()[:16]) == []
    assert all(path.read_bytes() == old for path, old in contents.items() if path.exists())
    assert table("outcomes")["notes"].to_list().count("Rang other") == 36
    assert table("latest/verdicts")["evidence_sources"].null_count() == 4
    # A lost verdict is still charged to the agent that the line named.
    assert sorted(table("rejected")["raw"])[-1] == "(erased) reader"
    command("verify")
    assert "Nothing to erase" in command(*ERASE, "--yes").output

    write("decisions/a.jsonl", [decision(40)], "a")
    write("outcomes/a.jsonl", [outcome(0, resolved_at="2026-03-09T10:00:00Z")], "a")
    command(*run, "2026-03-31")
    assert holding() == []
    assert [table(name).height for name in ("decisions", "outcomes", "rejected")] == [41, 41, 3]
    Path("decisions/a.jsonl").rename("decisions/b.jsonl")
    write("decisions/copy.jsonl", Path("decisions/b.jsonl").read_text().splitlines()[::-1])
    read("decisions", "outcomes")
    assert (holding(), table("decisions").height, table("rejected").height) == ([], 41, 5)
    extras = table("decisions").sort("id")["extra"].to_list()
    withdraw_all()
    read("decisions", "outcomes")
    assert (holding(), table("decisions").sort("id")["extra"].to_list()) == ([], extras)
    withdraw_all()
    read("decisions", "outcomes", id_prefix="eu-")
    assert (holding(), table("outcomes").height) == ([], 41)


def test_logs_that_are_kept_inside_the_lake_are_reported_and_left_as_they_are(command):
    (logs := Path("lake/logs")).mkdir(parents=True)
    pl.DataFrame(map(graded, range(20))).write_parquet(logs / "first.parquet")
    (logs / "second.json").write_text(json.dumps([decision(n) for n in range(20)]))
    for name in ("notes.html", "upload.tmp"):
        (logs / name).write_text(VALUE)
    command("run", "--decisions", logs)
    before = {path: path.read_bytes() for path in logs.iterdir()}
    said = command(*ERASE, "--yes").output
    assert {path: path.read_bytes() for path in logs.iterdir()} == before
    assert "logs/first.parquet" in said
    command("run", "--decisions", logs)
    assert table("decisions").height == 40
    assert set(holding()) == {path.as_posix() for path in before}


def test_groupings_outlast_the_text_and_ids_alone_are_remembered(command):
    write("decisions/a.jsonl", [decision(n, hold="forced", hold_reason=f"r{n}") for n in range(6)])
    read("decisions")
    assert not json.loads(command(*ERASE, "--yes", "--json").stdout)["keeps_digest"]
    left = [json.loads(extra) for extra in table("decisions").sort("id")["extra"]]
    assert left[0]["item_id"] == left[1]["item_id"] != left[2].get("item_id")
    assert left[3]["item_id"] == left[4]["item_id"] == "shared-page"
    assert left[0]["slices"] == left[3]["slices"] and "th" not in left[0]["slices"].values()
    assert (left[0]["hold"], left[0]["agent_version"]) == ("forced", "v7")
    assert not {"question", "hold_reason"} & left[0].keys()
    command("erase", "--where", "id=d-4", "--yes")
    left = [json.loads(extra) for extra in table("decisions").sort("id")["extra"]]
    assert left[3]["item_id"] == left[4]["item_id"] and holding("shared-page") == []

    [memory] = Path("lake/erased").iterdir()
    memory.unlink()
    assert "is missing" in command("verify", status=1).output


def test_an_undated_graded_file_looks_neither_changed_nor_new(command):
    write("logs/run.csv", [graded(n) for n in range(12)])
    read("logs")
    before = numbers()
    command(*ERASE, "--yes")
    write("logs/run.csv", [graded(n) for n in reversed(range(12))])
    shutil.copy("logs/run.csv", "logs/copy.csv")
    read("logs")
    assert (holding(), numbers(), Path("lake/withdrawn").exists()) == ([], before, False)
    Path("logs/copy.csv").unlink()
    write("logs/run.csv", [graded(n) | {"answer": "new"} for n in range(11)])
    read("logs")
    assert (holding(), table("decisions").height) == ([], 11)
    withdraw_all()
    write("again/other.csv", [graded(n) for n in range(9)])
    read("again")
    assert (holding(), table("decisions").height) == ([], 9)


@pytest.mark.parametrize(
    ("where", "count"),
    [
        ("id=d-1", 1),
        (f"item_id={MARKER}-page-0", 2),
        (f"street={MARKER} lane", 4),
        (f"slices.street={MARKER} lane", 4),
        (f"ticket={MARKER}-1", 1),
    ],
)
def test_each_kind_of_field_finds_its_decisions_also_when_withdrawn(command, where, count):
    write("decisions/a.jsonl", [*map(decision, range(6))])
    write("outcomes/a.jsonl", [*map(outcome, range(6))])
    read("decisions", "outcomes")
    withdraw_all()
    done = json.loads(command("erase", "--where", where, "--yes", "--json").stdout)
    assert (done["decisions"], done["outcomes"]) == (count, count)
    assert holding("parcel 1?") == holding(f"{MARKER}-1") == [] != holding("parcel 5?")


def test_mistakes_are_named_and_so_is_a_value_that_stays(command):
    write("decisions/a.jsonl", [decision(0, id=VALUE), decision(5)])
    read("decisions")
    assert "'customer'?" in command("erase", "--where", "custmer=x", status=2).output
    assert "'d-5'?" in command("erase", "--where", "id=d-55", status=2).output
    assert "a field and a value" in command("erase", "--where", "customer=", status=2).output
    assert "Nothing to erase" in command("erase", "--where", "customer=it's", "--yes").output
    assert not Path("lake/erased").exists()
    remains = json.loads(command(*ERASE, "--yes", "--json").stdout)["remains"]
    assert sorted(place.partition(",")[0] for place in remains) == sorted(
        path.removeprefix("lake/") for path in holding()
    )
    assert remains[0].endswith("column id")


def test_a_profile_with_the_value_is_still_found_by_its_old_version(command, logs):
    command("run", "--decisions", "decisions", "--outcomes", "outcomes", "--as-of", "2026-03-31")
    document = json.loads(Path("lake/latest/profile.json").read_text())
    document["groups"][0]["held_slices"] = [
        {"field": "customer", "value": v} for v in (VALUE, "c9@example.com")
    ]
    document["groups"][0]["sliced"] = {"floors": {"auto_approve": 0.5}}
    document["groups"][0]["as_logged"] = {
        key: document["groups"][0][key]
        for key in ("calibrator", "earned_ranges", "floors", "sliced")
    }
    old = document["version"] = profile_version(document)
    Path(f"lake/profiles/{old}.json").write_text(json.dumps(document))
    # A copy that follows links leaves real folders in their place.
    shutil.copytree(Path("lake").rename("linked"), "lake")
    new = json.loads(command(*ERASE, "--yes", "--json").stdout)["profiles"][old]
    assert holding() == [] and read_profile(f"lake/profiles/{new}.json").version == new
    [group] = read_profile(f"lake/profiles/{new}.json").groups.values()
    # Format 2's floors for the work outside held slices must go with the slice.
    for record in (group.weighted, group.as_logged):
        assert [zone.name for zone in record.ladder] == ["human_review", "reject"]
    assert b"c9@example.com" in StoredProfiles(Lake("lake"))[old]
    assert "1 decision," in command("erase", "--where", "id=d-9", "--yes").output
    assert table("latest/verdicts")["evidence_sources"].null_count() == 5
    command("verify")


def test_a_repeat_finishes_an_erasure_that_was_killed(command, logs, crashes):
    command("run", "--decisions", "decisions", "--outcomes", "outcomes", "--as-of", "2026-03-31")
    before, folders = numbers(), set()

    def is_first(target):
        known = len(folders)
        folders.add(target.split("/")[0])
        return len(folders) > known

    with crashes(Path("lake").absolute(), is_first) as copies:
        command(*ERASE, "--yes")
    assert {"ledger", "decisions", "outcomes", "rejected", "erased", "builds"} <= folders
    for target, copy in copies:
        shutil.rmtree("lake")
        shutil.copytree(copy, "lake", symlinks=True)
        assert read_profile("lake/latest/profile.json").groups, target
        command(*ERASE, "--yes")
        assert (holding(), numbers()) == ([], before), target
        command("verify")


def test_a_review_sheet_brings_no_notes_for_an_erased_decision(command):
    write("decisions/a.jsonl", [*map(decision, range(6))])
    read("decisions")
    rows = [{key: outcome(n)[key] for key in ("decision_id", "correct", "notes")} for n in range(6)]
    importing = ("review", "import", "sheet.csv", "--reviewer", "first", "--json")
    write("sheet.csv", rows[:2])
    command(*importing)
    command(*ERASE, "--yes")
    write("sheet.csv", rows)
    assert json.loads(command(*importing).stdout)["stored"] == 4
    assert (holding(), table("outcomes")["notes"].null_count()) == ([], 4)


def test_a_short_value_and_odd_json_spare_what_is_not_theirs(command):
    odd = {"customer": 7, "meta": '{"a": nan, "b": [1,],}', "size": float("inf")}
    bad = [decision(n, id=f"bad-{n}", customer=n, claimed_confidence="x") for n in (7, 17)]
    write("decisions/a.jsonl", [decision(0, **odd), decision(17, customer=17), *bad])
    read("decisions")
    done = json.loads(command("erase", "--where", "customer=7", "--yes", "--json").stdout)
    assert (done["decisions"], done["quarantined_lines"], done["remains"]) == (1, 1, [])
    write("decisions/a.jsonl", [decision(8, customer=7, decided_at="2199-01-01")], "a")
    read("decisions")
    assert holding() == holding("parcel 7?") == [] != holding("bad-17")
    # Work that is done after the erasure is new, and keeps its text.
    assert holding("parcel 8?")


def test_an_outcome_that_names_a_graded_row_by_its_own_id_loses_its_text(command):
    write("logs/run.csv", [graded(n) | {"id": f"d-{n}"} for n in (1, 5)])
    write("outcomes/a.jsonl", [outcome(1), outcome(5)])
    read("logs", "outcomes")
    command(*ERASE, "--yes")
    assert holding() == [] != holding("other-5")
