"""The package's imports run one way, and its classes have names of their own."""

import ast
import collections
import graphlib
import importlib.util
from pathlib import Path

ROOT = Path(__file__).parents[1]


def modules(package):
    """The syntax tree of each module, by its name and that of its package."""
    for path in (ROOT / package).rglob("*.py"):
        parts = path.relative_to(ROOT).with_suffix("").parts
        name = ".".join(parts).removesuffix(".__init__")
        yield name, ".".join(parts[:-1]), ast.parse(path.read_text("utf-8"))


def imports(package):
    """What each module imports from, also inside functions and for annotations."""
    found = list(modules(package))
    graph = {name: set() for name, _, _ in found}
    for name, parent, tree in found:
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom):
                source = importlib.util.resolve_name("." * node.level + (node.module or ""), parent)
                for alias in node.names:
                    submodule = f"{source}.{alias.name}"
                    graph[name].add(submodule if submodule in graph else source)
    return graph


def test_there_is_no_import_cycle():
    order = list(graphlib.TopologicalSorter(imports("cvx_adagrad")).static_order())
    assert order.index("cvx_adagrad.runs._trace") < order.index("cvx_adagrad.plots")


def test_the_benchmarks_do_not_import_the_tests():
    sources = set().union(*imports("benchmarks").values())
    assert "benchmarks.timing" in sources
    assert not [source for source in sources if source.split(".")[0] == "tests"]


def test_no_two_classes_share_a_name():
    counts = collections.Counter(
        node.name.lstrip("_")
        for _, _, tree in modules("cvx_adagrad")
        for node in ast.walk(tree)
        if isinstance(node, ast.ClassDef)
    )
    # The PyTorch optimiser is named after the learner, as its users expect.
    assert {name: count for name, count in counts.items() if count > 1} == {"AdaGrad": 2}
