"""From log files to the ledger."""
