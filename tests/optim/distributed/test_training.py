"""Real jobs, whose ranks make the assertions: see `jobs/`."""

import pytest

from .launch import passes


@pytest.mark.compiled
@pytest.mark.parametrize("ranks", [2, 3])
@pytest.mark.parametrize("job", ["fitting", "looping", "selecting"])
def test_ranks_end_where_one_process_does(job, ranks, tmp_path):
    passes(ranks, job, folder=tmp_path)


def test_a_checkpoint_resumes_with_another_number_of_ranks(tmp_path):
    for epochs, ranks in enumerate([2, None, 3], 1):
        passes(ranks, "resuming", folder=tmp_path, EPOCHS=epochs)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["fit.ckpt", "loop.ckpt"]


@pytest.mark.compiled
def test_batch_norm_padding_streams_and_groups(tmp_path):
    passes(3, "real_data", folder=tmp_path)
