"""Nightly calibration audits of AI agents: ingest, tables, publishing and the command line."""
