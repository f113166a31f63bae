"""Runs the solutions and wrong answers of notebooks, and prints what their checks say.

python -m tests.notebooks.exercises notebooks/01_one_expression.ipynb
"""

import argparse
import re
import tempfile
from typing import NamedTuple

import nbformat
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell

from .refresh import is_font_warning, run

HEADING = re.compile(r"^### Exercise (\d+)\b", re.MULTILINE)
CHECK = "# Run this cell to check your answer.\n@ag.testing.check_exercise\n"
SOLUTION = re.compile(
    r"<details><summary>Solution</summary>\n\n```python\n(.*?)\n```\n\n\S.*\n\n</details>\s*",
    re.DOTALL,
)
UNANSWERED, RIGHT, WRONG = "○ Not answered yet", "✓ Right", "✗ Not right"

# Names that start with an underscore are IPython's, or these.
SAVE = "{0} = {{k: v for k, v in globals().items() if k[0] != '_'}}"
RESTORE = "[globals().pop(k) for k in list(globals()) if k[0] != '_']; globals().update({0})"
# The times of child processes count too, since the C compiler is one.
CLOCK = "import os as _os; print(sum(_os.times()[:4]))"


class Exercise(NamedTuple):
    number: int
    answer: NotebookNode
    check: NotebookNode
    solution: str


class Trial(NamedTuple):
    """An answer's cell and its check's, which must give this verdict and say these words."""

    label: str
    answer: NotebookNode
    check: NotebookNode
    verdict: str
    words: str = ""

    @property
    def said(self):
        return " ".join(" ".join(x.get("text", "") for x in self.check.outputs).split())


def exercises(notebook):
    """The notebook's exercises, each of which must be laid out as notebooks/README.md says."""
    found = []
    for i, cell in enumerate(notebook.cells):
        for number in HEADING.findall(cell.source) if cell.cell_type == "markdown" else ():
            name, cells = f"Exercise {number}", notebook.cells[i + 1 : i + 4]
            kinds = [x.cell_type for x in cells]
            assert kinds == ["code", "code", "markdown"], f"{name} lacks one of its four cells"
            answer, check, solution = cells
            assert "..." in answer.source, f"{name} has no `...` to replace"
            assert check.source.startswith(CHECK), f"{name}'s check must start with {CHECK!r}"
            assert check.metadata.get("jupyter", {}).get("source_hidden"), f"{name}: fold the check"
            assert check.metadata.get("wrong_answers"), f"{name}'s check has no wrong_answers"
            folded = SOLUTION.fullmatch(solution.source)
            assert folded, f"{name} needs a folded solution, with a block of code and a sentence"
            found.append(Exercise(int(number), answer, check, folded[1]))
    return found


def add_trials(notebook):
    """Append cells that try each solution and wrong answer, so that one run covers them all."""
    found, trials = exercises(notebook), []

    def add(source):
        notebook.cells.append(new_code_cell(source))
        return notebook.cells[-1]

    add(SAVE.format("_unanswered"))
    for number, answer, check, solution in found:
        name = f"Exercise {number}"
        trials.append(Trial(f"{name}, unanswered", answer, check, UNANSWERED))
        add(RESTORE.format("_unanswered"))
        trials.append(Trial(f"{name}, solved", add(solution), add(check.source), RIGHT))
        add(SAVE.format("_solved"))
        for code, words in check.metadata.wrong_answers.items():
            wrong = add(f"{RESTORE.format('_solved')}\n{code}")
            trials.append(Trial(f"{name}, with {code!r}", wrong, add(check.source), WRONG, words))
    return trials


def faults(trials):
    """What went wrong in trials that have been run."""
    found = []
    for trial in trials:
        verdicts = [verdict for verdict in (UNANSWERED, RIGHT, WRONG) if verdict in trial.said]
        if verdicts != [trial.verdict] or trial.words not in trial.said:
            wanted = f"{trial.verdict} … {trial.words}" if trial.words else trial.verdict
            found.append(f"{trial.label}: expected {wanted!r}, but the check said {trial.said!r}")
        for output in trial.answer.outputs + trial.check.outputs:
            if output.get("name") == "stderr" and not is_font_warning(output):
                found.append(f"{trial.label}: wrote to stderr: {output.text}")
    return found


def report(path):
    notebook = nbformat.read(path, as_version=4)
    start, end = new_code_cell(CLOCK), new_code_cell(CLOCK)
    notebook.cells.append(start)
    trials = add_trials(notebook)
    notebook.cells.append(end)
    with tempfile.TemporaryDirectory() as folder:
        run(notebook, folder)
    for trial in trials:
        printed = "".join(x.get("text", "") for x in trial.answer.outputs)
        print(f"{trial.label}\n{printed}    {trial.said}")
    before, after = (float(cell.outputs[0].text) for cell in (start, end))
    print(f"{path}: {before:.1f} s of CPU, and {after - before:.1f} s for the trials")
    return faults(trials)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+")
    found = [fault for path in parser.parse_args().paths for fault in report(path)]
    raise SystemExit("\n".join(found) or None)
