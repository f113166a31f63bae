"""The choice between threads and none, on a simulated clock."""

import pytest

from autograd_core._compiler.backends.c import thread_tuner


class Program:
    def __init__(self, monkeypatch):
        self.now, self.steps, self.tuner = 0.0, 0, thread_tuner.ThreadTuner()
        monkeypatch.setattr(thread_tuner, "perf_counter", lambda: self.now)

    def seconds_for(self, calls, times, alone, threaded):
        def steps(count, is_threaded):
            self.now += count * (threaded if is_threaded else alone)
            self.steps += count

        started = self.now
        for _ in range(calls):
            self.tuner.run(times, steps)
        return self.now - started


@pytest.mark.parametrize("times", [1, 7, 10_000])
def test_it_follows_the_quicker_way_as_the_machine_changes(monkeypatch, times):
    program, calls = Program(monkeypatch), 70_000 // times
    for alone, threaded in [(2e-3, 1e-3), (1e-3, 2e-3), (1.1e-3, 1e-3)]:
        assert program.seconds_for(calls, times, alone, threaded) < 1.02 * 70
    assert program.steps == 3 * 70_000


def test_a_long_step_is_never_tried_alone(monkeypatch):
    assert Program(monkeypatch).seconds_for(100, 1, alone=8, threaded=1) == 100


def test_a_trial_that_is_clearly_slower_ends_after_two_steps(monkeypatch):
    seconds = Program(monkeypatch).seconds_for(100, 1, alone=2e-2, threaded=1e-2)
    assert seconds == pytest.approx(98 * 1e-2 + 2 * 2e-2)
