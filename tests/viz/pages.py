"""Reads the data of a stepper's page, and checks the equations in it."""

import base64
import html
import json
import math
import re

import numpy as np

ROUNDING = 0.0051  # of a number with three figures
OPERATORS = {
    "+": np.add,
    "−": np.subtract,
    "×": np.multiply,
    "/": np.divide,
    "@": np.matmul,
    "⊗": np.multiply.outer,
}


class Page:
    def __init__(self, stepper):
        self.html = stepper._repr_html_()
        data = json.loads(html.unescape(re.search("data-script='(.*?)'", self.html)[1]))
        vars(self).update(data)
        for step in self.steps:
            step["note"] = self.notes[step["note"]]

    def named(self, name):
        return next(node for node in self.nodes if node.get("name") == name)

    def of_kind(self, kind):
        return [node for node in self.nodes if node["kind"] == kind]

    def children(self, node):
        return [
            x for x in self.nodes if x["parent"] is not None and self.nodes[x["parent"]] is node
        ]

    def remarks(self):
        return [self.notes[node["remark"]] for node in self.nodes if "remark" in node]

    def step(self, start):
        return next(step for step in self.steps if step["formula"].startswith(start))

    def array(self, picture):
        """The elements that the page has of it."""
        if isinstance(picture, str):
            return np.array(number(picture))
        entry = self.pictures[picture]
        shape = [count for count, _ in entry["cuts"]] if "cuts" in entry else entry["shape"]
        if "text" in entry:
            return np.array(list(map(number, entry["text"].split()))).reshape(shape)
        real, *imag = (_decoded(*part) for part in entry["parts"])
        return (real + 1j * imag[0] if imag else real).reshape(shape)

    def check_equations(self):
        """Every equation of numbers or of whole arrays holds, up to rounding. Gives their count."""
        count = 0
        for step in self.steps:
            for line in step.get("numbers", ""), *step.get("lines", ()):
                found = re.search(r"(?:^|= )(\S+) ([+×]) (\S+) = (\S+)$", line)
                if found and all(map(_is_number, found.group(1, 3, 4))):
                    a, b, result = map(number, found.group(1, 3, 4))
                    count += _check(found[2], a, b, result, step)
            for row in step.get("rows", ()):
                figures = [x[1] for x in row if isinstance(x, list)]
                if "=" not in row or any(
                    not isinstance(x, str) and "cuts" in self.pictures[x] for x in figures
                ):
                    continue
                *operands, result = map(self.array, figures)
                sign, operands = (row[1], operands) if operands[1:] else ("×", [*operands, 1])
                count += _check(sign, *operands, result, step)
        return count


def number(text):
    text = text.strip("()")
    return complex(text) if text.endswith("j") else float(text)


def _is_number(text):
    return re.fullmatch(r"\(?[-+\d.ej]+\)?", text) is not None


def _check(sign, a, b, result, step):
    if not all(np.isfinite(x).all() for x in (a, b, result)):
        return 0
    size = OPERATORS[sign.replace("−", "+")](np.abs(a), np.abs(b))
    found = OPERATORS[sign](a, b)
    assert np.size(found) == np.size(result), step
    error = np.abs(np.ravel(found) - np.ravel(result))
    assert np.all(error <= 3 * math.sqrt(2) * ROUNDING * np.ravel(size) + 1e-30), step
    return 1


def _decoded(top, encoded):
    codes = np.frombuffer(base64.b64decode(encoded), "<u2").astype(int)
    decade, digits = np.divmod((codes - 8) // 2, 900)
    values = (digits + 100) * 10.0 ** (top - decade - 2) * (1 - 2 * (codes % 2))
    return np.where(codes < 8, np.take([0, np.nan, np.inf, -np.inf, 0], codes, mode="clip"), values)
