/*
description = """
What became of each source's rows. The counts of files and rows are those of the ledger as it
stands; waiting and early outcomes and the newest record are as of the day. No agent or task."""
inputs = ["source_tallies", "source_days", "matched_outcomes"]
key = ["source"]
keep = "history"

[columns]
source = ["text", "The file, folder, glob or address, as seen from the folder that holds the lake."]
kind = ["text", "What the source holds."]
configured = ["boolean", "Whether the source is in the config."]
files = ["count", "Files met so far."]
refused_files = ["count", "Files that stand refused."]
rows_read = ["count", "Rows stored, duplicate or quarantined. A row counts once, however often its file is read."]
stored_count = ["count", "Rows in the ledger."]
duplicate_count = ["count", "Rows that repeat one already stored."]
quarantined_count = ["count", "Rows that stand in `rejected`."]
quarantined_share = ["fraction", "The quarantined rows as a share of the rows read."]
latest_quarantined_share = ["fraction", "The quarantined share of the files that changed last, which a long clean past does not dilute."]
waiting_outcomes = ["count", "Outcomes that name no decision yet, or an id that several graded rows share."]
early_outcomes = ["count", "Outcomes timed up to a day before their decision. They count, with a null lag."]
misdated_outcomes = ["count", "Outcomes timed over a day before their decision. They are set aside."]
last_record_at = ["timestamp", "The time of the source's newest record."]
first_read_on = ["date", "The day of the source's first ingest."]
problem = ["text", "A refusal, or else the first quarantined row of the source's worst file. It may quote cells, and so stays in the lake."]
problem_place = ["text", "The file, line, field and reason of `problem`, with no cell. Alerts and the report give this one."]
problem_since = ["date", "The day of the ingest that first met a problem which still stands."]
*/
with known as (
    select
        source,
        sum(if(kind = 'outcomes', row_count, 0)) as outcome_count,
        max(last_record_at) as last_record_at
    from source_days
    where day <= $as_of
    group by source
),

from_records as (
    select
        source,
        any_value(outcome_count) - total(matched_count + misdated_count) as waiting_outcomes,
        total(misdated_count) as misdated_outcomes,
        total(early_count) as early_outcomes,
        any_value(last_record_at) as last_record_at
    from known
    left join matched_outcomes using (source)
    group by source
),

-- A source that was renamed in the config keeps a row while its outcomes wait.
joined as (
    select *, stored_count + duplicate_count + quarantined_count as rows_read
    from source_tallies
    full join from_records using (source)
    where kind is not null or waiting_outcomes + early_outcomes + misdated_outcomes > 0
)

select
    source,
    kind,
    coalesce(configured, false) as configured,
    coalesce(files, 0) as files,
    coalesce(refused_files, 0) as refused_files,
    coalesce(rows_read, 0) as rows_read,
    coalesce(stored_count, 0) as stored_count,
    coalesce(duplicate_count, 0) as duplicate_count,
    coalesce(quarantined_count, 0) as quarantined_count,
    ratio(quarantined_count, rows_read) as quarantined_share,
    ratio(latest_quarantined, latest_rows) as latest_quarantined_share,
    coalesce(waiting_outcomes, 0) as waiting_outcomes,
    coalesce(early_outcomes, 0) as early_outcomes,
    coalesce(misdated_outcomes, 0) as misdated_outcomes,
    last_record_at,
    first_read_on,
    problem,
    problem_place,
    problem_since
from joined
