"""Finds the decisions of one task that were given the same input, across agents and versions."""

from dataclasses import replace

import polars as pl

from ledger_pipelines import engine
from ledger_pipelines.config import Config
from ledger_pipelines.frames import Ledger, Twins

_ANSWERS = """
create temporary table answers as
select
    id, agent_id, task_type, decided_at, review_drawn, review_probability,
    extra ->> 'input_id' as input_id,
    extra ->> 'answer' as answer,
    coalesce(extra ->> 'agent_version', '') as version,
    min(decided_at) over (partition by agent_id, task_type, version) as first_ran
from logged
"""

# Equal verdicts are passed on once, however often an input recurs, and once more after the start
# of each version or baseline, since an earlier verdict does not certify that.
_SHARED = """
with starts as (select first_ran as start from answers union select unnest($baselines::date[])),
verdicts as (
    select task_type, input_id, answer, outcomes.*
    from outcomes
    join answers on id = decision_id
    asof left join starts on known_at >= start
    where known_at >= decided_at - interval 1 day
    qualify row_number() over (
        partition by
            task_type, input_id, answer, start,
            verifier, reviewer_id, correct, source, judge_version
        order by known_at, decision_id
    ) = 1
)
select
    verdicts.* exclude (task_type, input_id, answer) replace (answers.id as decision_id),
    known_at < first_ran as predates_version
from verdicts
join answers using (task_type, input_id, answer)
where answers.id <> verdicts.decision_id
"""

# The nth time that a version met an input is paired with the nth time that the one before it did,
# counted from when the newer began, or else with the latest times before that.
_DRAWS = """
with versions as (select distinct agent_id, task_type, version, first_ran from answers),
newer as (
    select *, row_number() over (
        partition by agent_id, task_type, version, input_id order by decided_at, id
    ) as nth
    from answers
),
older as (
    select
        versions.*,
        input_id,
        review_drawn as twin_drawn,
        review_probability as twin_probability,
        row_number() over (
            partition by versions.agent_id, task_type, versions.version, input_id
            order by answers.first_ran desc, abs(epoch(decided_at - versions.first_ran)), id
        ) as nth
    from versions
    join answers using (task_type)
    where answers.first_ran < versions.first_ran and review_drawn is not null
)
select
    id,
    newer.input_id,
    newer.answer,
    twin_drawn,
    twin_probability,
    count(*) over (partition by newer.task_type, newer.input_id, newer.answer) > 1 as repeats_answer
from newer
left join older using (agent_id, task_type, version, input_id, nth)
"""


def with_twins(ledger: Ledger, config: Config) -> Ledger:
    """Return the ledger with what its decisions share, if any has an `input_id` and an `answer`."""
    if ledger.twins:
        return ledger
    both = (
        pl.col("extra").str.contains(f'"{name}":', literal=True) for name in ("input_id", "answer")
    )
    columns = (
        "id",
        "agent_id",
        "task_type",
        "decided_at",
        "review_drawn",
        "review_probability",
        "extra",
    )
    logged = ledger.decisions.filter(*both).select(columns).collect(engine="streaming")
    if logged.is_empty():
        return ledger
    outcomes = ledger.outcomes.select(
        "decision_id", "correct", "verifier", "known_at", "judge_version", "source", "reviewer_id"
    ).join(logged.lazy().select(decision_id="id"), on="decision_id", how="semi")
    with engine.borrow(config.engine) as connection:
        connection.register("logged", logged.to_arrow())
        connection.register("outcomes", outcomes.collect(engine="streaming").to_arrow())
        connection.execute(
            _ANSWERS + "; delete from answers where input_id is null or answer is null"
        )
        shared = connection.sql(
            _SHARED, params={"baselines": [b.date for b in config.baselines]}
        ).pl()
        return replace(ledger, twins=Twins(connection.sql(_DRAWS).pl(), shared))
