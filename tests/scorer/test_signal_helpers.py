import math

import pytest

from confidence_ledger import signals
from confidence_ledger.signals import RedFlag


@pytest.mark.parametrize(
    ("value", "source", "expected"),
    [
        (12.5, "Total: 12.5.", 1),
        (12.5, "112.5 or $12.5", 1),
        (12.5, "from 10-12.5kg", 1),
        (-12.5, "balance \u221212.5", 1),
        (12.5, "Total: 112.5", 0),
        (12.5, "12.55", 0),
        (12.5, "-12.5", 0),
        (-12.5, "12.5", 0),
        (12, "12.5", 0),
        (5, "12.5 and .5", 0),
        (200, "1,200", 0),
        (200, "1 200,00 €", 0),
        (200, "1'200", 0),
        (200, "1\u00a0200", 0),
        (200, "quantity and price: 3 200", 1),
        (12.5, "12.50", 0.7),
        (12.5, "12,50 €", 0.7),
        (0.5, "about .5", 0.7),
        (1200, "1,200.00", 0.7),
        (1200.5, "1.200,50", 0.7),
        (1200.5, "1\u202f200,50", 0.7),
        (120, "1,20", 0),
        ("Acme Ltd", "from Acme Ltd.", 1),
        ("Acme Ltd", "from ACME,\n ltd", 0.7),
        ("Müller GmbH", "Muller GmbH", 0.7),
        ("Northwind Traders", "Nortwind Traders", 0.7),
        ("Ann", "Annual report", 0),
        ("INV-2026-0041", "INV-2026-0047", 0),
        ("INV-2026-0041", "inv 2026 0041", 0.7),
        ("東京", "本社は東京都です", 1),
        ("a.*", "abc", 0),
        ("x", "", 0),
        (None, "None", None),
        (" ", "a b", None),
    ],
)
def test_source_presence(value, source, expected):
    assert signals.source_presence(value, source) == expected


@pytest.mark.parametrize(
    ("signal", "value", "forces"),
    [
        (signals.corner_case("credit note", ["credit note"]), 0.1, True),
        (signals.corner_case(0.0, [0]), 0.1, True),
        (signals.corner_case("Credit notes", ["credit note"]), 0.7, False),
        (signals.corner_case("invoice", ["credit note"]), 1, False),
        (signals.corner_case("?", ["!"]), 1, False),
        (signals.format_conformance(123, r"\d+"), 1, False),
        (signals.format_conformance("123\n", r"\d+$"), 0, True),
        (signals.format_conformance(None, r"\w+"), 0, True),
        (signals.format_conformance("x", None), None, False),
        (signals.outlier(-1, plausible=(0, 100)), 0, True),
        (signals.outlier(math.nan), 0, True),
        (signals.outlier(5, [1, 2], plausible=(0, 100)), None, False),
        (signals.outlier(0.1, [0.1] * 7), 1, False),
        (signals.outlier(0.2, [0.1] * 7), 0.2, False),
        (signals.known_category("EUR", {"EUR"}), 1, False),
        (signals.known_category("XXX", {"EUR"}), 0.3, False),
        (signals.known_category("EUR", []), None, False),
        (signals.method_prior("validated_regex"), 0.9, False),
        (signals.method_prior("free_form"), 0.65, False),
        (signals.method_prior("fallback"), 0.5, False),
        (signals.token_probability([math.log(0.9), math.log(0.4)]), 0.6, False),
        (signals.token_probability([-math.inf]), 0, False),
        (signals.token_probability([]), None, False),
        (signals.completeness("MAX_TOKENS"), 0, False),
        (signals.token_probability([0, -9999.0]), 21**-0.5, False),
        (signals.token_probability([math.log(0.01), -9999]), 0.01, False),
        *(
            (signals.completeness(reason), 0, False)
            for reason in ("SAFETY", "RECITATION", "refusal", "incomplete", "failed", "abort")
        ),
        (signals.completeness("completed"), 1, False),
        *((signals.completeness(reason), 1, False) for reason in ("stop", "COMPLETE", "eos_token")),
        *(
            (signals.completeness(reason), 0, False)
            for reason in (
                *("guardrail_intervened", "content_filtered", "malformed_model_output"),
                *("malformed_tool_use", "MODEL_ARMOR", "ESCALATION", "CONTINUATION", "NO_IMAGE"),
                *("IMAGE_OTHER", "PUP_LIMITED_DISABLED", "MISSING_THOUGHT_SIGNATURE"),
                *("max_messages", "reasoning_deadline_exceeded", "server_timeout", "model_length"),
            )
        ),
        (signals.completeness(None), None, False),
        (signals.top_two_margin([0.1, 0.6, 0.3]), 0.3, False),
        (signals.top_two_margin([1.0]), None, False),
        (signals.input_quality("An ordinary line of text.\n"), 1, False),
        (signals.input_quality("x" * 18 + "\ufffd\0"), 0.5, False),
        (signals.input_quality("short"), 0.25, False),
        (signals.item_coverage(3, 4), 0.75, False),
        (signals.item_coverage(8, 4), 0.5, False),
        (signals.item_coverage(0, 0), 1, False),
        (signals.length_ratio("x" * 5, "x" * 100, (0.1, 0.3)), 0.5, False),
        (signals.length_ratio("x" * 20, "x" * 100, (0.1, 0.3)), 1, False),
        (signals.length_ratio("x" * 60, "x" * 100, (0.1, 0.3)), 0.5, False),
        (signals.length_ratio("x", "", (0.1, 0.3)), None, False),
    ],
)
def test_values_and_red_flags(signal, value, forces):
    assert signal == pytest.approx(value)
    assert isinstance(signal, RedFlag) == forces


def test_outliers_fall_with_distance():
    confirmed = [8, 8, 10, 12, 12]  # mean 10, standard deviation 2
    found = [signals.outlier(value, confirmed) for value in (8, 13, 5, 16, 16.1)]
    assert found == [1, 0.9, 0.7, 0.7, 0.2]


@pytest.mark.parametrize(
    "call",
    [
        lambda: signals.method_prior("guess"),
        lambda: signals.token_probability([0.9]),
        lambda: signals.top_two_margin([3.2, -1.0]),
        lambda: signals.corner_case("a", "abc"),
        lambda: signals.outlier(1, plausible=(5, 0)),
        lambda: signals.item_coverage(-1, 3),
    ],
)
def test_mistaken_arguments_raise(call):
    with pytest.raises((TypeError, ValueError), match="must be"):
        call()
