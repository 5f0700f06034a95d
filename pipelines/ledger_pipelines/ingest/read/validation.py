"""The one validation path: SQL from a file's text cells to typed fields and a `problem`."""

import json
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from importlib.resources import files
from typing import NamedTuple

import duckdb

from confidence_ledger.checks import LONGEST_NAME
from confidence_ledger.recorder import EXTRA_COLUMNS, NAMES
from ledger_pipelines.engine import define_once, literal
from ledger_pipelines.ingest.read.binding import Binding, Place, plain_name
from ledger_pipelines.ingest.read.formats.json_text import parse_python_literal
from ledger_pipelines.ingest.read.formats.parsed import Layout
from ledger_pipelines.ingest.recipe import Recipe, level_claims
from ledger_pipelines.ingest.rows import (
    ALIAS,
    SIGNAL_PREFIX,
    SLICE_PREFIX,
    VERDICT_FIELDS,
    is_in_extra,
    required_fields,
    too_deep,
    too_long,
    type_of,
)
from ledger_pipelines.schema import FIELDS_IN_EXTRA

_FAULTS = {
    "number": "is not a number",
    "scale": "is neither 1 nor 100",
    "fraction": "is not a number from 0 to 1",
    "signal": "is not a finite number",
    "flag": "is neither true nor false",
    "time": "is not a time such as 2026-01-31T09:30:00Z",
    "verdict": "is not a verdict (true, false, void, or a word given as correct, wrong or void)",
    "verifier": "is not human, downstream or monitor (map it under [ingest.verifiers])",
    "signals": "is not a JSON object of finite numbers",
    "tags": "is not a JSON array of text",
}
_PREFIXED = ("id", "decision_id", ALIAS)
_NAMES_INSIDE = {
    "signals": "json_keys({0})",
    "evidence_sources": "({0} ->> '$[*]')",
    "slices": "json_keys({0}) || ({0} ->> '$.*')",
}
_FEW_COLUMNS = 24
#: So many of a file's paths are checked for finding anything, with one bit each.
MOST_PATHS = 62
#: The `problem` of a claim that cannot be read.
NOT_A_NUMBER = f"claimed_confidence {_FAULTS['number']}"
#: By scale, the `problem` of a claim that lies outside it.
OUT_OF_RANGE = {top: f"claimed_confidence is not between 0 and {top}" for top in (1, 100)}


class _Rule(NamedTuple):
    """One way in which a row can be invalid. Each part is SQL."""

    condition: str
    #: The kind of fault, in fixed words that hold nothing of the row.
    problem: str
    #: The cell at fault, as it is shown to the user.
    cell: str = "null::varchar"


@contextmanager
def value_macros(connection: duckdb.DuckDBPyConnection) -> Iterator[None]:
    """Let `connection` and its cursors use the macros of values.sql, until the block ends."""
    with connection.cursor() as owner:
        owner.create_function("python_json", _python_json, ["varchar"], "varchar")
        try:
            define_once(connection, (files(__package__) / "values.sql").read_text("utf-8"))
            yield
        finally:
            # A database that is lent again must not keep the function of a closed connection.
            owner.remove_function("python_json")


# DuckDB asks once for each path into a cell, for a few thousand rows at a time.
@lru_cache(maxsize=8192)
def _python_json(cell: str) -> str:
    """Return a Python literal as JSON, which is `null` if the cell holds none that JSON can."""
    try:
        written = json.dumps(parse_python_literal(cell), ensure_ascii=False)
        return written.encode().decode()  # A lone surrogate is no text.
    except (TypeError, ValueError, RecursionError):
        return "null"


class Validation:
    """Builds the query for files with the same columns.

    Its input has `file`, `position` and the text cells `c0`, `c1`, ... Field number n becomes the
    text `tn`, then the value `vn`, so that no name from a file or a mapping is ever an SQL name.
    An invalid row gets the `problem` and `problem_cell` of the first rule that it breaks. The
    `problem` of a spreadsheet's empty row, which is not a record at all, is the empty text.
    """

    def __init__(self, recipe: Recipe, binding: Binding, layout: Layout, month_first: bool) -> None:
        columns = layout.columns
        self._is_grid = layout.format != "parquet" and not layout.sparse
        self._recipe = recipe
        self._binding = binding
        self._columns = columns
        self._month_first = month_first
        self._required = required_fields(binding.kind, binding.graded)
        fields = dict.fromkeys([*self._required, *binding.fields])
        self._text = {field: f"t{number}" for number, field in enumerate(fields)}
        self._value = {field: f"v{number}" for number, field in enumerate(fields)}
        self._cells = [f"c{index}" for index in range(len(columns))]
        self._signals = [field for field in fields if field.startswith(SIGNAL_PREFIX)]
        self._extra = self._members_of_extra()
        self._answer = text_at(binding.answer) if binding.answer else "chosen.name"

    @property
    def columns(self) -> tuple[str, ...]:
        """Return the query's columns. Fields that the file lacks are left out."""
        return (*self._outputs(), "problem", "problem_cell")

    def query(self, cells: str, answer_key: str = "") -> str:
        """Return the SELECT that types and validates the rows of `cells`."""
        if self._binding.on:
            cells = f"""select cells.*, truth as c{len(self._cells)} from ({cells}) as cells
                left join {answer_key} on question = as_question({text_at(self._binding.on)})"""
        if self._binding.choices:
            cells = f"select *, {self._chosen()} as chosen from ({cells})"
        texts = ", ".join(f"{self._text_of(f)} as {name}" for f, name in self._text.items())
        values = ", ".join(f"{self._value_of(f)} as {name}" for f, name in self._value.items())
        outputs = ", ".join(f'{sql} as "{name}"' for name, sql in self._outputs().items())
        rules = list(enumerate(self._rules()))
        broken = " ".join(f"when {rule.condition} then {n}" for n, rule in rules)
        problems = " ".join(f"when {n} then {rule.problem}" for n, rule in rules)
        shown = " ".join(f"when {n} then {rule.cell}" for n, rule in rules)
        return f"""
            with texts as (select *, {texts} from ({cells})),
            typed as (select *, {values}, {self._scale()} as claim_scale from texts),
            checked as (select *, case {broken} end as rule from typed)
            select file, position, {outputs},
                case when rule is not null then case rule {problems} end end as problem,
                case when rule is not null then case rule {shown} end end as problem_cell
            from checked"""

    def _text_of(self, field: str) -> str:
        """Return SQL for a field's text, from its columns or else from the value set for it."""
        found = [_cell(place) for place in self._binding.places.get(field, ())]
        source = self._recipe.source
        if field == "correct" and self._recipe.compares and found:
            answer, key = self._answer, text_at(self._binding.places[field])
            verdict = f"agree({answer}, {key})"
            if source.blank_key == "none":
                # A question that is not in the key's file is still pending.
                known = f"{key} is not null" if self._binding.on else "true"
                blank = f"case when {known} then is_blank({answer}) end"
                return f"if(is_blank({key}), {blank}, {verdict})::varchar"
            return f"if(is_blank({key}), null, {verdict})::varchar"
        if field == "claimed_confidence":
            if source.no_confidence:
                return "null::varchar"
            found = ["chosen.claim"] if self._binding.choices else found
            if levels := level_claims(source).items():
                cases = " ".join(f"when as_word({literal(w)}) then '{c}'" for w, c in levels)
                found = [f"case as_word({text}) {cases} else {text} end" for text in found]
        if field not in self._binding.constants:
            return f"coalesce({', '.join(found)})" if found else "null::varchar"
        present = "as_name({0})" if type_of(field) == "name" else "if(is_absent({0}), null, {0})"
        constant = literal(self._binding.constants[field])
        return f"coalesce({', '.join([*map(present.format, found), constant])})"

    def _chosen(self) -> str:
        """Return SQL for the `name` and `claim` of the option that was answered or is likeliest."""
        each = ", ".join(
            f"an_option({literal(name or '')}, {_cell(place)})"
            for name, place in self._binding.choices
        )
        name, place = self._binding.choices[0]
        options = f"[{each}]" if name else f"options_in(as_json({_cell(place)}))"
        if self._binding.answer:
            return f"list_filter({options}, lambda o: agree({self._answer}, o.name))[1]"
        return f"likeliest({options})"

    def _value_of(self, field: str) -> str:
        """Return SQL for a field's value, which is null if its text is not one."""
        text, source = self._text[field], self._recipe.source
        match type_of(field):
            case "time":
                zone = literal(source.timezone)
                return f"as_time({text}, {zone}, {self._month_first})"
            case "verifier":
                words = {name: name for name in ("human", "downstream", "monitor")}
                for word, name in (self._recipe.limits.verifiers | source.verifiers).items():
                    words[unicodedata.normalize("NFC", word).strip().lower()] = name
                cases = " ".join(f"when {literal(w)} then '{name}'" for w, name in words.items())
                return f"case {text} {cases} else case lower(tidy({text})) {cases} end end"
            case "verdict" if not self._recipe.compares:
                return self._verdict(text)
            case "number" if source.scale == "log":
                number = f"as_number({text})"
                marker = self._text.get("claimed_confidence_scale", "null")
                is_log = f"{number} is not null and is_absent({marker}) and '%' not in {text}"
                return f"case when {is_log} then exp(least({number}, 9)) else {number} end"
            case "signal":
                return f"signal_value({text})"
            case other:
                return f"as_{other}({text})"

    def _verdict(self, text: str) -> str:
        """Return SQL for a verdict: 1 is right, 0 wrong and -1 void."""
        source = self._recipe.source
        lists = ((source.correct, 1), (source.wrong, 0), (source.void, -1))
        words = [(literal(word), meaning) for listed, meaning in lists for word in listed]
        if not words:
            return f"as_verdict({text})"
        cases = " ".join(f"when as_word({word}) then {meaning}" for word, meaning in words)
        # Where `yes` means wrong, `no` cannot keep its usual meaning.
        reverses = " or ".join(f"as_verdict({word}) = {1 - meaning}" for word, meaning in words)
        usual = f"if({reverses}, null, as_verdict({text}))"
        return f"coalesce(case as_word({text}) {cases} end, {usual})::tinyint"

    def _outputs(self) -> dict[str, str]:
        """Return the SQL for each column: the ledger's own, and those that the checks need."""
        nested = {*self._signals, *filter(is_in_extra, self._value)}
        outputs = {field: value for field, value in self._value.items() if field not in nested}
        named = "id" if self._binding.kind == "decisions" else "decision_id"
        for place in self._binding.id_parts if named in outputs else ():
            outputs[named] = f"({outputs[named]} || '#' || coalesce(as_name({_cell(place)}), ''))"
        if prefix := self._recipe.source.id_prefix:
            outputs |= {f: f"{literal(prefix)} || {outputs[f]}" for f in _PREFIXED if f in outputs}
        if self._binding.kind == "decisions":
            outputs["task_type"] = f"coalesce({outputs.get('task_type', 'null')}, 'default')"
            outputs["abstained"] = f"coalesce({outputs.get('abstained', 'null')}, false)"
            outputs["undated"] = f"{outputs.get('decided_at', 'null')} is null"
            outputs["claim"] = outputs.pop("claimed_confidence")
            outputs["claim_scale"] = "claim_scale"
            if self._recipe.is_forecast:
                claim, top = outputs["claim"], "claim_scale"
                outputs["claim"] = f"greatest({claim}, round({top} - {claim}, 12))"
                if truth := outputs.get("correct"):
                    agrees = f"(({claim} >= {top} / 2) = ({truth} = 1))::tinyint"
                    outputs["correct"] = f"if({truth} = -1, -1, {agrees})"
            outputs.pop("claimed_confidence_scale", None)
            if self._signals:
                outputs["signals"] = self._all_signals()
            outputs["key"] = f"hash({outputs.get('id', 'null')})"
        else:
            outputs["known_at"] = outputs["resolved_at"]
            outputs["key"] = f"hash({outputs['decision_id']}, {outputs['known_at']})"
        if verdict := outputs.get("correct"):
            outputs |= {"correct": f"nullif({verdict}, -1) = 1", "void": f"{verdict} = -1"}
            outputs["verifier"] = f"coalesce({outputs.get('verifier', 'null')}, 'downstream')"
            text = self._text["correct"]
            outputs["erred"] = f"nullif({verdict}, -1) = 0"
            outputs["unread_verdict"] = (
                f"case when {_unread(text, self._value['correct'])} then left(tidy({text}), 60) end"
            )
            if self._recipe.compares or self._binding.on:
                key = text_at(self._binding.places["correct"])
                answer = self._answer if self._recipe.compares else "'-'"
                outputs["given_key"] = f"left(tidy({key}), 40)"
                outputs["given_answer"] = f"left(as_name({answer}), 40)"
        if self._binding.graded:
            outputs["content"] = self._content()
        if self._extra:
            outputs["extra"] = self._all_extra()
        clues = [
            f"case when {text} not like '____-%' then order_clue({text}) else 0 end"
            for field, text in self._text.items()
            if type_of(field) == "time"
        ]
        outputs["order_clue"] = f"({' | '.join(clues or ['0'])})::utinyint"
        outputs["paths_found"] = self._paths_found()
        return outputs

    def _scale(self) -> str:
        """Return SQL for a claim's stated scale. A percent sign or marker outranks the source's."""
        marker = self._value.get("claimed_confidence_scale", "null")
        claim = self._text.get("claimed_confidence")
        percent = f"if(contains({claim}, '%'), 100, null)" if claim else "null"
        # Fractions among percentages are found later, among the claims that state no scale.
        is_open = self._recipe.scale == 100 and not self._recipe.is_forecast
        declared = "null" if is_open else self._recipe.scale or "null"
        return f"coalesce({percent}, {marker}, {declared})::utinyint"

    def _paths_found(self) -> str:
        """Return SQL for a number with one bit for each of the binding's paths that a row has."""
        bits = []
        for bit, field in enumerate(self._binding.paths[:MOST_PATHS]):
            exists = " or ".join(
                f"json_exists(as_json(c{place.column}), {_pointer(place)})"
                for place in self._binding.places[field]
            )
            bits.append(
                f"case when {self._text[field]} is not null then {1 << bit}"
                f" when {exists} then {1 << bit} else 0 end"
            )
        return f"({' | '.join(bits)})::bigint" if bits else "0::tinyint"

    def _all_slices(self) -> str | None:
        """Return SQL for the object of slices, or None if the file has none."""
        pairs = ", ".join(
            f"{_key(unicodedata.normalize('NFC', f.removeprefix(SLICE_PREFIX)))} || to_json({v})"
            for f, v in sorted(self._value.items())
            if f.startswith(SLICE_PREFIX)
        )
        mapped = f"nullif('{{' || concat_ws(',', {pairs}) || '}}', '{{}}')" if pairs else "null"
        if not (logged := self._value.get("slices")):
            return mapped if pairs else None
        # A column of that name which holds no object means something else, and is kept as it is.
        merged = (
            f"json_merge_patch({logged}, coalesce({mapped}, '{{}}'))::varchar" if pairs else logged
        )
        return f"if({logged} is null, coalesce({mapped}, {self._text['slices']}), {merged})"

    def _all_signals(self) -> str:
        """Return SQL for the object of signals, with those from their own columns merged in."""
        names = {
            unicodedata.normalize("NFC", f.removeprefix(SIGNAL_PREFIX)): f for f in self._signals
        }
        pairs = ", ".join(
            f"{_key(name)} || nullif({self._value[field]}, 'null')"
            for name, field in sorted(names.items())
        )
        mapped = f"nullif('{{' || concat_ws(',', {pairs}) || '}}', '{{}}')"
        if logged := self._value.get("signals"):
            return f"coalesce(json_merge_patch({logged}, {mapped})::varchar, {logged}, {mapped})"
        return mapped

    def _members_of_extra(self) -> dict[str, str]:
        """Return the SQL for each key of `extra`: the unknown columns, and the fields kept there.

        A column that has a field's name but is not read as that field gets its number added.
        """
        fields = {field: value for field, value in self._value.items() if field in FIELDS_IN_EXTRA}
        if slices := self._all_slices():
            fields["slices"] = slices
        members: dict[str, str] = {}
        for index in self._binding.unknown:
            name = self._columns[index]
            displaced = name in fields and Place(index) not in self._binding.places.get(name, ())
            if not name or name in members or displaced:
                name = f"{name or 'column'}_{index + 1}"
            members[name] = self._cells[index]
        return members | fields

    def _all_extra(self) -> str:
        """Return SQL for `extra`, where the recorder's extra columns stand beside the others."""
        if (own := self._extra.get(EXTRA_COLUMNS)) is None:
            return _json_object(self._extra)
        is_object = f"coalesce(starts_with({own}, '{{') and is_json({own}), false)"
        rest = _json_object(self._extra | {EXTRA_COLUMNS: f"if({is_object}, null, {own})"})
        return (
            f"if({is_object}, json_merge_patch({own}, coalesce({rest}, '{{}}'))::varchar, {rest})"
        )

    def _content(self) -> str:
        """Return SQL for what stands in for a graded row's id: its cells apart from the verdict's.

        It is made of the file's own columns, so that a changed mapping does not make new rows.
        """
        cells = dict(enumerate(self._cells))
        for field, places in self._binding.places.items():
            if field in VERDICT_FIELDS:
                for place in places:
                    cells[place.column] = _without(place)
        cells.pop(len(self._cells), None)  # The key from another file.
        for place in self._binding.places.get("decided_at", ()):
            if not place.keys:
                cells[place.column] = f"epoch_us({self._value['decided_at']})::varchar"
        # A column with no name is a saved row index, which changes when the rows are sorted.
        named = sorted(
            (literal(f"{name}="), cell)
            for index, cell in cells.items()
            if (name := plain_name(self._columns[index]))
        )
        names, texts = (", ".join(pair[side] for pair in named) for side in (0, 1))
        content = f"identity_of_cells([{names}]::varchar[], [{texts}]::varchar[])"
        return f"case when {self._value.get('id', 'null')} is null then {content} end"

    def _rules(self) -> Iterator[_Rule]:
        """Yield the rules for a whole row, and then those of each field."""
        longest, depth = self._recipe.limits.max_line_bytes, self._recipe.limits.max_nesting
        yield _Rule(f"{_total(self._cells)} > {longest}", literal(too_long(longest)))
        if self._is_grid:
            blank = f"trim(concat({', '.join(self._cells)})) = ''"
            yield _Rule(f"case when is_plain(c0) then false else {blank} end", "''")
        if cells := ", ".join(self._extra.values()):
            balanced = literal(r"(?:[\[{]" * depth + r"[\]}])*" * depth)
            deeper = f"lambda cell: nests_deeper(cell, {depth}, {balanced})"
            # Few rows have enough brackets to be worth the list.
            brackets = f"strlen(regexp_replace(concat({cells}), '[^\\[{{]+', '', 'g'))"
            is_too_deep = f"""case
                when {_total(list(self._extra.values()))} <= {2 * depth} then false
                when {brackets} <= {depth} then false
                else list_contains(list_transform([{cells}], {deeper}), true) end"""
            yield _Rule(is_too_deep, literal(too_deep(depth)))
        for field, text in self._text.items():
            yield from self._field_rules(field, text, self._value[field])

    def _field_rules(self, field: str, text: str, value: str) -> Iterator[_Rule]:
        """Yield one field's rules. Inner `case`s keep a costly test from rows that passed."""
        cell = f"shown({text})"
        if fault := _FAULTS.get(type_of(field)):
            yield _Rule(_unread(text, value), literal(f"{field} {fault}"), cell)
        fault = f"has a control character or more than {LONGEST_NAME} characters"
        if field in NAMES or field.startswith(SLICE_PREFIX):
            problem = literal(f"{field if field in NAMES else 'a slice'} {fault}")
            yield _Rule(f"is_bad_name({value}, {LONGEST_NAME})", problem, cell)
        if names := _NAMES_INSIDE.get(field):
            bad = f"list_filter({names.format(value)}, lambda n: is_bad_name(n, {LONGEST_NAME}))"
            found = f"case when may_hold_bad_name({value}, {LONGEST_NAME}) then len({bad}) > 0 end"
            yield _Rule(found, f"'a name in {field} {fault}'", f"shown({bad}[1])")
        if type_of(field) == "time":
            problem = f"'{field} is before 1900, after 2200 or the zero of computer time'"
            yield _Rule(f"not is_plausible_time({value})", problem, cell)
        is_claim = field == "claimed_confidence"
        if field in self._required and not (is_claim and self._recipe.source.no_confidence):
            problem = f"{field} is missing"
            if is_claim and self._binding.choices:
                problem += ": the choices have no probability for the answer"
            if field in self._binding.paths:
                problem += f": there is nothing at `{self._recipe.columns[field]}`"
            excused = self._needs_no_claim() if is_claim else "false"
            yield _Rule(f"case when {value} is null then not {excused} end", literal(problem))
        if is_claim:
            # While the scale is open, a claim may be as high as 100 allows, and as low as 1 does.
            top, unit = "coalesce(claim_scale, 100)", "coalesce(claim_scale, 1)"
            within = f"is_within(if({value} < 0, {value} * {top} / {unit}, {value}), {top})"
            problem = f"if({top} = 1, '{OUT_OF_RANGE[1]}', '{OUT_OF_RANGE[100]}')"
            yield _Rule(f"not {within}", problem, cell)
        if field == "signals":
            most = self._recipe.limits.max_signals
            count = f"case when strlen({value}) > {5 * most} then len(json_keys({value})) end"
            problem = f"'the decision has more than {most:,} signals (ingest.max_signals)'"
            yield _Rule(f"{count} > {most}", problem)

    def _needs_no_claim(self) -> str:
        """Return SQL that is true of an abstention, and of a row with a signal to learn from."""
        abstained = f"coalesce({self._value.get('abstained', 'null')}, false)"
        signals = self._all_signals() if self._signals else self._value.get("signals", "null")
        return rf"""({abstained} or regexp_matches(coalesce({signals}, ''), '"\s*:\s*-?\d'))"""


def _json_object(cells: dict[str, str]) -> str:
    """Return SQL for the JSON object of those of these cells that have a value, or null."""
    if len(cells) <= _FEW_COLUMNS:
        each = (f"{_key(name)} || json_of_cell({cell})" for name, cell in cells.items())
        members = f"concat_ws(',', {', '.join(each)})"
    else:
        # A list is several times slower to run, and far quicker to plan.
        keys, texts = ", ".join(map(_key, cells)), ", ".join(cells.values())
        member = f"lambda cell, n: [{keys}][n] || json_of_cell(cell)"
        members = f"array_to_string(list_transform([{texts}], {member}), ',')"
    return f"('{{' || nullif({members}, '') || '}}')"


def _key(name: str) -> str:
    """Return an SQL literal of a JSON key and its colon."""
    return literal(json.dumps(name, ensure_ascii=False) + ":")


def _total(cells: Sequence[str]) -> str:
    """Return SQL for the cells' length, summed as a tree because DuckDB limits its depth."""
    if len(cells) == 1:
        return f"coalesce(strlen({cells[0]}), 0)"
    half = len(cells) // 2
    return f"({_total(cells[:half])} + {_total(cells[half:])})"


def text_at(places: Sequence[Place]) -> str:
    """Return SQL for the text at the first of these places that has any."""
    return f"coalesce({', '.join(map(_cell, places))})"


def _cell(place: Place) -> str:
    """Return SQL for the text at a place."""
    cell = f"c{place.column}"
    if not place.keys:
        return cell
    return f"(as_json({cell}) ->> {_pointer(place)})"


def _pointer(place: Place) -> str:
    """Return an SQL literal of the JSON pointer to a place within its cell."""
    return literal("".join("/" + key.replace("~", "~0").replace("/", "~1") for key in place.keys))


def _unread(text: str, value: str) -> str:
    """Return SQL that is true where a field has a text that gave no value."""
    return f"case when {value} is null and {text} is not null then not is_absent({text}) end"


def _without(place: Place) -> str:
    """Return SQL for a cell's text, less the part that `place` names."""
    if not place.keys:
        return "null::varchar"
    cell = f"c{place.column}"
    removal: object = None
    for key in reversed(place.keys):
        removal = {key: removal}
    patched = f"json_merge_patch({cell}, {literal(json.dumps(removal))})::varchar"
    return f"case when is_json({cell}) then nullif({patched}, '{{}}') end"
