"""The notebooks' cells run in this process, which spares each the imports of a new kernel."""

import runpy
from pathlib import Path

import nbformat
import pytest

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_has_no_stored_output_and_runs(path, tiny_encoder, tmp_path, monkeypatch):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs or cell.execution_count for cell in cells)

    monkeypatch.setenv("KG_NOTEBOOK_ENCODER", tiny_encoder)
    monkeypatch.chdir(tmp_path)
    script = tmp_path / "cells.py"
    script.write_text("\n\n".join(cell.source for cell in cells), encoding="utf-8")
    runpy.run_path(str(script))
