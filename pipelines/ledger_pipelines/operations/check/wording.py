"""Rewords the command line's sentences for a caller that has no lake, or no flags."""

import json
import re
import shlex

_ABOUT_A_LAKE = {
    r"This is remembered; ": "",
}
_ABOUT_FLAGS = {
    ", by flags or in its [[sources]] entry": "",
    ", or `scale` in its [[sources]] entry": "",
    ", or those keys in its [[sources]] entry": "",
    ", here or as `key` in its source": "",
    " in its [[sources]] entry": "",
    "pass it with --outcomes": "pass it as `outcomes`",
    "pass it with --decisions": "pass it as `decisions`",
    "--window-days 0": "window_days=0",
    "--json lists them all": '.table("rejected") lists them all',
    "--exact": "exact=True",
}
_ABOUT_SOURCES = {
    "by flags or in its": "in its",
    ", or `scale` in its": " in its",
    ", or those keys in its": " in its",
    ", here or as `key` in its source": "",
    "pass it with --outcomes": 'give it a source with kind = "outcomes"',
    "pass it with --decisions": 'give it a source with kind = "decisions"',
}
_QUOTED = r"""(?:'[^']*'|"'")+"""
# A word as a shell takes it, without the full stop or comma of the sentence around it.
_WORD = rf"(?:{_QUOTED}|(?!--)[\w@%+=:,./-]*[\w@%+=/-])"
_PAIR = rf"(?:{_QUOTED}|(?=\S+=){_WORD})"
_NAME = rf"(?!(?:and|or|is)\s){_WORD}"
_FLAG = (
    rf"(?<![\w-])--(?:(?:column|set|match)\b(?: {_PAIR})?|scale\b(?: (?:100|1|log)\b)?"
    rf"|(?:key|predicts|records|correct|wrong|void)\b(?: {_NAME})?)"
)


def without_lake(text: str) -> str:
    """Return the text without what holds only for a lake."""
    for pattern, replacement in _ABOUT_A_LAKE.items():
        text = re.sub(pattern, replacement, text)
    return text


def with_keywords(text: str) -> str:
    """Return the text with each run of flags written as the keywords of `audit`."""
    for phrase, replacement in _ABOUT_FLAGS.items():
        text = text.replace(phrase, replacement)
    return re.sub(rf"{_FLAG}(?: {_FLAG})*", lambda found: _keywords(found[0]), text)


def with_source_keys(text: str) -> tuple[str, str]:
    """Return the text with flags as keys of [[sources]], and apart, as TOML, those that end it."""
    for phrase, replacement in _ABOUT_SOURCES.items():
        text = text.replace(phrase, replacement)
    run, keys = rf"{_FLAG}(?: {_FLAG})*", ""
    if last := re.search(rf"(?<=[Tt]ry: ){run}$", text):
        text, keys = text[: last.start()].rstrip(), "\n".join(_source_keys(last[0]))
    return re.sub(run, lambda found: ", ".join(_source_keys(found[0])), text), keys


def _given(flags: str) -> dict[str, list[str]]:
    """Return the values of each flag, under the name of its keyword and source key."""
    given: dict[str, list[str]] = {}
    for flag in re.findall(_FLAG, flags):
        name, *value = shlex.split(flag.removeprefix("--"))
        given.setdefault("columns" if name == "column" else name, []).extend(value)
    return given


def _keywords(flags: str) -> str:
    """Return flags as keyword arguments, ready to paste. A flag without a value is only named."""
    return ", ".join(
        f"{name}={json.dumps(_argument(name, values), ensure_ascii=False)}"
        if values
        else f"`{name}`"
        for name, values in _given(flags).items()
    )


def _source_keys(flags: str) -> list[str]:
    """Return flags as lines of TOML. A flag without a value is only named."""
    return [
        f"{name} = {_toml(_argument(name, values))}" if values else f"`{name}`"
        for name, values in _given(flags).items()
    ]


def _toml(value: object) -> str:
    """Return a value as TOML, which writes all but a table as JSON does."""
    if not isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False)
    pairs = (
        f"{key if re.fullmatch('[A-Za-z_]+', key) else _toml(key)} = {_toml(each)}"
        for key, each in value.items()
    )
    return f"{{ {', '.join(pairs)} }}"


def _argument(name: str, values: list[str]) -> object:
    """Return the values of one flag as its keyword takes them."""
    if name in ("columns", "set"):
        return dict(value.partition("=")[::2] for value in values)
    if name in ("key", "correct", "wrong", "void"):
        return values
    return int(values[0]) if name == "scale" and values[0].isdigit() else values[0]
