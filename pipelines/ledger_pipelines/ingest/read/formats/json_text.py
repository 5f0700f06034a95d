"""Parses JSON records in Python: from lines, from an array, or from inside a document.

That is slow, but one bad line costs only itself. The standard library's parser is used because it
takes `NaN`, which Python's own logs hold.
"""

import ast
import json
import math
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
from msgspec.structs import replace

from ledger_pipelines.config.sources import Ingest
from ledger_pipelines.ingest.read.binding import MissingFields, bind, fits, too_many_columns
from ledger_pipelines.ingest.read.formats import text
from ledger_pipelines.ingest.read.formats.parsed import Layout, ParsedLog, ReadContext, Spool
from ledger_pipelines.ingest.read.formats.text import Start
from ledger_pipelines.ingest.rows import Refusal, Row, too_deep, too_long

_WHOLE_LINE = re.compile(r'(?:^|[\r\n])\{ ?".*\}(?=[\r\n]|$)')
_ARRAY = re.compile(r"\s*\[\s*(?:[{\]]|$)")
_BETWEEN_RECORDS = re.compile(r"[\s,\[\]]*")
_NOT_AN_OBJECT = "it is not a JSON object"
#: The reason for quarantining a line that its writer may not have finished.
INCOMPLETE_LINE = "the last line is incomplete; it is read again when the file has grown"
# The bare words that Python prints for floats, and those of JSON that people mix in.
_WORDS = {"nan": None, "inf": math.inf, "null": None, "true": True, "false": False}
_DECODER = json.JSONDecoder(strict=False)
# The whole document is one value, so the limit for one record cannot apply to it.
_LARGEST_DOCUMENT = 2**30
_DEEPEST_SOUGHT = 5


# Keys that DuckDB cannot take as a column's name.
_AWKWARD_KEY = re.compile(r'^$|["\\\0-\x1f\ud800-\udfff]|^file_index$', re.IGNORECASE)
_ANY_KEYS = msgspec.json.Decoder(dict[str, msgspec.Raw])


def looks_like_json(start: str) -> bool:
    """Say whether a file that starts with this text is JSON."""
    if start.lstrip().startswith("{") or _ARRAY.match(start):
        return True
    # A log that was cut or rotated mid-line starts with a stump.
    following = start.lstrip().splitlines()[1:3]
    return bool(following) and all(_WHOLE_LINE.match(line) for line in following)


def is_document(start: str) -> bool:
    """Say whether the records are in an array or spread over lines, and so are not JSON Lines."""
    spread = re.match(r"\s*\{[^\r\n}]*[\r\n]\s*\"", start) and not _WHOLE_LINE.search(start)
    return bool(spread or _ARRAY.match(start))


def read_rows(path: Path, start: text.Start, declared: str | None, limits: Ingest) -> Iterator[Row]:
    """Yield the records of a JSON document or of JSON Lines."""
    encoding = text.find_encoding(path, declared)
    if is_document(start.text):
        yield from _document_rows(text.blocks(path, encoding), limits)
        return
    for number, line in enumerate(text.lines(path, encoding, limits.max_line_bytes), 1):
        if (cells := parse_line(line, limits)) is not None:
            yield Row(number, cells, line.rstrip("\r\n"))


def parse_line(line: str, limits: Ingest) -> dict[str, Any] | str | None:
    """Return the object on a line, or the reason why it has none, or None if the line is blank."""
    if isinstance(line, text.Overlong):
        return too_long(limits.max_line_bytes)
    # Files that were joined end to end have a byte-order mark where each began.
    if not (content := line.lstrip("\ufeff").strip()):
        return None
    try:
        value = _DECODER.decode(content)
    except RecursionError:
        return too_deep(limits.max_nesting)
    except ValueError as error:
        if not line.endswith(("\n", "\r")):
            return INCOMPLETE_LINE
        return _invalid(error)
    return value if isinstance(value, dict) else _NOT_AN_OBJECT


def parse_python_literal(written: str) -> object:
    """Return a dict or list that pandas saved as Python prints it, or None if it is not one."""
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        tree = ast.parse(written, mode="eval")
        with suppress(ValueError):
            return ast.literal_eval(tree)
        return ast.literal_eval(_WordsAsConstants().visit(tree))
    return None


class _WordsAsConstants(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.expr:
        word = node.id.lower().removesuffix("inity")
        return ast.Constant(_WORDS[word]) if word in _WORDS else node


def _invalid(error: ValueError) -> str:
    """Return a parser's error as a reason for the user."""
    cause = getattr(error, "msg", "a number is too long")
    return f"it is not valid JSON ({cause.removesuffix(' at')})"


def _document_rows(blocks: Iterator[str], limits: Ingest) -> Iterator[Row]:
    """Yield one record at a time, so that an array of any size takes little memory."""
    buffer, position, line = "", 0, 1
    while True:
        skipped = _BETWEEN_RECORDS.match(buffer, position)
        begin = skipped.end() if skipped else position
        try:
            value, end = _DECODER.raw_decode(buffer, begin)
        except RecursionError:
            raise Refusal(f"near line {line:,}, {too_deep(limits.max_nesting)}.") from None
        except ValueError as error:
            too_much = len(buffer) - begin > limits.max_line_bytes
            # Doubling keeps a long record from being parsed again for every block.
            wanted = range(0 if too_much else 1 + (len(buffer) - position) // text.BLOCK_BYTES)
            if more := "".join(next(blocks, "") for _ in wanted):
                buffer, position = buffer[position:] + more, 0
                continue
            if begin == len(buffer):
                return
            failed_at = getattr(error, "pos", begin)
            line += buffer.count("\n", position, failed_at)
            unfinished = failed_at > len(buffer) - 16 or "Unterminated" in str(error)
            cause = too_long(limits.max_line_bytes) if too_much and unfinished else _invalid(error)
            raise Refusal(
                f"at line {line:,}, {cause}. Mend it there, or write JSON Lines, where a bad "
                "line costs only itself."
            ) from None
        line += buffer.count("\n", position, begin)
        raw = buffer[begin:end]
        yield Row(line, value if isinstance(value, dict) else _NOT_AN_OBJECT, raw)
        line += raw.count("\n")
        position = end


def nested_rows(path: Path, start: Start, context: ReadContext) -> Iterator[Row]:
    """Yield the records at the source's `records`. A row's line is its number among them."""
    source = context.recipe.source
    wanted = source.records or ""
    limits = replace(context.recipe.limits, max_line_bytes=_LARGEST_DOCUMENT)
    id_field = "id" if context.kind == "decisions" else "decision_id"
    number = 0
    for outer in read_rows(path, start, source.encoding, limits):
        if isinstance(outer.cells, str):
            yield outer
            continue
        found = _at(outer.cells, wanted)
        if not isinstance(found, list | dict):
            # The flag reaches every file of a run, and some may be flat.
            if fits(context.recipe, context.kind, list(outer.cells)):
                yield outer
                continue
            other = _likeliest(outer.cells, context)
            advice = context.recipe.form.advice({"records": other[0] if other else "PATH"})
            raise Refusal(f"at line {outer.line:,}, it has no records at `{wanted}`.{advice}")
        for key, record in found.items() if isinstance(found, dict) else enumerate(found):
            number += 1
            if not isinstance(record, dict):
                yield Row(number, _NOT_AN_OBJECT, repr(record))
            else:
                yield Row(number, {id_field: key} | record if isinstance(key, str) else record)


def refuse_if_nested(path: Path, start: Start, parsed: ParsedLog, context: ReadContext) -> None:
    """Refuse a file that lacks required fields and has records further in, naming their path."""
    recipe = context.recipe
    try:
        bind(recipe, context.kind, parsed.layout.columns, sparse=True)
    except MissingFields:
        first = next(read_rows(path, start, recipe.source.encoding, recipe.limits), None)
        found = _likeliest(first.cells, context) if first else None
        if found and (found[1] or parsed.rows == 1):
            advice = recipe.form.advice({"records": found[0]})
            raise Refusal(f"its records seem to lie inside it, at `{found[0]}`.{advice}") from None
    except Refusal:
        return  # Staging reports it.


def _at(value: Any, path: str) -> Any:
    """Return what is at a path such as `runs[0].rows`, or None. The path `.` is the whole."""
    for key in filter(None, re.split(r"[.\[\]]", path)):
        if isinstance(value, list):
            value = value[int(key)] if key.isdecimal() and int(key) < len(value) else None
        else:
            value = value.get(key) if isinstance(value, dict) else None
    return value


def _likeliest(document: object, context: ReadContext) -> tuple[str, bool] | None:
    """Return the path of the likeliest records, and whether they have the required fields."""
    ranked = [
        (fits(context.recipe, context.kind, list(records[0])), len(records), path)
        for path, records in _collections(document, ())
    ]
    fitting, count, path = max(ranked, default=(False, 0, ""))
    return (path, fitting) if fitting or count > 1 else None


def _collections(value: object, keys: tuple[str, ...]) -> Iterator[tuple[str, list[Any]]]:
    """Yield the path and the members of each list or object that holds only objects."""
    members = list(value.values()) if isinstance(value, dict) else value
    if isinstance(members, list) and members and all(isinstance(one, dict) for one in members):
        yield ".".join(keys) or ".", members
    if isinstance(value, dict) and len(keys) < _DEEPEST_SOUGHT:
        for key, member in value.items():
            yield from _collections(member, (*keys, key))


def scan_lines(path: Path, context: ReadContext) -> ParsedLog | None:
    """Return a parsed log with every key, or None if the file must be read row by row.

    DuckDB must be told the keys of JSON Lines, and fails on one bad line. This quick scan finds
    both without decoding any value. It is also the judge of what JSON is, since DuckDB lets a
    trailing comma pass. If there are bad lines, the parsed log is a copy of the file in which they
    are blank.
    """
    limits, unreadable = context.recipe.limits, Spool(context)
    # In the order of the file, which is the order in which the decoder tries them.
    keys: dict[str, object] = {}
    rows = lines = 0
    copy: BinaryIO | None = None
    with path.open("rb") as file, ExitStack() as closing:
        # Most lines have the first line's keys, and are skimmed more quickly once those are known.
        _skim(file.readline(limits.max_line_bytes), keys)
        file.seek(0)
        while block := file.read(text.BLOCK_BYTES):
            position = file.tell() - len(block)
            block += file.readline(limits.max_line_bytes)
            if not block.endswith(b"\n") and file.peek(1):
                return None
            if (count := _skim(block, keys)) is not None:
                rows += count
            else:
                for number, raw in enumerate(block.splitlines(keepends=True), lines + 1):
                    if raw.endswith(b"\r"):
                        return None
                    line = raw.decode("utf-8", "surrogateescape")
                    if isinstance(found := parse_line(line, limits), dict):
                        keys |= dict.fromkeys(found)
                        rows += 1
                    elif found:
                        unreadable.add_unreadable(number, found, line.rstrip("\r\n"))
                        if copy is None:
                            path = shutil.copyfile(path, context.new_path(".jsonl"))
                            copy = closing.enter_context(path.open("r+b"))
                        copy.seek(position)
                        copy.write(b" " * len(raw.rstrip(b"\n")))
                    position += len(raw)
            if len(keys) > limits.max_columns:
                raise too_many_columns(limits.max_columns)
            lines += text.count_breaks(block)
    if any(map(_AWKWARD_KEY.search, keys)) or len({key.lower() for key in keys}) < len(keys):
        return None
    layout = Layout("jsonl", tuple(sorted(keys)), sparse=True)
    return ParsedLog(path, layout, rows, unreadable.flush() if copy else None, unreadable.count)


def _skim(block: bytes, keys: dict[str, object]) -> int | None:
    """Add the keys on these lines to `keys`. Return their number, or None if one is bad."""
    try:
        # A new key fails here, and so does one that cannot name a field.
        with suppress(ValueError, msgspec.ValidationError):
            return len(_known_keys_only(tuple(keys)).decode_lines(block))
        records = _ANY_KEYS.decode_lines(block)
    except (ValueError, msgspec.DecodeError, RecursionError):
        return None
    keys |= dict.fromkeys(chain.from_iterable(records))
    return len(records)


@lru_cache(maxsize=64)
def _known_keys_only(keys: tuple[str, ...]) -> msgspec.json.Decoder[Any]:
    """Return a decoder that fails on any other key, and is twice as quick for building no dict."""
    names = {f"k{index}": key for index, key in enumerate(keys)}
    fields: list[Any] = [(name, msgspec.Raw, None) for name in names]
    line = msgspec.defstruct("Line", fields, rename=names, forbid_unknown_fields=True, gc=False)
    return msgspec.json.Decoder(line)
