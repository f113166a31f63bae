"""A rank that goes wrong ends the job, which says why."""

import re

import pytest

from .launch import run

KILLED = r"Killed|signal 9"
FAULTS = [
    (2, "killed", KILLED),
    (3, "killed", KILLED),
    (3, "raising", r"rank 1 has failed.*OSError: the disk is full"),
    (2, "catching", r"rank 1 has failed.*OSError: the disk is full"),
    (2, "interrupted", r"rank 1 has failed.*KeyboardInterrupt"),
    (2, "bad_label", r"rank 1 has failed.*row 5 of data"),
    (3, "leaving", r"rank 1 has exited while others went on"),
    (2, "out_of_step", r"Every rank must take the same steps"),
    (3, "a_mean_on_one_rank", r"rank 1 averages 2 numbers"),
    (2, "the_same_calls_in_another_order", r"rank 1 averages 2 numbers"),
    (2, "raising_while_the_others_are_busy", r"rank 1 has failed.*OSError: the disk is full"),
    (2, "raising_before_joining", r"OSError: the disk is full"),
    (2, "another_model", r"the ranks differ in parameter 0"),
]


@pytest.mark.parametrize(("ranks", "fault", "message"), FAULTS, ids=lambda x: str(x)[:24])
def test_the_job_ends_with_a_message(ranks, fault, message, tmp_path):
    done = run(ranks, "failing", fault, folder=tmp_path)
    assert done.returncode != 0
    assert re.search(message, done.stdout, re.DOTALL), done.stdout


def test_a_rank_that_never_joins_is_not_awaited_for_ever(tmp_path):
    done = run(
        2, "failing", "leaving_before_joining", folder=tmp_path, AUTOGRAD_CORE_JOIN_SECONDS=1
    )
    assert done.returncode != 0
    assert "not all ranks have joined within 1 s" in done.stdout
