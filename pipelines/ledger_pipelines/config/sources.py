"""Where the logs are, and how to read them."""

import codecs
import zoneinfo
from typing import Annotated, Any, Literal

import msgspec

from ledger_pipelines.config.evidence import VerifierName
from ledger_pipelines.config.section import PositiveCount, Section

Bytes = Annotated[int, msgspec.Meta(ge=1, le=2**60)]


class VerdictRule(Section, frozen=True):
    """This rule turns the score NAME of a tracing or evaluation tool into right or wrong."""

    #: A number is a pass from this value up.
    at_least: float | None = None
    #: A number is a pass up to this value; true counts as 1.
    at_most: float | None = None
    #: Labels that mean the decision was right, in any case.
    correct: tuple[str, ...] = ()
    #: Labels that mean it was wrong. Any other label is then quarantined.
    wrong: tuple[str, ...] = ()
    #: Who gives this score. Left out, `human` where the tool says so, else `downstream`.
    verifier: VerifierName | None = None

    def __post_init__(self) -> None:
        if bool(self.correct) != bool(self.wrong):
            raise ValueError("list both the `correct` and the `wrong` labels")
        if {w.strip().lower() for w in self.correct} & {w.strip().lower() for w in self.wrong}:
            raise ValueError("a label cannot be both `correct` and `wrong`")
        low, high = self.bounds
        if not low <= high:
            raise ValueError("no number can pass: `at_least` must not exceed `at_most`")

    @property
    def bounds(self) -> tuple[float, float]:
        """Return the lowest and the highest number that passes."""
        return (
            float("-inf") if self.at_least is None else self.at_least,
            float("inf") if self.at_most is None else self.at_most,
        )


class Source(Section, frozen=True):
    """Each entry names log files for the job to read, and says how to read them."""

    #: What the files hold.
    kind: Literal[
        "decisions",
        "outcomes",
        "sqlite",
        "langfuse",
        "otlp",
        "phoenix",
        "mlflow",
        "inspect",
        "lm_eval",
    ]
    #: A file, folder or glob, relative to the config file, or an fsspec address.
    path: str
    #: The scale of `claimed_confidence`. Left out, it is inferred and remembered. "log" is for
    #: natural log-probabilities.
    scale: Literal[1, 100, "log"] | None = None
    #: Whether the source's machine verdicts come from an answer key or a test. If it is left out,
    #: the lake keeps what was last declared.
    exact: bool | None = None
    #: Fields to read from columns of another name. `signals.NAME` makes a signal of a column.
    columns: dict[str, str] = {}
    #: Values for fields that the files lack.
    set: dict[str, Any] = {}
    #: This source's words for a right decision, in any case, beside the usual ones.
    correct: tuple[str, ...] = ()
    #: This source's words for a wrong decision.
    wrong: tuple[str, ...] = ()
    #: This source's words for a decision that should not count.
    void: tuple[str, ...] = ()
    #: "ANSWER=KEY" grades each row by whether these two columns agree, and makes the source exact.
    match: str | None = None
    #: With `match`: a blank key is not graded yet ("pending", if left out), or means that the right
    #: answer is blank ("none").
    blank_key: Literal["pending", "none"] | None = None
    #: A local file that has the key's column, relative to the config file. A row with no key in it
    #: is pending.
    answer_key: str | None = None
    #: The column that the logs and their `answer_key` share.
    on: str | None = None
    #: One probability for each option, in columns such as "p_*" or in one object. The claim is that
    #: of the answer in `match`, or else of the likeliest option.
    choices: str | None = None
    #: Confidence words, and the claims that they stand for, such as `high = 0.9`.
    levels: dict[str, float | str] = {}
    #: The agent states no confidence. All of its work is certified, or none.
    no_confidence: bool = False
    #: Names a true-or-false column whose chance of being true is the claim. The decision is then
    #: the likelier side. With `choices`, it names the column of the true option.
    predicts: str | None = None
    #: Further columns that tell rows with the same `id` apart, such as an epoch. Such rows count as
    #: one item.
    key: tuple[str, ...] = ()
    #: Where a JSON document keeps its records, such as "run.rows": a list, or an object by id.
    records: str | None = None
    #: This source's words for `human`, `downstream` and `monitor`.
    verifiers: dict[str, VerifierName] = {}
    #: Text to put before every decision and outcome id, for two systems that use the same ids.
    id_prefix: str = ""
    #: The time zone of times that name none, such as "Europe/Berlin".
    timezone: str = "UTC"
    #: How to read 01/02/2026. Left out, the file's other dates decide.
    date_order: Literal["day_first", "month_first"] | None = None
    #: The text encoding, where it is not UTF-8, UTF-16 or Windows-1252.
    encoding: str | None = None
    #: A workbook's sheet. Left out, it is the first that has the required columns.
    sheet: str | None = None
    #: Passed to fsspec, such as `endpoint_url`. Keep credentials in the environment instead.
    storage_options: dict[str, Any] = {}
    #: For a tracing or evaluation tool: the scores that are verdicts, by name, each with its rule.
    verdicts: dict[str, VerdictRule] = {}
    #: For a tracing tool: only spans of this name are decisions.
    span_name: str | None = None

    def __post_init__(self) -> None:
        if not self.path or "\0" in self.path:
            raise ValueError("a source's path must name a file, folder or glob")
        if self.timezone != "UTC":
            try:
                zoneinfo.ZoneInfo(self.timezone)
            except (KeyError, ValueError, OSError):
                raise ValueError(
                    f'timezone "{self.timezone}" is not a zone name such as "Europe/Berlin"'
                ) from None
        try:
            b" ".decode(codecs.lookup(self.encoding or "utf-8").name, "ignore")
        except (LookupError, ValueError):
            raise ValueError(
                f'encoding "{self.encoding}" is not an encoding such as "shift_jis"'
            ) from None


class Ingest(Section, frozen=True):
    """These keys apply to every source. Most are limits that protect the job from a broken file."""

    #: Other words for `human`, `downstream` and `monitor`, such as `llm_judge = "downstream"`.
    verifiers: dict[str, VerifierName] = {}
    #: A longer line, or record of a JSON array, is quarantined.
    max_line_bytes: Annotated[int, msgspec.Meta(ge=1, le=2**30)] = 16 * 2**20
    #: A row with arrays or objects nested deeper is quarantined.
    max_nesting: Annotated[int, msgspec.Meta(ge=1, le=200)] = 64
    #: A decision with more signals is quarantined.
    max_signals: PositiveCount = 256
    #: A file with more columns, or more distinct JSON keys, is refused.
    max_columns: PositiveCount = 2_000
    #: A file with more groups is refused: some id was probably read as the agent or the task.
    max_groups: PositiveCount = 100_000
    #: A gzip file, workbook or Parquet file that unpacks to more is refused.
    max_unpacked_bytes: Bytes = 100 * 2**30
    #: A file is also refused if it unpacks to more than 64 MiB and to this many times its own size.
    max_unpacked_ratio: PositiveCount = 200
