"""Refuses a file whose readable rows would give another figure than the whole of it.

A stray bad row is quarantined. But when it is the wrong answers that cannot be read, what is left
flatters the agent.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from ledger_pipelines.ingest.check.scale import ABOVE_SCALE, off_scale_problem, with_scale_problems
from ledger_pipelines.ingest.find.state import Reading, Run
from ledger_pipelines.ingest.read.formats.parsed import ParsedLog, unreadable_lines
from ledger_pipelines.ingest.read.staging import Part
from ledger_pipelines.ingest.read.suggestions import Sample, column_for, matching, sample
from ledger_pipelines.ingest.read.validation import NOT_A_NUMBER, OUT_OF_RANGE
from ledger_pipelines.text import counted, first_few, rate

# Fewer rows than this are accidents, unless they have the same verdict word.
_SEVERAL = 3
# Lines that are no rows at all may be anything, so it takes more of them.
_MANY_LINES = 10
# Rows that are fewer than this share of those they are set against change little.
_SLIGHT = 0.05
# The error rate of all rows may be this many times that of the readable ones.
_TOLERATED = 1.25
_WORDS_LISTED = 8
# So many answers of which none is right are hardly compared with the right thing.
_NONE_RIGHT = 10


@dataclass
class _Verdicts:
    """The verdicts of one file, by whether their rows can be stored."""

    kept: int = 0
    kept_wrong: int = 0
    lost: int = 0
    lost_wrong: int = 0
    #: Why one of the wrong ones is lost.
    cause: str = ""
    unread: Counter[str] = field(default_factory=Counter)


def refuse_misleading(run: Run, parts: Sequence[Part]) -> None:
    """Refuse each file whose invalid rows would change what its valid ones say."""
    files: dict[int, _Verdicts] = defaultdict(_Verdicts)
    for part in parts:
        off_scale = off_scale_problem(run, part)
        damaged = any(parsed.unreadable_count >= _MANY_LINES for _, parsed in part.logs)
        if not (off_scale or damaged or any(tally.invalid for tally in part.tallies.values())):
            continue
        rows = with_scale_problems(run, part, part.scan)
        if part.kind == "decisions":
            _refuse_other_scales(run, part, rows)
            _refuse_confidence_words(run, part, rows)
        if "erred" in part.columns:
            _count(run, rows, part, files)
    # A word may come only once in each of a source's files.
    words: dict[str, Counter[str]] = defaultdict(Counter)
    for number, verdicts in files.items():
        words[run.readings[number].source].update(verdicts.unread)
    logs = {number: parsed for part in parts for number, parsed in part.logs}
    for number, verdicts in files.items():
        reading = run.readings[number]
        if not reading.refusal and (found := _unknown_words(verdicts, words[reading.source])):
            inside = _inside(run, reading, logs[number], "correct")
            path, form = column_for("correct", inside), reading.recipe.form
            columns = reading.recipe.source.columns | {"correct": path or "PATH"}
            reading.refuse(
                f"{found} Say which words are right, wrong or void. A score or an answer is no "
                f"verdict: map `correct` anew, or give {form.spell(match='ANSWER=KEY')}.",
                **({"columns": columns} if inside else {"correct": ["WORD"], "wrong": ["WORD"]}),
            )
        elif found := _biased_by_lost_rows(verdicts):
            reading.refuse(found)


def _inside(run: Run, reading: Reading, parsed: ParsedLog, *fields: str) -> Sample:
    """Return the first values inside the objects that these fields or columns hold."""
    starts = tuple(f"{reading.recipe.columns.get(name, name)}." for name in fields)
    found = sample(parsed, reading.recipe, run.connection)
    return {path: values for path, values in found.items() if path.startswith(starts)}


def check_keys(run: Run, parts: Sequence[Part]) -> dict[int, list[str]]:
    """Refuse files whose answers and keys do not go together. Return notes on missing keys."""
    notes: dict[int, list[str]] = defaultdict(list)
    for part in (part for part in parts if "given_key" in part.columns):
        for number, graded, right, keyed, blank, marker, answer, key in run.fetch(
            f"""select file, count(erred), count(*) filter (not erred), count(given_key),
                count(given_answer) filter (erred is null),
                min(given_key) filter (erred is null and given_key != ''),
                min(given_answer) filter (erred), arg_min(given_key, given_answer) filter (erred)
            from {part.scan} where problem is null group by file"""
        ):
            reading = run.readings[number]
            source, form = reading.recipe.source, reading.recipe.form
            undecided = source.match and not source.blank_key
            meanings = (
                f"If the right answer is then blank, give {form.spell(blank_key='none')}; "
                f"if the row is not graded yet, {form.spell(blank_key='pending')}."
            )
            fewest = 1 if str(key).startswith("{") else _NONE_RIGHT
            if reading.refusal:
                continue
            if source.on and not keyed:
                reading.refuse(
                    f"no {source.on} of its rows is in {source.answer_key}. Spell them alike."
                )
            elif undecided and marker:
                reading.refuse(f"some of its keys are {marker!r}. {meanings}")
            elif reading.recipe.compares and not right and graded >= fewest:
                names = (source.match or "").split("=")
                reading.refuse(
                    f"none of its {graded:,} answers equals its key, as {answer!r} and {key!r}. "
                    "Name the parts to compare, write both alike, or add a `correct` column.",
                    **matching(_inside(run, reading, dict(part.logs)[number], *names)),
                )
            elif blank and (undecided or source.on):
                said = f"it has {counted(blank, 'answer')} with a blank key or none, left ungraded."
                notes[number].append(f"{said} {meanings}" if undecided else said)
    return notes


def _refuse_confidence_words(run: Run, part: Part, rows: str) -> None:
    """Refuse files whose claims are a few words that stand for no number yet."""
    for number, count, words in run.fetch(
        rf"""select file, count(*), list_sort(list(distinct as_word(problem_cell ->> '$')))
        from {rows} where problem = '{NOT_A_NUMBER}'
            and regexp_full_match(problem_cell, '"[\pL\pZ_-]+"') group by file"""
    ):
        reading = run.readings[number]
        levels = {word: str(claim) for word, claim in reading.recipe.source.levels.items()}
        many = count >= _SEVERAL and (levels or 2 * count > part.tallies[number].rows)
        if many and len(words) <= _WORDS_LISTED:
            reading.refuse(
                f"{count:,} of its claims are words: {', '.join(words)}. Give the claim that each "
                "stands for, such as 0.9.",
                levels=levels | dict.fromkeys(words, "CLAIM"),
            )


def _refuse_other_scales(run: Run, part: Part, rows: str) -> None:
    """Refuse files with so many claims out of range that the rest are in it only by chance."""
    for number, count, negative, example in run.fetch(
        f"""select file, count(*), count(*) filter (prefix(problem_cell, '"-')),
            min(as_reason(problem, problem_cell))
        from {rows} where problem in {[*OUT_OF_RANGE.values(), ABOVE_SCALE]} group by file"""
    ):
        reading, total = run.readings[number], part.tallies[number].rows
        assumed = reading.recipe.is_forecast and not reading.recipe.source.scale
        if count > _SLIGHT * total and (count >= _SEVERAL or assumed):
            found = f"{count:,} of its {total:,} claims are out of range ({example})."
            if 2 * negative > total:
                reading.refuse(f"{found} They look like log-probabilities.", scale="log")
            else:
                key = reading.recipe.form.key("scale")
                reading.refuse(f"{found} Correct them, or declare their {key}.")


def _count(run: Run, rows: str, part: Part, files: dict[int, _Verdicts]) -> None:
    """Add a part's verdicts to those of their files."""
    for number, kept, word, count, graded, wrong, cause in run.fetch(
        f"""select file, problem is null, unread_verdict, count(*), count(erred),
            count(*) filter (erred), min(as_reason(problem, problem_cell)) filter (erred)
        from {rows} group by all order by all"""
    ):
        verdicts = files[number]
        if word is not None:
            verdicts.unread[word] += count
        elif kept:
            verdicts.kept, verdicts.kept_wrong = graded, wrong
        else:
            verdicts.lost, verdicts.lost_wrong, verdicts.cause = graded, wrong, cause or ""
    for number, parsed in part.logs:
        if (count := parsed.unreadable_count) >= max(_MANY_LINES, _SLIGHT * parsed.rows):
            line, reason, _ = next(unreadable_lines(parsed))
            files[number].lost += count
            files[number].lost_wrong += count
            files[number].cause = f"line {line}: {reason}"


def _unknown_words(verdicts: _Verdicts, of_source: Counter[str]) -> str | None:
    """Return the refusal of a file with verdicts that keep coming and are not understood."""
    count = verdicts.unread.total()
    recurs = count >= _SEVERAL or any(of_source[word] > 1 for word in verdicts.unread)
    if not recurs or count <= _SLIGHT * verdicts.kept_wrong:
        return None
    return (
        f"{count:,} of its verdicts are not true, false or void, and the rest alone would mislead. "
        f"They are {first_few([repr(word[:60]) for word in verdicts.unread], _WORDS_LISTED)}."
    )


def _biased_by_lost_rows(verdicts: _Verdicts) -> str | None:
    """Return the refusal of a file whose invalid rows hold more than their share of the errors."""
    if verdicts.lost_wrong < _SEVERAL or not verdicts.kept:
        return None
    readable = verdicts.kept_wrong / verdicts.kept
    whole = (verdicts.kept_wrong + verdicts.lost_wrong) / (verdicts.kept + verdicts.lost)
    if whole <= _TOLERATED * readable:
        return None
    return (
        f"{verdicts.lost:,} of its graded rows cannot be read, and the rest alone would mislead: "
        f"they are {rate(readable)} wrong, and the whole file up to {rate(whole)}. One cause is "
        f"this: {verdicts.cause}. Correct the rows or the mapping, or set a value for blanks."
    )
