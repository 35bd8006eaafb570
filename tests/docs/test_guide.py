"""The guide's examples run, and the API reference is complete."""

import re
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pytest

import cvx_adagrad as ca

DOCS = Path(__file__).parents[2] / "docs"


def run_examples(page):
    blocks = re.findall(r"```python\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)
    names = {"__name__": "__main__"}
    exec("\n".join(blocks), names)
    return names


def test_the_learners_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run_examples("learners.md")["mine"].t == 500


def test_the_frameworks_examples_run():
    pytest.importorskip("torch")
    assert run_examples("frameworks.md")["opt"].state


def test_the_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    names = run_examples("guide.md")
    plt.close("all")
    assert (tmp_path / "regret.png").exists()
    assert names["table"]["error"].isna().all()


def test_the_reference_lists_every_public_name():
    words = set(re.findall(r"\w+", (DOCS / "api.md").read_text("utf-8")))
    members = [name for name in vars(ca.Trace) if not name.startswith("_")]
    assert {*ca.__all__, *ca.losses.__all__, *ca.plots.__all__, *members} <= words
