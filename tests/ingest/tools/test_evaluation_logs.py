"""Logs that Inspect's mock model and the harness's dummy model wrote, on made-up sums."""

import json
import math
import shutil
from datetime import date
from pathlib import Path

import pytest
from click.testing import CliRunner

from ledger_pipelines.cli import check
from ledger_pipelines.config.sources import Source
from ledger_pipelines.ingest import ingest
from ledger_pipelines.store import ledger

LOGS = Path(__file__).parent / "logs"
DAY = date(2026, 12, 30)


def read(exports, kind, **changes):
    return ingest(exports.lake, exports.config, [exports.source(kind, **changes)], DAY)


def place(exports, ending="json", change=None):
    path = exports.write(f"logs/sums.{ending}")
    shutil.copy(LOGS / "inspect" / path.name, path)
    if change:
        log = json.loads(path.read_text())
        for sample in log["samples"]:
            change(sample)
        path.write_text(json.dumps(log))
    return path


def graded(exports):
    verdicts = dict(exports.stored("outcomes", "decision_id, correct"))
    claims = exports.stored("decisions", "id, claimed_confidence")
    return sorted((round(claim, 2), verdicts.get(own_id)) for own_id, claim in claims)


def is_exact(exports):
    return any(tally.exact for tally in ledger.snapshot(exports.lake).sources)


@pytest.mark.parametrize("ending", ["eval", "json"])
def test_inspect_is_graded_by_its_key_and_epochs_share_an_item(exports, ending):
    place(exports, ending)
    read(exports, "inspect")
    assert graded(exports) == sorted([(70, True), (80, False), (90, True)] * 2)
    assert exports.stored("decisions", "distinct agent_id, task_type, extra ->> 'item_id'") == [
        ("mockllm/model", "sums", f"sums/{number}") for number in (1, 2, 3)
    ]
    assert is_exact(exports)


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_a_judge_is_never_exact_by_default(exports, order):
    place(exports)
    for step in order:
        read(exports, "inspect", verdicts={"model_graded_qa": {}} if step else {})
    right = 6 if order[-1] else 4
    assert exports.stored("outcomes", "count(*) filter (correct), count(*)") == [(right, 6)]
    assert not is_exact(exports)


def test_a_scorer_that_calls_a_model_is_no_key_whatever_its_name(exports):
    def disguise(sample):
        sample["scores"] = {"match": sample["scores"]["model_graded_qa"]}
        for event in sample["events"]:
            if event.get("name") == "model_graded_qa":
                event["name"] = "match"

    place(exports, change=disguise)
    assert "verdicts.NAME" in read(exports, "inspect").files[0].refusal


def test_token_probabilities_and_the_other_marks(exports):
    def change(sample):
        sample["metadata"] = {}
        sample["scores"]["match"]["value"] = {1: "P", 2: "N", 3: math.nan}[sample["id"]]

    place(exports, change=change)
    read(exports, "inspect")
    # e to the -1, the -0.7 and the mean of -0.1 and -0.2
    assert set(graded(exports)) == {(36.79, None), (49.66, False), (86.07, False)}


@pytest.mark.parametrize("ending", ["eval", "json"])
def test_a_cut_log_is_refused(exports, ending):
    path = place(exports, ending)
    path.write_bytes(path.read_bytes()[:5000])
    assert "not a whole Inspect log" in read(exports, "inspect").files[0].refusal


def test_the_harness_agrees_with_its_own_results(exports):
    folder = shutil.copytree(LOGS / "lm_eval", exports.folder / "results")
    assert not any(file.refusal for file in read(exports, "lm_eval").files)
    results = json.loads(next(folder.glob("results_*")).read_text())["results"]
    verdicts = exports.stored("outcomes", "split_part(decision_id, '/', 2), correct")
    assert len(verdicts) == 12
    for task in ("sums_mc", "sums_mi"):
        assert verdicts.count((task, True)) / 6 == results[task]["acc,none"]
    firsts = "agent_id, if(suffix(id, '/0'), round(claimed_confidence, 1), 0)"
    # The softmax of (-0.793, -0.082, -0.613), and of (-0.910, -0.534, -0.681) alone.
    assert exports.stored("decisions", firsts)[-2:] == [("toy", 39.2), ("toy", 48.1)]
    assert is_exact(exports)
    refused = read(exports, "lm_eval", verdicts={"acc_norm": {"at_least": 1}}).files
    assert any("only `acc`" in (file.refusal or "") for file in refused)


@pytest.mark.parametrize(
    ("pattern", "decisions"),
    [("inspect", 12), ("inspect/*.eval", 6), ("lm_eval", 12), ("lm_eval/*", 12), ("*/*_mc_*", 6)],
)
def test_check_takes_them_as_it_takes_any_file(pattern, decisions):
    paths = map(str, LOGS.glob(pattern))
    result = CliRunner().invoke(check.check_command, [*paths, "--as-of", str(DAY), "--json"])
    assert result.exit_code == 0, result.exception
    assert sum(file["stored"] for file in json.loads(result.stdout)["files"]) == 2 * decisions


def test_mixed_with_other_files_they_are_refused_with_their_kind(exports):
    files = ingest(
        exports.lake, exports.config, [Source(kind="decisions", path=str(LOGS))], DAY
    ).files
    assert {file.refusal.split('"')[1] for file in files} == {"inspect", "lm_eval"}


@pytest.mark.parametrize("scorer", ["match", "match1"])
@pytest.mark.parametrize("read_first", [True, False])
def test_scoring_again_replaces_the_first_scores(exports, scorer, read_first):
    def score_again(sample):
        sample["scores"][scorer] = {"value": "C"}
        sample["events"].append(
            {"event": "score", "scorer": scorer, "timestamp": "2026-12-29T15:00:00Z"}
        )

    place(exports)
    if read_first:
        read(exports, "inspect")
    log = json.loads((LOGS / "inspect/sums.json").read_text())
    for sample in log["samples"]:
        score_again(sample)
    exports.write("logs/sums-scored.json", log)
    notes = " ".join(read(exports, "inspect").notes)
    assert [correct for _, correct, _ in exports.verdicts(DAY)] == [True] * 6
    assert ("'match' disagrees: 2." in notes) == (scorer == "match1")


def test_a_choice_claims_the_probability_of_its_letter_alone(exports):
    def choose(sample):
        tokens = {"ANS": 0, "WER": 0, ":": 0, " B": math.log(0.5), ".": -0.1}
        content = [{"token": token, "logprob": logprob} for token, logprob in tokens.items()]
        sample.update(metadata={}, choices=["1", "2"])
        sample["output"]["choices"][0]["logprobs"]["content"] = content

    place(exports, change=choose)
    read(exports, "inspect")
    assert {claim for claim, _ in graded(exports)} == {50}


@pytest.mark.parametrize("as_text", [False, True])
def test_a_task_with_only_acc_norm_gets_the_acc_that_the_harness_gives(exports, as_text):
    [results], [samples] = (
        LOGS.glob(f"lm_eval/{start}*") for start in ("results", "samples_sums_mc")
    )
    run, rows = (
        json.loads(results.read_text()),
        [*map(json.loads, samples.read_text().splitlines())],
    )
    run["configs"]["sums_mc"]["metric_list"] = [{"metric": "acc_norm"}]
    run["configs"]["sums_mc"]["num_fewshot"] = 5
    run["config"]["model_args"] = "pretrained=toy,revision=step9,api_key=secret"
    expected = [(str(row["doc_id"]), bool(row.pop("acc"))) for row in rows]
    for row in rows:
        row["metrics"] = ["acc_norm"]
        if as_text:
            row["target"] = row["doc"]["a"] = row["doc"]["c"][row["doc"]["a"]]
    # As `--output_path out.json` names it.
    exports.write("results/" + results.name.replace("results", "out"), run)
    exports.write("results/" + samples.name, *rows)
    assert not any(file.refusal for file in read(exports, "lm_eval").files)
    assert exports.stored("outcomes", "split_part(decision_id, '/', 3), correct") == expected
    assert exports.stored("decisions", "distinct extra ->> 'agent_version'") == [
        ("revision=step9,5-shot",)
    ]


@pytest.mark.parametrize("name", ["mine.json", "results_2026-12-29T14-22-20.json"])
def test_a_file_that_only_starts_like_one_is_read_as_any_other(exports, name):
    row = {"name": "first", "agent_id": "a", "claimed_confidence": 80, "correct": True}
    path = exports.write(name, {"results": {"q1": row, "q2": row | {"name": "second"}}})
    source = Source(kind="decisions", path=str(path), records="results")
    assert ingest(exports.lake, exports.config, [source], DAY).files[0].stored == 2
