/*
description = "One row per item of the records in the window: the hash that puts all of its decisions in one fold."
inputs = ["weighted_decisions", "decisions"]
*/
select item, min(lot & 4294967295) as item_shuffle
from (select decision_key, item from weighted_decisions where in_record and item is not null)
join decisions using (decision_key)
group by all
