"""Every notebook in the gallery runs from top to bottom."""

import os
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import cvx_adagrad as ca

NOTEBOOKS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert all(cell.execution_count for cell in code), "commit the notebook with its outputs"
    if any("import torch" in cell.source for cell in code):
        pytest.importorskip("torch")
    # The kernel works in a folder of its own, and imports the package that is under test.
    env = os.environ | {
        "PYTHONPATH": str(Path(ca.__file__).parents[1]),
        "IPYTHONDIR": str(tmp_path),
    }
    client = NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}})
    client.execute(env=env)
