# `dagster dev` reads this file when DAGSTER_HOME is not set. With it set, Dagster reads
# $DAGSTER_HOME/dagster.yaml instead: copy these settings there.
#
# Never make DAGSTER_HOME a folder with a logs/ of yours. Dagster takes the files in
# $DAGSTER_HOME/logs for its own telemetry and uploads them, whatever this file says.
telemetry:
  enabled: false
nux:
  enabled: false

# One run writes to the lake at a time. A second may start up while it waits.
concurrency:
  runs:
    max_concurrent_runs: 2

# A run whose process died would stay "started" for ever, and hold up the next.
run_monitoring:
  enabled: true
  max_runtime_seconds: 21600
