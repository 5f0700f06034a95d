"""The auto-escaping template, with its filters, and the styles and scripts that go inside it."""

import base64
import hashlib
import re
from contextlib import suppress
from functools import partial
from importlib.resources import files
from urllib.parse import quote

import jinja2
from markupsafe import Markup

from ledger_pipelines.outputs.findings import Row
from ledger_pipelines.text import counted, exact_rate, interval, listed, rate
from ledger_pipelines.version import __version__

UNKNOWN = Markup('<i class="unknown">unknown</i>')

_SCRIPTS = ("text.js", "charts.js", "panels.js", "group.js", "fleet.js", "page.js")


def fill(*, data: str, **values: object) -> str:
    """Return the page, with every value escaped but `data`, which is JSON without a `<`."""
    return _template().render(version=__version__, data=Markup(data), **_assets(), **values)


def _assets() -> dict[str, Markup]:
    """Return the page's code, and a policy that lets the browser run or fetch nothing else."""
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
    """Return the hash by which a content security policy allows this code."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()}'"


def _read(path: str) -> str:
    """Return the text of one of the report's own files."""
    return files("ledger_pipelines.outputs.report").joinpath(path).read_text("utf-8")


def _template() -> jinja2.Template:
    """Return the page's template, with its filters."""
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(lambda name: _read(f"templates/{name}")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        bytecode_cache=_bytecode_cache(),
    )
    # `static/text.js` writes figures by the same rules.
    filters = address, counted, interval, listed, money, prose
    environment.filters |= {each.__name__: each for each in filters} | {
        "day": "{:%Y-%m-%d}".format,
        "percent": partial(rate, unknown=UNKNOWN),
        "setting": exact_rate,
        "whole": "{:,.0f}".format,
    }
    return environment.get_template("report.html")


def prose(sentence: str | None) -> Markup:
    """Return a table's sentence as HTML, with what it has in backticks set as code."""
    parts = enumerate(re.split("`([^`]+)`", sentence or ""))
    return Markup().join(Markup("<code>%s</code>") % part if at % 2 else part for at, part in parts)


def money(amount: float, currency: str) -> str:
    """Return an amount, with its cents only where it is small."""
    size = f"{abs(amount):,.{2 if abs(amount) < 100 else 0}f}"
    return f"{'−' * (amount < 0)}{size} {currency}".strip()


def address(row: Row) -> str:
    """Return the link to a row's group. It holds the names, so it works in any night's report."""
    return f"#{quote(row['agent_id'], safe='')}/{quote(row['task_type'], safe='')}"


def _bytecode_cache() -> jinja2.BytecodeCache | None:
    """Return a cache for the compiled template, as compiling outlasts a small report.

    It goes in a temporary folder that only this user can open, and is checked against its source.
    """
    try:
        return _OptionalCache(pattern=f"confidence-ledger-{__version__}-{jinja2.__version__}-%s")
    except (OSError, RuntimeError):
        return None


class _OptionalCache(jinja2.FileSystemBytecodeCache):
    def dump_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
        """Store the compiled template, unless its folder cannot be written."""
        with suppress(OSError):
            super().dump_bytecode(bucket)
