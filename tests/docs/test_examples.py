"""The README's example and the docstrings' examples give the output that they show."""

import doctest
import importlib.util
import pkgutil
import re
from pathlib import Path

import pytest

import cvx_adagrad

ROOT = Path(__file__).parents[2]


def test_the_readme_example(capsys):
    code = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)[1]
    exec(code, {})
    assert capsys.readouterr() == (code.rsplit("# ", 1)[1], "")


def test_the_docstring_examples():
    names = [module.name for module in pkgutil.walk_packages(cvx_adagrad.__path__, "cvx_adagrad.")]
    if not importlib.util.find_spec("torch"):
        names.remove("cvx_adagrad.torch")
    results = [doctest.testmod(importlib.import_module(name)) for name in names]
    assert sum(result.attempted for result in results) > 0
    assert sum(result.failed for result in results) == 0


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
