"""Each spelling of a value, and each that must not pass for one."""

import json
from datetime import UTC, datetime

import pytest

from ledger_pipelines import engine
from ledger_pipelines.config.operations import Engine
from ledger_pipelines.ingest.read.validation import value_macros


@pytest.fixture(scope="module")
def read():
    with engine.connect(Engine(threads=1), None) as connection, value_macros(connection):

        def run(expression, texts):
            query = f"select x, {expression} from unnest(from_json($1, '[\"varchar\"]')) as t(x)"
            return dict(connection.execute(query, [json.dumps(list(texts))]).fetchall())

        yield run


def check(read, expression, expected):
    assert read(expression, expected) == expected


def test_numbers(read):
    good = {
        "80": 80,
        "79.6": 79.6,
        " 79,6 ": 79.6,
        "85%": 85,
        "85,5\u00a0%": 85.5,
        "8.05E+01": 80.5,
    }
    bad = ["1_0", "0x10", "inf", "infinity", "NaN", "true", "about 80", "1,234.5", "８０", "", "1e"]
    check(read, "as_number(x)", good | {".5": 0.5, "+1": 1} | dict.fromkeys(bad))


def test_fractions(read):
    good = {"0": 0, "1": 1, "0,25": 0.25, "25%": 0.25, "1.0000000002": 1, "1e-5": 1e-5}
    check(read, "as_fraction(x)", good | dict.fromkeys(["25", "-0.1", "1.01", "nan", "1e999"]))


def test_verdicts(read):
    right = ["true", "TRUE", "1", "1.0", "yes", " Y ", "pass", "Passed", "correct"]
    wrong = ["false", "False", "0", "0,0", "no", "FAIL", "incorrect", "wrong"]
    neither = ["4.0", "0.5", "0.6", "2", "-1", "maybe", "", "not correct"]
    expected = dict.fromkeys(right, 1) | dict.fromkeys(wrong, 0) | dict.fromkeys(neither)
    check(read, "as_verdict(x)", expected | {"void": -1, " VOID": -1})


def test_names_stay_text(read):
    same = {name: name for name in ["007", "4.10", "NA", "o'brien", "=1+1", "../x", "a  b"]}
    tidied = {" a\t": "a", "a\0": "a", "\u00a0a": "a", "Jose\u0301": "José", " ": None, "a\n": "a"}
    check(read, "as_name(x)", same | tidied)
    check(
        read, "as_label(x)", {"v2": "v2"} | dict.fromkeys(["NA", "null", "None", "n/a", " ", "NaN"])
    )


def microseconds(*parts):
    return round(datetime(*parts, tzinfo=UTC).timestamp() * 1e6)


def test_spellings_of_one_time(read):
    spellings = [
        *(
            "2026-01-05T14:30:00Z",
            "2026-01-05 14:30:00+00:00",
            "2026-01-05T14:30:00",
            "2026-01-05T14:30",
        ),
        *("2026-01-05T20:00:00+05:30", "2026-01-05T15:30:00+0100", "2026-01-05 09:30:00-05"),
        *("2026-01-05t14:30:00z", " 2026-01-05 14:30:00 UTC ", '"2026-01-05T14:30:00.000Z"'),
        *("2026-01-05 14:30:00,000", "2026/01/05 14:30", "2026-01-05 14:30:00 +0000 UTC"),
        *("2026-01-05T15:30:00+01:00[Europe/Paris]", "20260105T143000Z", "20260105143000"),
        *("5 January 2026 14:30", "Jan 5, 2026 2:30 PM", "Monday, January 5th, 2026 at 2:30pm"),
        *("05-Jan-26 14:30", "Mon, 05 Jan 2026 14:30:00 GMT", "Mon Jan  5 14:30:00 2026"),
        *(
            "Mon Jan 05 2026 15:30:00 GMT+0100 (Central European Time)",
            "05/Jan/2026:14:30:00 +0000",
        ),
        *("05/01/2026 14:30", "5.1.2026, 14:30:00", "05/01/26 02:30:00 PM"),
        *("1767623400", "1767623400.0", "1767623400000", "1767623400000000", "1767623400000000000"),
        "1.7676234e9",
    ]
    expected = dict.fromkeys(spellings, microseconds(2026, 1, 5, 14, 30))
    expected |= dict.fromkeys(
        ["2026-01-05", "20260105", "Jan 5, 2026 12:00 AM"], microseconds(2026, 1, 5)
    )
    expected["1767623400123456789"] = microseconds(2026, 1, 5, 14, 30, 0, 123456)
    months = "January February March April May June July August September October November December"
    expected |= {f"3 {m} 2026": microseconds(2026, n, 3) for n, m in enumerate(months.split(), 1)}
    check(read, "epoch_us(as_time(x, 'UTC', false))", expected)


def test_what_is_no_time(read):
    texts = [
        *(
            "epoch",
            "infinity",
            "2026-02-30",
            "2026-13-01T00:00:00Z",
            "14:30",
            "2026",
            "86400",
            "0",
        ),
        *("2026-01-05 14:30:00 EST", "2026-01-05 25:00", "2026-01-05 14:30 PM", "Jan 2026", "soon"),
        *("2026-01-05T14:30:00+99:00", "9999999999999999999", "1.00000000e99", "2026-01-05 14:3"),
    ]
    check(read, "as_time(x, 'UTC', false)", dict.fromkeys(texts))
    times = {"0026-01-05": False, "9999-12-31": False, "1970-01-01": False, "1969-07-20": True}
    check(read, "is_plausible_time(as_time(x, 'UTC', false))", times)


def test_a_declared_zone_applies_only_to_times_that_name_none(read):
    expected = {
        "2026-01-05 09:30:00": microseconds(2026, 1, 5, 14, 30),
        "7/5/2026 9:30 AM": microseconds(2026, 7, 5, 13, 30),
        "2026-01-05T09:30:00Z": microseconds(2026, 1, 5, 9, 30),
        "1767623400": microseconds(2026, 1, 5, 14, 30),
    }
    check(read, "epoch_us(as_time(x, 'America/New_York', true))", expected)


def test_signals(read):
    good = {
        '{"a":0.5,"b":null}': {"a": 0.5, "b": None},
        '{ "a" : 1e-3, "b": true }': {"a": 0.001, "b": 1},
        "{'a': 0.5, 'b': None}": {"a": 0.5, "b": None},
        '{"a": "0.5", "b": NaN}': {"a": 0.5, "b": None},
        '{"e\u0301/~\\"": 0.25, "$.x": 1, "*": 0}': {'é/~"': 0.25, "$.x": 1, "*": 0},
        "{}": {},
        "{'a': nan, 'caf\\xe9': True, \"it's\": -1}": {"a": None, "café": 1, "it's": -1},
        '{"a":1.5,"b":-1}': {"a": 1.5, "b": -1},
        '{"a":-1e-5}': {"a": -1e-5},
    }
    found = read("as_signals(x)", good)
    assert {text: json.loads(stored) for text, stored in found.items()} == good
    bad = ['{"a":1e999}', '{"a":"high"}', '{"a":{"b":1}}', "[0.5]", "0.5", '{"a":0.5']
    bad += ["{'a': inf}", "{'a': len('x')}", "{'a'}", "{'\\ud800': 1}", "{'a': " + "[" * 999]
    check(read, "as_signals(x)", dict.fromkeys([*bad, '{"a":Infinity}']))


def test_evidence_tags(read):
    good = {'["a", "b"]': ["a", "b"], "['a', 'b']": ["a", "b"], "a; b": ["a", "b"], "[]": []}
    good |= {'["e\u0301", 7, null]': ["é", "7"]}
    assert {text: json.loads(tags) for text, tags in read("as_tags(x)", good).items()} == good
    check(read, "as_tags(x)", dict.fromkeys(['["a"', '{"a":1}', '[["a"]]', "NA"]))
