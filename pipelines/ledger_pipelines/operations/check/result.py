"""What `audit` returns: it shows itself in a notebook, gives any table, and plots."""

import difflib
from html import escape
from typing import TYPE_CHECKING

import polars as pl

from ledger_pipelines.errors import UsageError
from ledger_pipelines.models.inputs import GROUP
from ledger_pipelines.operations.check.answer import PUBLISHED, Tables, answer
from ledger_pipelines.operations.lookups import known_name
from ledger_pipelines.text import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_GROUPS, _LONGEST_NAME = 6, 48
_MORE = 'For more, try .plot(), .table("alerts"), .table("recommendations") or .table("rejected").'


class Audit:
    """The audit of some rows. It holds them in memory, and refers to no file."""

    def __init__(self, tables: Tables) -> None:
        self._tables, self._answer = tables, answer(tables)

    def table(self, name: str) -> pl.DataFrame:
        """Return any table of docs/tables.md, or `decisions`, `outcomes` or `rejected`."""
        if name not in (names := ["decisions", "outcomes", "rejected", *PUBLISHED]):
            nearest = difflib.get_close_matches(str(name), names, n=1)
            advice = f"Did you mean {nearest[0]!r}? " if nearest else ""
            raise UsageError(f"There is no table {name!r}. {advice}They are: {', '.join(names)}.")
        return self._tables.get(name)

    def plot(
        self, agent: str | None = None, task: str | None = None, *, ax: "Axes | None" = None
    ) -> "Axes":
        """Draw the reliability curve with its 95% intervals, and return matplotlib's axes.

        Args:
            agent: Draw only this agent. At most the six largest groups are drawn.
            task: Draw only this task.
            ax: The axes to draw on, in place of a new figure's.
        """
        buckets = self.table("calibration_buckets").drop_nulls(["accuracy", "weighted_confidence"])
        if buckets.is_empty():
            raise UsageError("There is nothing to plot: no decision with a claim is graded yet.")
        for column, name in (("agent_id", agent), ("task_type", task)):
            if name is not None:
                name = known_name(name, buckets[column], f"{column} with a graded claim")
                buckets = buckets.filter(pl.col(column) == name)
        return _draw(buckets, ax)

    def __repr__(self) -> str:
        found = self._answer
        lines = [found.headline, *map(printable, [*found.details, *found.left_out])]
        for columns, rows, _ in found.grids:
            grid = [[*map(printable, row)] for row in (columns, *rows)]
            widths = [max(map(len, cells)) for cells in zip(*grid, strict=True)]
            lines += ["", *("  ".join(map(str.ljust, row, widths)).rstrip() for row in grid)]
        for heading, sentences in found.sections.items():
            lines += ["", heading, *(f"  - {printable(each)}" for each in sentences)]
        return "\n".join([*lines, "", _MORE])

    def _repr_html_(self) -> str:
        found = self._answer
        parts = [f"<h3>{escape(found.headline)}</h3>"]
        parts += [_element("p", escape(printable(each))) for each in found.details]
        parts += [_element("p", _element("b", escape(printable(each)))) for each in found.left_out]
        for columns, rows, _ in found.grids:
            body = "".join(_row("td", cells) for cells in rows)
            parts.append(f"<table><thead>{_row('th', [*columns])}</thead>{body}</table>")
        for heading, sentences in found.sections.items():
            items = "".join(_element("li", escape(printable(each))) for each in sentences)
            parts += [_element("h4", heading), _element("ul", items)]
        parts.append(_element("p", _element("small", escape(_MORE))))
        # The classes keep Jupyter from reading `$` in a name as the start of a formula.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _element(tag: str, content: str) -> str:
    """Return HTML inside a tag."""
    return f"<{tag}>{content}</{tag}>"


def _row(tag: str, cells: list[str]) -> str:
    """Return a row of text cells as HTML."""
    opening = f'<{tag} style="text-align: left; padding-right: 1.5em">'
    return _element("tr", "".join(f"{opening}{escape(printable(cell))}</{tag}>" for cell in cells))


def _draw(buckets: pl.DataFrame, axes: "Axes | None") -> "Axes":
    """Draw the largest groups' rows of `calibration_buckets`, on a new figure if need be."""
    from matplotlib import pyplot
    from matplotlib.ticker import PercentFormatter

    axes = axes or pyplot.subplots(figsize=(6, 6), layout="constrained")[1]
    groups = sorted(buckets.partition_by(GROUP), key=lambda rows: -rows["graded_count"].sum())
    axes.plot([0, 1], [0, 1], color="0.6", linestyle="--", linewidth=1)
    labels = []
    for rows in groups[:_MOST_GROUPS]:
        name = printable(" / ".join(rows.select(GROUP).row(0)))
        name = name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}…"
        accuracy = rows["accuracy"]
        labels.append(f"{name} ({rows['graded_count'].sum():,} graded)")
        axes.errorbar(
            rows["weighted_confidence"],
            accuracy,
            yerr=[accuracy - rows["accuracy_low"], rows["accuracy_high"] - accuracy],
            marker="o",
            markersize=4,
            elinewidth=0.8,
            capsize=2,
        )
    # Names are users' text: a leading `_` must not hide one, nor `$` start a formula.
    legend = axes.legend(
        axes.containers[-len(labels) :],
        labels,
        title=f"The {_MOST_GROUPS} largest of {len(groups):,} groups"
        * (len(groups) > _MOST_GROUPS),
        loc="best",
        fontsize="small",
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal")
    axes.set(xlabel="Claimed confidence", ylabel="Share that is right, with its 95% interval")
    axes.set_title("Below the dashed line, claims are too high")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(alpha=0.25)
    return axes
