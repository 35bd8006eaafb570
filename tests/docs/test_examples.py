"""The examples in the pages and the docstrings run, and give the output that they show."""

import doctest
import importlib.util
import pkgutil
import re

import matplotlib
import matplotlib.pyplot as plt
import pytest

import cvx_adagrad
from tests.docs.pages import PAGES, ROOT, blocks, run_examples


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_a_page_runs_and_prints_what_it_shows(page, tmp_path, monkeypatch, capsys):
    if "import torch" in page.read_text("utf-8"):
        pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    run_examples(page)
    plt.close("all")
    comments = re.findall(r"^ *print\(.*\)  # (.*\n)", blocks(page, "python"), re.MULTILINE)
    assert capsys.readouterr().out == blocks(page, "text") + "".join(comments)


def test_the_docstring_examples():
    names = [module.name for module in pkgutil.walk_packages(cvx_adagrad.__path__, "cvx_adagrad.")]
    if not importlib.util.find_spec("torch"):
        names.remove("cvx_adagrad.torch")
    results = [doctest.testmod(importlib.import_module(name)) for name in names]
    assert sum(result.attempted for result in results) > 0
    assert sum(result.failed for result in results) == 0


def test_the_reference_covers_every_public_name():
    listed = re.findall(
        r"\.\. auto\w+:: (?:cvx_adagrad\.)?(\w+)", (ROOT / "docs/api.md").read_text()
    )
    assert set(cvx_adagrad.__all__) <= {*listed, *vars(cvx_adagrad.errors)}
