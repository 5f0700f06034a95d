"""Signals from how an answer was produced."""

import heapq
import math
import unicodedata
from collections.abc import Iterable, Sized

from confidence_ledger import checks

_METHOD_PRIORS = {
    "validated_regex": 0.90,
    "structured_output": 0.75,
    "free_form": 0.65,
    "fallback": 0.50,
}
_FINISHED = {
    *("stop", "end_turn", "stop_sequence", "completed", "complete", "eos_token"),
    *("tool_calls", "tool_use", "function_call"),
}
_CUT_SHORT = {
    *("length", "max_tokens", "max_output_tokens", "model_context_window_exceeded", "incomplete"),
    *("content_filter", "refusal", "safety", "recitation", "language", "blocklist", "spii"),
    *("prohibited_content", "image_safety", "image_prohibited_content", "image_recitation"),
    *("failed", "error", "abort", "cancelled", "schema_enforcement_failed", "malformed_response"),
    *("malformed_function_call", "unexpected_tool_call", "too_many_tool_calls"),
    *("guardrail_intervened", "content_filtered", "malformed_model_output", "malformed_tool_use"),
    *("model_armor", "escalation", "continuation", "no_image", "image_other", "model_length"),
    *("pup_limited_disabled", "missing_thought_signature", "max_messages", "server_timeout"),
    "reasoning_deadline_exceeded",
}
# OpenAI writes this for a token outside its top 20, which can be no likelier than one in 21.
_UNLISTED_TOKEN, _UNLISTED_AT_MOST = -9999.0, -math.log(21)


def method_prior(method: str) -> float:
    """Return a first guess from the way in which the answer was made. It is enough to start."""
    if method not in _METHOD_PRIORS:
        raise ValueError(f"method must be one of {', '.join(_METHOD_PRIORS)}, not {method!r}")
    return _METHOD_PRIORS[method]


def token_probability(logprobs: Iterable[float]) -> float | None:
    """Return the geometric mean of the tokens' probabilities, from their natural logarithms.

    The mark -9999, for a token outside the provider's top list, counts as one chance in 21, or as
    the answer's least likely token if that is lower.
    """
    values = [checks.number(logprob, "a log-probability") for logprob in logprobs]
    # Servers round a certain token to a hair above 0.
    if not all(value <= 1e-4 for value in values):
        raise ValueError("log-probabilities must be 0 or less; take the log of probabilities first")
    unlisted = min([_UNLISTED_AT_MOST, *(value for value in values if value != _UNLISTED_TOKEN)])
    values = [unlisted if value == _UNLISTED_TOKEN else value for value in values]
    return min(1.0, math.exp(math.fsum(values) / len(values))) if values else None


def completeness(finish_reason: str | None) -> float | None:
    """Return 1 if the model finished, 0 if it was cut short, blocked or failed, and else None."""
    reason = (finish_reason or "").lower()
    if reason in _CUT_SHORT:
        return 0.0
    return 1.0 if reason in _FINISHED else None


def top_two_margin(probabilities: Iterable[float]) -> float | None:
    """Return how far a classifier's best class leads the next, or None with under two classes."""
    best = heapq.nlargest(2, (checks.fraction(p, "a class probability") for p in probabilities))
    return best[0] - best[1] if len(best) == 2 else None


def input_quality(text: str, min_length: int = 20) -> float:
    """Return 1 for clean text, and less if it is short or garbled: 0 at one character in five."""
    visible = "".join(text.split())
    if not visible:
        return 0.0
    garbled = sum(
        character == "\ufffd" or unicodedata.category(character) in ("Cc", "Co", "Cs")
        for character in visible
    )
    return max(0.0, 1 - 5 * garbled / len(visible)) * min(1.0, len(visible) / max(min_length, 1))


def item_coverage(found: int, expected: int | None) -> float | None:
    """Return the smaller count over the larger: too many items is as suspect as too few."""
    if expected is None:
        return None
    if found < 0 or expected < 0:
        raise ValueError(f"counts must be 0 or more, not {found!r} and {expected!r}")
    return 1.0 if found == expected else min(found, expected) / max(found, expected)


def length_ratio(output: Sized, source: Sized, expected: tuple[float, float]) -> float | None:
    """Return 1 while output over input length is within `expected`, and less in proportion."""
    low, high = expected
    if not 0 <= low <= high:
        raise ValueError(f"expected must be (low, high) with 0 <= low <= high, not {expected!r}")
    if not len(source):
        return None
    ratio = len(output) / len(source)
    if ratio < low:
        return ratio / low
    return high / ratio if ratio > high else 1.0
