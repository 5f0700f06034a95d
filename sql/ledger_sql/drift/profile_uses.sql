/*
description = "One row per group and profile that its decisions name."
inputs = ["decisions", "group_names"]
keep = "internal"
by_shard = true

[columns]
agent_id = "shared"
task_type = "shared"
profile_version = ["text", "The profile that the group's decisions name."]
*/
select *
from (select distinct group_key, profile_version from decisions where profile_version is not null)
join group_names using (group_key)
