"""`python -m ledger_pipelines` is the `confidence-ledger` command."""

from ledger_pipelines.cli import main

main()
