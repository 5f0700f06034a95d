"""Whether an extracted value stands in the text that it came from."""

import re
import unicodedata
from decimal import Decimal
from difflib import SequenceMatcher

_EXACT, _APPROXIMATE, _ABSENT = 1.0, 0.7, 0.0

# A dash is a sign, except after a word or number, as in a range or a date.
_SIGN = r"(?<![\w-])-"
_NUMBER = re.compile(
    rf"(?:{_SIGN})?"
    r"(?:\d{1,3}(?:[ ']\d{3}(?!\d))+(?:[.,]\d+)?|\d+(?:[.,]\d+)*|(?<![\w.])\.\d+)"
)
_INSIDE_NUMBER = re.compile(
    r"(?<=\d)[.,']?\d"  # 12|5, 12|.5
    r"|(?<=\d[.,'])\d"  # 12.|5
    r"|(?<=(?<![\w.])\.)\d"  # .|5
    rf"|(?<={_SIGN})\.?\d"  # -|5
)
_NOTATIONS = (
    (re.compile(r"-?(?:\d*|\d{1,3}(?:,\d{3})+|\d{1,2}(?:,\d\d)+,\d{3})(?:\.\d+)?"), ",", "."),
    (re.compile(r"-?(?:\d+|\d{1,3}(?:\.\d{3})+)(?:,\d+)?"), ".", ","),
)
# Letters of the scripts that put spaces between words: all before Thai, and the Latin extras.
_SPACED_LETTER = re.compile(r"(?=[^\W\d_])[\u0000-\u0dff\u1e00-\u1fff]")


_NEARLY_ALIKE = 0.85
_NUMBER_OR_WORD = re.compile(r"(?:(?<!\w)-)?\d+(?:[.,]\d+)*|[^\W\d_]+")


def source_presence(value: object, source: str) -> float | None:
    """Return 1 if the value stands in the source as written, 0.7 in another spelling, else 0.

    Part of a longer word or number is no match: 12.5 is not in 112.5, 12.55 or -12.5. Words may
    differ in case, accents, punctuation or by a typo; numbers only in notation.
    """
    wanted = "" if value is None else _plain(str(value)).strip()
    if not wanted:
        return None
    source = _plain(source)
    if _stands_alone(wanted, source):
        return _EXACT
    if _NUMBER.fullmatch(wanted):
        readings = _readings(wanted)
        found = any(readings & _readings(number) for number in _NUMBER.findall(source))
    else:
        found = _nearly_in(words(wanted), words(source))
    return _APPROXIMATE if found else _ABSENT


def _plain(text: str) -> str:
    """Return the text with its accents composed, and plain spaces, minus signs and apostrophes."""
    # A no-break space between digits groups them; an ordinary one may as well part two numbers.
    composed = re.sub(r"(?<=\d)[\xa0\u202f](?=\d{3})", "'", unicodedata.normalize("NFC", text))
    return composed.translate({0x2212: "-", 0xA0: " ", 0x202F: " ", 0x2019: "'"})


def _stands_alone(wanted: str, source: str) -> bool:
    """Return whether `wanted` is in the source other than as part of a word or number."""
    start = source.find(wanted)
    while start >= 0:
        if not _splits(source, start) and not _splits(source, start + len(wanted)):
            return True
        start = source.find(wanted, start + 1)
    return False


def _splits(source: str, cut: int) -> bool:
    """Return whether cutting the source here would part a word, or a number and its sign."""
    if cut == 0 or cut == len(source):
        return False
    if _SPACED_LETTER.match(source, cut - 1) and _SPACED_LETTER.match(source, cut):
        return True
    return bool(_INSIDE_NUMBER.match(source, cut))


def _readings(number: str) -> set[Decimal]:
    """Return what a written number may mean: 1,200 has two readings."""
    compact = number.replace(" ", "").replace("'", "")
    return {
        Decimal(compact.replace(thousands, "").replace(point, "."))
        for notation, thousands, point in _NOTATIONS
        if notation.fullmatch(compact)
    }


def _nearly_in(wanted: list[str], source: list[str]) -> bool:
    """Return whether some stretch of the source has the same numbers and nearly the same words."""
    if not wanted:
        return False
    phrase, numbers = " ".join(wanted), _numbers(wanted)
    for start in range(len(source) - len(wanted) + 1):
        stretch = source[start : start + len(wanted)]
        if _numbers(stretch) == numbers and nearly_alike(phrase, " ".join(stretch)):
            return True
    return False


def _numbers(tokens: list[str]) -> list[str]:
    """Return the tokens that are numbers."""
    return [token for token in tokens if token[-1].isdigit()]


def words(text: str) -> list[str]:
    """Return the words and whole numbers of a text, without case, accents or punctuation."""
    decomposed = unicodedata.normalize("NFKD", text.casefold())
    return _NUMBER_OR_WORD.findall("".join(c for c in decomposed if not unicodedata.combining(c)))


def nearly_alike(first: str, second: str) -> bool:
    """Return whether two texts differ by no more than a slip of the pen."""
    if first == second:
        return bool(first)
    matcher = SequenceMatcher(None, first, second, autojunk=False)
    # Two cheap upper bounds spare most of the exact comparisons.
    ratios = (matcher.real_quick_ratio, matcher.quick_ratio, matcher.ratio)
    return all(ratio() >= _NEARLY_ALIKE for ratio in ratios)
