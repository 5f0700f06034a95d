"""What `ledger_pipelines.definitions` does, as far as that needs no Dagster."""
