import msgspec
import pytest

from ledger_pipelines.config import Config, load_config
from ledger_pipelines.config.typos import unmatched_entries
from ledger_pipelines.errors import UsageError


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("window_day = 3", "Did you mean `window_days`?"),
        ("[trust]\nmin_outcome = 3", "`trust.min_outcome`. Did you mean `min_outcomes`?"),
        ('[[sources]]\nkind = "decisions"\npth = "x"', "`sources[0].pth`. Did you mean `path`?"),
        ('[engine]\nlake = "x"', "belongs at the top"),
        ("[[sources]]\nverdicts.judge.atleast = 1", "Did you mean `at_least`?"),
        ("window_days = -1", "`window_days`: Expected `int` >= 0"),
        ("[audit]\nmild_gap = nan", "`audit.mild_gap`"),
        ('[[zones]]\nname = "x"\nfloor = 0.5', "floor 0"),
        ("\nlake = ", "line 2"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, expected):
    file = tmp_path / "ledger.toml"
    file.write_text(text + "\n")
    with pytest.raises(UsageError) as refusal:
        load_config(file)
    assert str(file) in str(refusal.value) and expected in str(refusal.value)


@pytest.mark.parametrize(
    ("line", "why"),
    [
        ("level = 0.05", "tested at 5%"),
        ("move_level = 0.01", "tested at 5%"),
        ("start_shares = [0.1, 0.3]", "are now fixed"),
        ("min_labels = 100", "how many labels are enough"),
        ("min_gain = 0.02", "stays proved"),
        ("edge_factor = 2", "in the same way"),
    ],
)
def test_a_removed_key_says_why_it_went(tmp_path, line, why):
    (file := tmp_path / "ledger.toml").write_text(f"[floors]\nlapse_days = 7\n{line}\n")
    with pytest.raises(UsageError) as refusal:
        load_config(file)
    message = str(refusal.value)
    assert message.startswith(f"{file}: `floors.{line.split()[0]}` no longer exists, because ")
    assert why in message and message.endswith("Delete it.")


def test_the_weights_keep_keys_that_the_floors_lost(tmp_path):
    (file := tmp_path / "ledger.toml").write_text("[weights]\nmin_labels = 400\nmin_gain = 0.01\n")
    weights = load_config(file).weights
    assert (weights.min_labels, weights.min_gain) == (400, 0.01)


def test_the_flag_then_the_variable_then_the_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert load_config() == Config()
    for days, name in enumerate(("ledger.toml", "variable.toml", "flag.toml")):
        (tmp_path / name).write_text(f"\ufeffwindow_days = {days}")
    assert load_config().window_days == 0
    monkeypatch.setenv("CONFIDENCE_LEDGER_CONFIG", "variable.toml")
    assert (load_config().window_days, load_config("flag.toml").window_days) == (1, 2)


@pytest.mark.parametrize(
    ("scope", "ending"),
    [
        ({"agent_id": "reader"}, None),
        ({"task_type": "pay"}, None),
        ({"agent_id": "router", "task_type": "tag"}, None),
        ({"task_type": "PAY"}, 'Did you mean task_type = "pay"?'),
        ({"agent_id": "raeder"}, 'Did you mean agent_id = "reader"?'),
        ({"agent_id": "reader", "task_type": "tag"}, 'agent_id = "reader" with task_type = "pay"?'),
        ({"agent_id": "unheard-of"}, 'agent_id = "unheard-of", which matches no decision.'),
    ],
)
def test_an_entry_about_no_group_is_named_with_the_near_match(scope, ending):
    config = msgspec.convert({"scorer": {"overrides": [{"weights": {"x": 1}, **scope}]}}, Config)
    found = unmatched_entries(config, [("reader", "pay"), ("router", "tag")])
    assert len(found) == bool(ending)
    assert all("scorer.overrides[0]" in line and line.endswith(ending) for line in found)


def test_paths_are_relative_to_the_file(tmp_path):
    file = tmp_path / "ledger.toml"
    file.write_text('lake = "out"\n[[sources]]\nkind = "decisions"\npath = "logs/*.jsonl"')
    config = load_config(file)
    assert config.lake == str(tmp_path / "out")
    assert config.sources[0].path == str(tmp_path / "logs/*.jsonl")


def test_reviewers_and_judges_are_named_as_the_ledger_stores_them(tmp_path):
    (file := tmp_path / "ledger.toml").write_text(
        r"""verifiers.distrusted_reviewers = ["Jose\u0301", "ann "]
        judges = [{ task_type = " re\u0301sume\u0301", current = "ve\u0301" }]"""
    )
    config = load_config(file)
    assert config.verifiers.distrusted_reviewers == ("Jos\xe9", "ann")
    assert (config.judges[0].task_type, config.judges[0].current) == ("r\xe9sum\xe9", "v\xe9")
