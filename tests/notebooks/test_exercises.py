"""The trials of a notebook's exercises notice a check or a solution that is at fault."""

import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from .exercises import CHECK, add_trials, exercises, faults
from .refresh import run


def exercise(number, check="a.equals(2)", solution="a = 2", answer="a = ...", says="too high"):
    metadata = {"jupyter": {"source_hidden": True}, "wrong_answers": {"a = 3": says}}
    folded = f"<details><summary>Solution</summary>\n\n```python\n{solution}\n```\n\nWhy."
    return [
        new_markdown_cell(f"### Exercise {number}"),
        new_code_cell(answer),
        new_code_cell(f"{CHECK}def check(a):\n    {check}", metadata=metadata),
        new_markdown_cell(f"{folded}\n\n</details>"),
    ]


def test_each_kind_of_fault_is_found(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    cells = [
        new_code_cell("import sys; import autograd_core as ag"),
        *exercise(1, solution="a = earlier = 2"),
        *exercise(2, solution="a = 1"),
        *exercise(3, check="pass"),
        *exercise(4, answer="a = 2  # ..."),
        *exercise(5, says="too low"),
        *exercise(6, solution="a = 2; print('overflow', file=sys.stderr)"),
        *exercise(7, solution="a = globals().get('earlier')"),
    ]
    notebook = new_notebook(cells=cells)
    trials = add_trials(notebook)
    run(notebook, tmp_path)
    assert [fault.partition(":")[0] for fault in faults(trials)] == [
        "Exercise 2, solved",
        "Exercise 3, with 'a = 3'",
        "Exercise 4, unanswered",
        "Exercise 5, with 'a = 3'",
        "Exercise 6, solved",
        "Exercise 7, solved",
    ]


@pytest.mark.parametrize("missing", [1, 2, 3])
def test_an_exercise_needs_all_its_cells(missing):
    cells = [*exercise(1), new_markdown_cell("The end.")]
    del cells[missing]
    with pytest.raises(AssertionError, match="Exercise 1"):
        exercises(new_notebook(cells=cells))
