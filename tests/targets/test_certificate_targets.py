import json
import sys

import numpy as np
import pytest
from scipy.stats import binom

from validation import __main__ as command
from validation import hidden_errors, live, many_nights, savings
from validation.harness import Finding
from validation.traffic import Traffic


@pytest.mark.parametrize("topic", [hidden_errors, live])
def test_floors_are_safe_where_errors_hide_or_traffic_changes(topic):
    findings = topic.measure(quick=True)
    assert findings
    assert [found for found in findings if not found.met] == []


def test_the_luckiest_night_is_the_last_before_the_errors_begin():
    traffic = Traffic.standard(0, np.full(2, 20.0), 100)
    traffic.correct = (traffic.group == 1) & (traffic.day < 13)
    assert binom.cdf(0, traffic.correct.sum(), 0.05) < 0.02
    agents, nights = many_nights._luckiest_nights(traffic)
    assert (agents.tolist(), nights.tolist()) == ([1], [12])


def test_a_saved_run_is_shown_beside_a_later_one(tmp_path, monkeypatch, capsys):
    path = tmp_path / "earlier.json"
    path.write_text(json.dumps({"other": {"kept": ["1"]}}))

    def run(flag, *figures):
        monkeypatch.setattr(savings, "measure", lambda quick: [Finding("row", f) for f in figures])
        monkeypatch.setattr(sys, "argv", ["validation", "savings", flag, str(path)])
        command.main()
        lines = capsys.readouterr().out.replace("│", " ").splitlines()
        return [line.split()[1:] for line in lines if "row" in line]

    run("--save", "11%", "12%")
    assert run("--beside", "21%", "22%", "23%") == [["11%", "21%"], ["12%", "22%"], ["23%"]]
    assert "other" in json.loads(path.read_text())
    path.write_text("[]")
    with pytest.raises(SystemExit):
        run("--save", "31%")
    assert "earlier.json is not a run" in capsys.readouterr().err
    assert path.read_text() == "[]"
