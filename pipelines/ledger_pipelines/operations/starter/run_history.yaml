# Run history and the state of the schedule outlive `dagster dev`.
storage:
  sqlite:
    base_dir: .dagster
compute_logs:
  module: dagster.core.storage.local_compute_log_manager
  class: LocalComputeLogManager
  config:
    base_dir: .dagster/compute_logs
