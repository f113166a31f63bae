"""Random programs with loops, branches and checkpoints, nested in each other.

Each of their functions is written as plain statements for its first run, and then put in a `def`.
"""

import re
import textwrap
from contextlib import contextmanager

import numpy as np

from .oracle import example
from .program import Data, Program
from .strategies import BLOCKS, OUTSIDE_WRITES, Writer, options

FIRST_STATES = "{x} | {x} | {x} | {x}[::-1] | np.ones_like({x}) | np.ones({x}.shape, {x}.dtype)"
STACKS = "{x}[:{n}] | {x}[::-1][:{n}] | {x}.T[:{n}] | {x}.ravel()[:{n}] | np.stack([{x}] * 7)[:{n}]"
# Each keeps the shape of {x}, and reads another variable.
UPDATES = """
{x} {op} {like} | {x} * 0.5 + {like} | {x} + np.sin({array}).mean() | np.tanh({x}) * {like}
np.sin({x} * {array}.ravel()[-1]) | np.where({mask}, {x}, {like}) | {x}[::-1] {op} {like}
np.roll({x}, 1) {op} {x} | {x} - {x}.mean() * {number} | np.cos({x}) + {x}.ravel()[0]
"""
AT_THE_STEP = """
{x}[{i} % len({x})] {op}= {number} | {x}[{i} % len({x})] = np.sin({x}[({i} - 1) % len({x})])
{x}[..., {i} % {x}.shape[-1]] = {array}.mean() | {x} += {x}[{i} % len({x})] * 0.5
{x}[0] = {x}[{i} % len({x})] * {number}
"""
TESTS = """
{x}.ravel()[0] > 0.3 | {x}.ravel()[-1] < 0.3 | {x}.ravel()[0] > {x}.mean() | {x}.argmax() % 2
{x}.sum() > {number} | config.flag | {i} % 2 == 0
"""
LIMITS = "({x} > 0.3).sum() % 4 | {x}.argmax() % 3 + 1 | ({x} < 0.3).sum() % 3 + 1 | {i} % 3 | 2"


def _tuple(items):
    return f"({', '.join(items)}{',' * (len(items) == 1)})"


class ControlWriter(Writer):
    sizes = (2, 4)
    most = 3  # loops and branches in one program, which bounds the time to check it

    def __init__(self, *args):
        super().__init__(*args)
        self.depth, self.counters, self.protected, self.count = 0, [], [], 0

    def results(self):
        """Not all variables, so that some are pruned and the memory of others is used again."""
        *others, last = self.values
        return (*(name for name in others if self.choose([True] * 4 + [False])), last)

    def add_statement(self):
        super().add_statement()
        if not self.depth:  # those that NumPy could not run do not count
            self.count = "".join(self.body).count("control.")

    def may_write(self, array):
        protected = (self.values[name] for name in self.protected)
        return super().may_write(array) and not any(np.shares_memory(array, x) for x in protected)

    def field(self, kind, x):
        return self.choose(self.counters or ["1"]) if kind == "i" else super().field(kind, x)

    def pick(self, table, x=None, is_written=False):
        return self.fill(self.choose(options(table)), x, is_written)

    def dividing(self, table):
        """An expression that most often differs between the two examples of a batch."""
        for _ in range(self.choose([1, 6, 6, 6])):
            text = self.pick(table)
            loaded = Program(self.setup, self.body, (text,)).load()
            batch = loaded["arguments"](Data(self.seed, (2,)))
            with np.errstate(all="ignore"):
                if loaded["f"](*example(batch, 0)) != loaded["f"](*example(batch, 1)):
                    break
        return text

    def statement(self, kind):
        if self.count < self.most and (not self.count or self.choose([True, False, False])):
            forms = [self.scan] * 3 + [self.while_loop, self.cond] * 2 + [self.checkpoint]
            self.count += 1
            return self.choose(forms)()
        if self.counters and self.choose([True, False, False]):
            return self.pick(AT_THE_STEP, is_written=True), []
        if kind is OUTSIDE_WRITES and self.protected:
            raise ValueError("this function may write to nothing outside it")
        if kind is BLOCKS:
            return self.pick(BLOCKS, is_written=True), []
        return super().statement(kind)

    @contextmanager
    def inside(self, given, counters=(), may_write_outside=True):
        """Write a function's statements, where `given` has the first value of each parameter."""
        before = self.body, self.values, self.counters, self.protected
        if not (may_write_outside and self.choose([True, False])):
            self.protected = self.variables(np.ndim)
        self.counters, self.depth = [*self.counters, *counters], self.depth + 1
        try:
            self.append("\n".join(f"{name} = {x}" for name, x in given.items()), given)
            start = len(self.body)
            for _ in range(self.choose([0, 1, 2, 3])):
                self.add_statement()
            yield lambda *parts: self.definition(self.body[start:], before[1], *parts)
        finally:
            self.body, self.values, self.counters, self.protected = before
            self.depth -= 1

    def definition(self, lines, outside, name, parameters, first, returned):
        text = "\n".join([*first, *lines, f"return {returned}"])
        # `a += 1` would make `a` a local variable.
        defaults = [f"{x}={x}" for x in outside if re.search(rf"\b{x} [-+*/@]?=|\b{x}={x}\b", text)]
        head = f"def {name}({', '.join([*parameters, *defaults])}):"
        return f"{head}\n{textwrap.indent(text, '    ')}"

    def like(self, name, *same):
        """A value with the shape and dtype of the variable `name`, as those in `same` have."""
        shape = np.shape(self.values[name])
        newest = self.variables(lambda x: np.shape(x) == shape and hasattr(x, "dtype"))[-1]
        if shape:
            changed = self.pick(UPDATES, self.choose([name, newest]))
        else:
            changed = self.fill(f"np.sin({name}) {{op}} {{x}}.mean()")
        casts = [f"({x}).astype({name}.dtype)" for x in (changed, changed, changed, newest)]
        return self.choose([*casts, name, *same, *same])

    def states(self):
        """For each state, the variable whose shape and dtype it has, and its first value."""
        typed = self.variables(lambda x: hasattr(x, "dtype"))
        sources = [self.choose(typed), self.choose(self.variables(np.ndim))]
        found = {}
        for source in sources[1:] + [self.choose(sources) for _ in range(self.choose([0, 1, 2]))]:
            first = self.pick(FIRST_STATES, source) if np.ndim(self.values[source]) else source
            found[self.new_name("p")] = source, first
        return found

    def next_states(self, states):
        """A state may stay, or swap with another, and two may get the same value."""
        found = {}
        for name, (source, _) in states.items():
            peers = [x for x in states if states[x][0] == source and x != name]
            found[name] = self.like(name, *peers, *[found[x] for x in peers[:1] if x in found])
        return list(found.values())

    def targets(self, count, may_be_used=True):
        names = [self.new_name("v") for _ in range(count)]
        used = [x for x in names if may_be_used and self.choose([True, True, True, False])]
        return _tuple([x if x in used else "_" for x in names]), used

    def scan(self):
        states, n, step = self.states(), self.choose([0, 1, 2, 2, 3, 3, 4, 5]), self.new_name("f")
        stacks = {}
        for _ in range(self.choose([0, 1, 1, 2])):
            stack = self.pick(STACKS.replace("{n}", str(n)))
            fits = len(eval(stack, {"np": np}, dict(self.values))) == n
            stacks[self.new_name("r")] = stack if fits else f"TABLE[:{n}]"
        given = {x: f"np.copy({first}, 'C')[()]" for x, (_, first) in states.items()}
        given |= {x: f"np.copy({s.replace('[:0]', '')}[0], 'C')[()]" for x, s in stacks.items()}
        numbers, i = {}, self.new_name("i")  # Python numbers as states
        if self.choose([True, False]):
            stacks[i] = f"np.arange({n})"
        else:
            numbers[i] = "0", f"{i} + 1"
        given[i] = "np.int64(0)" if i in stacks else "0"
        with self.inside(given, [i], may_write_outside=n > 0) as define:
            if self.choose([True, False, False]):
                total = self.new_name("n")
                numbers[total] = self.choose(["0", "0.0"]), self.fill(total + " + {x}.mean()")
            names = [*states, *numbers]
            after = self.next_states(states) + [x for _, x in numbers.values()]
            rows = [*self.values][-len(given) - 1 :] + after[: len(states)]
            ys = [self.choose(rows) for _ in range(self.choose([0, 1, 1, 2]))]
            first = [f"{_tuple(names)}, {_tuple([*stacks])} = state, rows"]
            text = define(step, ["state", "rows"], first, f"{_tuple(after)}, {_tuple(ys)}")
        init = [x for _, x in states.values()] + [x for x, _ in numbers.values()]
        settings = self.choose(["", ", reverse=True"])
        settings += self.choose(["", ", checkpoint=True"]) * (n > 3)
        (last, used), (stacked, more) = self.targets(len(names)), self.targets(len(ys), n > 0)
        call = f"control.scan({step}, {_tuple(init)}, {_tuple([*stacks.values()])}, {n}{settings})"
        return f"{text}\n{last}, {stacked} = {call}", used + more

    def while_loop(self):
        states, (step, i, limit) = self.states(), map(self.new_name, "fin")
        given = {x: f"np.copy({first}, 'C')[()]" for x, (_, first) in states.items()} | {i: "0"}
        with self.inside(given, [i]) as define:
            after = _tuple([*self.next_states(states), f"{i} + 1"])
            text = define(step, ["state"], [f"{_tuple([*given])} = state"], after)
        test = self.choose(["", "", " & (state[0].ravel()[0] < 1.3)"])
        init = _tuple([*(x for _, x in states.values()), "0"])
        most = self.choose([", max_steps=3"] * 3 + [", max_steps=70", ""][: 2 - bool(self.depth)])
        last, used = self.targets(len(given))
        call = (
            f"control.while_loop(lambda state: (state[-1] < {limit}){test}, {step}, {init}{most})"
        )
        return f"{text}\n{limit} = {self.dividing(LIMITS)}\n{last} = {call}", used

    def functions(self, count):
        """The text and names of functions that give like results, their operands, and targets."""
        typed = self.variables(lambda x: hasattr(x, "dtype"))
        given = {self.new_name("p"): self.choose(typed) for _ in range(self.choose([0, 1, 2]))}
        results = [self.choose([*given, *typed]) for _ in range(self.choose([1, 2]))]
        names, texts = [self.new_name("f") for _ in range(count)], []
        for name in names:
            with self.inside(given) as define:
                returned = [self.like(x) for x in results]
                texts.append(define(name, given, [], _tuple(returned)))
        return "\n".join(texts), names, list(given.values()), *self.targets(len(results))

    def cond(self):
        text, names, operands, targets, used = self.functions(2)
        arguments = ", ".join([self.dividing(TESTS), *names, *operands])
        return f"{text}\n{targets} = control.cond({arguments})", used

    def checkpoint(self):
        text, (name,), operands, targets, used = self.functions(1)
        return f"{text}\n{targets} = control.checkpoint({name})({', '.join(operands)})", used
