"""Every notebook runs, and is committed in a state that is fit to read on a code host."""

import ast
import base64
import io
import re
from itertools import pairwise
from pathlib import Path

import nbformat
import pytest
from PIL import Image

from .exercises import add_trials, exercises, faults
from .refresh import refresh, run

FOLDER = Path(__file__).resolve().parents[2] / "notebooks"
NOTEBOOKS = sorted(FOLDER.glob("*.ipynb"))
MOST_BYTES = 450_000
MACHINE_PATH = re.compile(
    r"(?<![\w.:/~])/(?:home|Users|root|tmp|var|work|usr|opt)/|site-packages|\b[A-Z]:\\\w"
)

each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def read(path):
    return nbformat.read(path, as_version=4)


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def texts(notebook):
    """Everything that a reader sees, less the pictures."""
    for cell in notebook.cells:
        yield cell.source
        for output in cell.get("outputs", ()):
            yield output.get("text", "")
            yield from (x for kind, x in output.get("data", {}).items() if kind.startswith("text/"))


@each_notebook
def test_it_runs(path, request, tmp_path, monkeypatch):
    notebook = read(path)
    if notebook.metadata.get("autograd_core", {}).get("needs_data"):
        request.getfixturevalue("real_data")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    monkeypatch.delenv("MPLBACKEND", raising=False)
    trials = add_trials(notebook)
    run(notebook, tmp_path)
    assert not (found := faults(trials)), "\n".join(found)


@each_notebook
def test_every_exercise_has_a_check_and_a_folded_solution(path):
    notebook = read(path)
    found = exercises(notebook)
    assert found, "it has no cell with the heading `### Exercise 1`"
    assert [x.number for x in found] == list(range(1, len(found) + 1))
    assert sum("@ag.testing.check_exercise" in x.source for x in notebook.cells) == len(found)
    assert sum("<summary>Solution" in x.source for x in notebook.cells) == len(found)
    prose = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    between = prose[prose.index("## Exercises") : prose.index("### Exercise 1")]
    assert not re.search(r"^\d+\. ", between, re.MULTILINE), "a listed exercise has no check"


@each_notebook
def test_every_assert_says_what_is_wrong(path):
    """A student who changes a cell can trip any of them."""
    trees = [ast.parse(cell.source) for cell in code_cells(read(path))]
    asserts = [node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Assert)]
    assert [ast.unparse(node) for node in asserts if node.msg is None] == []


@each_notebook
def test_it_is_committed_after_one_clean_run(path):
    notebook = read(path)
    nbformat.validate(notebook)
    assert notebook.metadata.kernelspec.name == "python3"
    cells = code_cells(notebook)
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert not any("execution" in cell.metadata for cell in cells), "it holds timestamps"

    outputs = [output for cell in cells for output in cell.outputs]
    assert not [x for x in outputs if x.output_type == "error" or x.get("name") == "stderr"]
    assert any(kind.startswith("image/") for x in outputs for kind in x.get("data", ()))


@each_notebook
def test_it_is_small_and_names_no_machine_path(path):
    assert path.stat().st_size < MOST_BYTES
    lines = (line for text in texts(read(path)) for line in text.splitlines())
    assert not [line[:200] for line in lines if MACHINE_PATH.search(line)]


@each_notebook
def test_its_links_lead_somewhere(path):
    prose = "\n".join(cell.source for cell in read(path).cells if cell.cell_type == "markdown")
    targets = re.findall(r"\]\(([\w./-]+\.\w+)(?:#[\w-]*)?\)", prose)
    assert [target for target in targets if not (FOLDER / target).exists()] == []


@pytest.mark.parametrize(("path", "following"), list(pairwise(NOTEBOOKS)), ids=lambda x: x.name[:2])
def test_it_ends_with_a_link_to_the_next(path, following):
    assert f"]({following.name})" in read(path).cells[-1].source


def test_refreshing_replaces_the_outputs_and_shrinks_pictures(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    source = "from PIL import Image; print(6 * 7); Image.linear_gradient('L').convert('RGB')"
    path = tmp_path / "stale.ipynb"
    nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source)]), path)
    refresh(path)
    printed, shown = read(path).cells[0].outputs
    picture = Image.open(io.BytesIO(base64.b64decode(shown.data["image/png"])))
    assert (printed.text, picture.mode) == ("42\n", "P")
    assert picture.convert("L").tobytes() == Image.linear_gradient("L").tobytes()


def test_refreshing_drops_font_warnings_and_keeps_other_warnings(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    warnings = ["Fontconfig warning: unknown element", "overflow"]
    sources = [f"import sys; print({text!r}, file=sys.stderr)" for text in warnings]
    path = tmp_path / "noisy.ipynb"
    cells = [nbformat.v4.new_code_cell(source) for source in sources]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), path)
    refresh(path)
    assert [[x.text for x in cell.outputs] for cell in read(path).cells] == [[], ["overflow\n"]]


def test_no_notebook_calls_graphviz_itself():
    """That needs a system `dot`, whereas `ag.draw` also works with the `viz` extra alone."""
    cells = ((path.name, cell) for path in NOTEBOOKS for cell in code_cells(read(path)))
    assert [name for name, cell in cells if "graphviz" in cell.source] == []


def test_the_contents_list_every_notebook_in_order():
    contents = (FOLDER / "README.md").read_text(encoding="utf-8")
    listed = re.findall(r"\]\((\d\d_\w+\.ipynb)\)", contents)
    assert listed == [path.name for path in NOTEBOOKS]
    assert [int(name[:2]) for name in listed] == list(range(1, len(listed) + 1))
    assert listed
