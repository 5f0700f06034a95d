"""Fills the template, and puts the styles, scripts and data inside it."""

import base64
import hashlib
import math
from collections import Counter
from contextlib import suppress
from datetime import timedelta
from importlib.resources import files

import jinja2
import polars as pl
from markupsafe import Markup

from ledger_pipelines.alerting.wording import counted
from ledger_pipelines.report import figures
from ledger_pipelines.report.chart_data import MOST_CHARTED, chart_data
from ledger_pipelines.report.news import read_news
from ledger_pipelines.report.tables import MISCALIBRATED, numbered, read_fleet
from ledger_pipelines.report.wrong_answers import count_wrong_answers
from ledger_pipelines.tables.inputs import GROUP, Inputs
from ledger_pipelines.version import __version__

_SCRIPTS = ("text.js", "charts.js", "panels.js", "group.js", "fleet.js")
_FIRST_ALERTS, _MOST_ALERTS, _MOST_CHANGES, _MOST_ROWS = 6, 200, 3, 10


def render(inputs: Inputs) -> str:
    fleet = read_fleet(inputs)
    news = read_news(inputs, fleet)
    verdicts = Counter(fleet["assessment"])
    zones = numbered(inputs.scan("zone_audit"), fleet).collect()
    widest_gap = fleet.select(pl.col("gap").abs().max()).item() or 0.0
    return _template().render(
        as_of=inputs.as_of,
        yesterday=inputs.as_of - timedelta(days=1),
        plan=inputs.plan,
        config=inputs.config,
        version=__version__,
        simulated=(inputs.plan.lake.root / "demo" / "ledger.toml").exists(),
        gap_strip=figures.gap_strip,
        groups=fleet.to_dicts(),
        totals=fleet.select("decision_count", "attempts", "abstained_count").sum().to_dicts()[0],
        alerted_count=(fleet["alert_count"] > 0).sum(),
        unearned_count=(fleet["trust_basis"] == "UNEARNED").sum(),
        verdicts={
            verdict: verdicts[verdict]
            for verdict in (*MISCALIBRATED, "undecided", "calibrated")
            if verdicts[verdict]
        },
        reach=min(math.ceil(10 * widest_gap + 0.2) / 10, 1.0),
        charted_count=min(fleet.height, MOST_CHARTED),
        news=news,
        wrong_answers=count_wrong_answers(zones, inputs.config.zones),
        data=Markup(chart_data(inputs, fleet, news)),
        **_alerts(news.alerts),
        **_advice(numbered(inputs.scan("recommendations"), fleet).collect()),
        **_appendix(inputs, fleet),
        **_assets(),
    )


def _alerts(alerts: pl.DataFrame) -> dict[str, object]:
    # One of each kind and group before a second of any, so that a flood hides nothing else.
    turn = pl.int_range(pl.len())
    turns = alerts.with_row_index("position").sort(
        pl.max_horizontal(turn.over("kind"), turn.over(GROUP)), maintain_order=True
    )
    return {
        "first_alerts": turns.head(_FIRST_ALERTS).sort("position").to_dicts(),
        "later_alerts": turns[_FIRST_ALERTS:_MOST_ALERTS].sort("position").to_dicts(),
        "unlisted_alert_count": max(alerts.height - _MOST_ALERTS, 0),
        "critical_count": (alerts["severity"] == "critical").sum(),
        "new_alerts": alerts.filter("is_new").to_dicts(),
    }


def _advice(advice: pl.DataFrame) -> dict[str, object]:
    changes = advice.filter(action="change").sort("priority")
    labelling = advice.filter(action="collect").sort("priority")
    return {
        "change_count": changes.height,
        "advice": (changes if changes.height else labelling).head(_MOST_CHANGES).to_dicts(),
    }


def _appendix(inputs: Inputs, fleet: pl.DataFrame) -> dict[str, object]:
    """The judges, lessons and sources, each with the worst first."""
    worst_first = {
        "judges": numbered(inputs.scan("verifier_agreement"), fleet).sort(
            "agreement_high", maintain_order=True
        ),
        "lessons": inputs.scan("evidence_confidence").sort(
            pl.col("status") != "contested", -pl.col("decisions"), maintain_order=True
        ),
        "sources": inputs.scan("data_quality").sort(
            pl.col("problem").is_null(), -pl.col("quarantined_count"), maintain_order=True
        ),
    }
    return {
        name: {"rows": rows.head(_MOST_ROWS).to_dicts(), "count": rows.height}
        for name, rows in zip(worst_first, pl.collect_all(worst_first.values()), strict=True)
    }


def _assets() -> dict[str, Markup]:
    """The page's own code, and a policy under which the browser runs and fetches nothing else."""
    style = _read("static/report.css")
    library = _read("vendor/chart.umd.min.js").partition("//# sourceMappingURL")[0]
    licensed = f"/*\n{_read('vendor/LICENSE.md')}*/\n{library}"
    script = "\n".join(['"use strict";', *(_read(f"static/{name}") for name in _SCRIPTS)])
    first = 'document.documentElement.className = "scripted";'
    policy = (
        "default-src 'none'; base-uri 'none'; form-action 'none'; img-src data:; "
        f"style-src {_digest(style)}; "
        f"script-src {_digest(first)} {_digest(licensed)} {_digest(script)}"
    )
    assets = {"style": style, "first": first, "library": licensed, "script": script}
    return {name: Markup(text) for name, text in {**assets, "policy": policy}.items()}


def _digest(code: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()}'"


def _read(path: str) -> str:
    return files("ledger_pipelines.report").joinpath(path).read_text("utf-8")


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(lambda name: _read(f"templates/{name}")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        bytecode_cache=_bytecode_cache(),
    )
    environment.filters |= {
        "counted": counted,
        "day": figures.day,
        "gain": figures.gain,
        "interval": figures.interval,
        "percent": figures.percent,
        "roughly": figures.roughly,
        "whole": figures.whole,
    }
    return environment.get_template("report.html")


def _bytecode_cache() -> jinja2.BytecodeCache | None:
    """Compiling takes longer than the rest of a small report, so Jinja keeps the result.

    It goes in a temporary folder that only this user can open, and is checked against its source.
    """
    try:
        return _OptionalCache(pattern=f"confidence-ledger-{__version__}-{jinja2.__version__}-%s")
    except (OSError, RuntimeError):
        return None


class _OptionalCache(jinja2.FileSystemBytecodeCache):
    def dump_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
        with suppress(OSError):
            super().dump_bytecode(bucket)
