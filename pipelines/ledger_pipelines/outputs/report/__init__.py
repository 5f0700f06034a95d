"""The morning report: one HTML file that needs no network.

Python writes the briefing and the fleet table, which read without scripts. The scripts in
`static/` sort and filter that table, and draw one group at a time from `chart_data`.
"""

from ledger_pipelines.outputs.report.page import INPUTS, render

__all__ = ["INPUTS", "render"]
