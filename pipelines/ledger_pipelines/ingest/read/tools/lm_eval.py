"""The samples that lm-evaluation-harness logs. Each document, under each filter, is a decision."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from ledger_pipelines.config.sources import Ingest, Source
from ledger_pipelines.ingest.read.formats import read_records
from ledger_pipelines.ingest.read.tools.evaluations import Sample
from ledger_pipelines.ingest.read.tools.records import Grade, Record, Span, find, parse_time, text
from ledger_pipelines.ingest.rows import Refusal, Row

_KEY_METRICS = {"multiple_choice": "acc", "generate_until": "exact_match"}
# These grade another option than the likeliest.
_OTHER_CHOICES = {"acc_norm", "acc_bytes", "acc_mutual_info"}
# The arguments that make another model of one name. Others may hold secrets.
_VARIANTS = re.compile(r"revision|peft|delta|dtype|quantization|load_in_\dbit|gguf_file|.*gptq.*")


def parse(
    path: Path, source: Source, files: Sequence[Path], limits: Ingest
) -> Iterator[Sample | Row]:
    """Yield the samples of one task. The results file of the same time names the model."""
    if re.search(r"^results_|_\d{4}-[-\dT.]+\.json$", path.name):
        return
    if source.verdicts.keys() & _OTHER_CHOICES and "claimed_confidence" not in source.columns:
        raise Refusal(
            "the claim is about the likeliest option, which only `acc` grades. Remove `verdicts`."
        )
    time = re.sub(r".*_|\.jsonl$", "", path.name)
    try:
        [beside, *_] = (
            f for f in (*files, *path.parent.glob("[!.]*")) if f.name.endswith(f"_{time}.json")
        )
        run = json.loads(beside.read_bytes())
        # A long name loses its start when the file is fetched.
        [task] = (t for t in run["configs"] if f"samples_{t}_{time}.jsonl".endswith(path.name))
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        raise Refusal(
            "it is not a samples_TASK_TIME.jsonl beside the results_TIME.json that names its "
            "model. Point `path` at the folder of --output_path, as the harness wrote it."
        ) from None
    for row in read_records(path, limits):
        try:
            yield (
                row if isinstance(row.cells, str) else _sample(row.line, row.cells, run, task, time)
            )
        except (LookupError, TypeError, ValueError, AttributeError):
            yield Row(row.line, "it is not a sample of lm-evaluation-harness", row.raw)


def _sample(line: int, row: Record, run: Record, task: str, time: str) -> Sample:
    """Return a row as a sample."""
    config, at = run["configs"][task], parse_time(run["date"] * 1000)
    group = task if row.get("filter", "none") == "none" else f"{task}/{row['filter']}"
    own_id = f"{time}/{group}/{row['doc_id']}"
    fields: dict[str, object] = {"task_type": group, "item_id": f"{task}/{row['doc_id']}"}
    if config["output_type"] == "multiple_choice":
        options = [float(option[0]) for option in row["filtered_resps"]]
        if "acc_mutual_info" in row:  # The second half scores the options without the question.
            options = options[: len(options) // 2]
        best = max(options)
        fields["claimed_confidence"] = 1 / sum(math.exp(option - best) for option in options)
        fields["claimed_confidence_scale"] = 1
        if "acc" not in row and row.keys() & _OTHER_CHOICES and not config.get("process_results"):
            row = {**row, "acc": float(options.index(best) in _right_options(row, config))}
    model, fields["agent_version"] = text(run, "model_name", "config.model"), _version(run, task)
    span = Span(own_id, own_id, task, at, row, agent_id=model, defaults=fields)
    metrics = {*row.get("metrics", ()), *(row.keys() & _KEY_METRICS.values())}
    grades = [Grade(m, own_id, at, {}, row[m], id=f"{own_id}/{m}") for m in sorted(metrics)]
    # A task's own code may ask a model, whatever it calls the result.
    key = None if config.get("process_results") else _KEY_METRICS.get(config["output_type"])
    listed = {entry["metric"] for entry in config.get("metric_list") or [{"metric": key}]}
    return Sample(line, span, grades, [key] if key and listed & {key, *_OTHER_CHOICES} else [])


def _right_options(row: Record, config: Record) -> list[object]:
    """Return the positions of the right options. The target gives those, or one option's text."""
    target = str(row["target"])
    options = [request["arg_1"].strip() for request in row["arguments"].values()]
    is_text = isinstance(row["doc"].get(str(config.get("doc_to_target"))), str)
    if len(set(options)) > 1:
        if not is_text and re.fullmatch(r"\d+|\[\d+(, \d+)*\]", target):
            return [int(position) for position in re.findall(r"\d+", target)]
        if target.strip() in options:
            return [options.index(target.strip())]
    raise Refusal("its targets name no option. Add `acc` to the task's metrics, and run it again.")


def _version(run: Record, task: str) -> str | None:
    """Return what tells this run's model and prompt from others of the same name."""
    given = find(run, "config.model_args") or {}
    pairs = re.findall(r"(\w+)=([^,]*)", given) if isinstance(given, str) else given.items()
    parts = sorted(f"{name}={value}" for name, value in pairs if _VARIANTS.fullmatch(name))
    shots = run["configs"][task].get("num_fewshot")
    return ",".join(parts + [f"{shots}-shot"] * bool(shots)) or None
