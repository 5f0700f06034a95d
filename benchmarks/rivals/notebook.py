"""The notebook: pandas reads, joins and groups, and scikit-learn fits three models per group.

It has no loop over rows, reads a file at a time, and keeps BLAS to one thread, which is quicker for
small fits. It validates nothing and corrects for nothing.

    python -m benchmarks.rivals.notebook LOGS OUTPUT
"""

import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from benchmarks.stopwatch import Stopwatch

GROUP = ["agent_id", "task_type"]
AUTHORITY = {"monitor": 0, "downstream": 1, "human": 2}


def read(folder: Path) -> pd.DataFrame:
    frames = []
    for file in sorted(folder.glob("*.jsonl")):
        # Ids are text, even those that look like numbers.
        frame = pd.read_json(file, lines=True, dtype={"id": str, "decision_id": str})
        if "signals" in frame:
            frame = frame.join(pd.DataFrame(frame.pop("signals").tolist()).add_prefix("signal_"))
        frames.append(frame)
    return pd.concat(frames, ignore_index=True)


def join(decisions: pd.DataFrame, outcomes: pd.DataFrame) -> pd.DataFrame:
    verdicts = (
        outcomes.assign(authority=outcomes["verifier"].map(AUTHORITY))
        .sort_values(["authority", "resolved_at"])
        .drop_duplicates("decision_id", keep="last")
        .astype({"correct": float})
    )
    ledger = decisions.drop_duplicates("id").merge(
        verdicts, how="left", left_on="id", right_on="decision_id"
    )
    return ledger.assign(
        score=ledger["claimed_confidence"] / 100,
        bucket=(ledger["claimed_confidence"] // 10).clip(upper=9) * 10,
        lag_hours=(ledger["resolved_at"] - ledger["decided_at"]).dt.total_seconds() / 3600,
        age_days=(ledger["decided_at"].max() - ledger["decided_at"]).dt.days,
    )


def audit(ledger: pd.DataFrame) -> dict[str, pd.DataFrame]:
    rate = {"attempts": ("correct", "count"), "rate": ("correct", "mean")}
    month = ledger[ledger["age_days"] < 30]
    return {
        "buckets": ledger.groupby([*GROUP, "bucket"]).agg(**rate, claim=("score", "mean")),
        "zones": ledger.groupby([*GROUP, "zone"]).agg(**rate),
        "lag": ledger.groupby(GROUP)["lag_hours"].agg(["mean", "max", "count", "size"]),
        "drift": month.groupby([*GROUP, month["age_days"] < 7]).agg(**rate),
    }


def fit(graded: pd.DataFrame) -> dict[object, tuple[object, ...]]:
    signals = [column for column in graded if column.startswith("signal_")]
    models = {}
    for group, rows in graded.groupby(GROUP)[["score", "correct", *signals]]:
        score, correct = rows["score"].to_numpy(), rows["correct"].to_numpy()
        if correct.min() == correct.max():
            continue
        logits = logit(score.clip(0.001, 0.999))[:, None]
        models[group] = (
            IsotonicRegression(out_of_bounds="clip").fit(score, correct),
            # A temperature is the inverse of this model's one coefficient.
            LogisticRegression(C=np.inf, fit_intercept=False).fit(logits, correct),
            LogisticRegression().fit(rows[signals].to_numpy(), correct),
        )
    return models


def main(logs: Path, output: Path) -> None:
    watch = Stopwatch()
    decisions, outcomes = read(logs / "decisions"), read(logs / "outcomes")
    watch.lap("read")
    ledger = join(decisions, outcomes)
    del decisions, outcomes
    watch.lap("join")
    tables = audit(ledger)
    watch.lap("group")
    with threadpool_limits(1):
        models = fit(ledger.dropna(subset="correct"))
    watch.lap("fit")
    (output / "results.pickle").write_bytes(pickle.dumps((tables, models)))
    watch.lap("save")
    watch.report(attempts=int(tables["buckets"]["attempts"].sum()))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
