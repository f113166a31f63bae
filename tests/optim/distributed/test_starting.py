import pytest

from .launch import passes, run


@pytest.mark.compiled
def test_ranks_share_the_cores_and_the_compile_cache(tmp_path):
    unset = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "AUTOGRAD_CORE_THREADS"])
    job = "starting", "sharing_a_machine"
    passes(2, *job, folder=tmp_path, AUTOGRAD_CORE_CACHE=tmp_path, **unset)
    assert [file.suffix for file in (tmp_path / "compiled").iterdir()] == [".so"]


@pytest.mark.parametrize(("ranks", "case"), [(None, "alone"), (1, "without_mpi4py")])
def test_one_process_needs_no_mpi(ranks, case, tmp_path):
    passes(ranks, "starting", case, folder=tmp_path)


def test_several_ranks_without_mpi4py_are_told_what_to_install(tmp_path):
    done = run(2, "starting", "without_mpi4py", folder=tmp_path)
    assert done.returncode != 0
    assert "pip install 'autograd-core[mpi]'" in done.stdout


def test_processes_that_mpi_does_not_connect_are_refused(tmp_path):
    done = run(None, "starting", "alone", folder=tmp_path, SLURM_STEP_NUM_TASKS=2)
    assert "2 processes were started, but MPI sees each as alone" in done.stdout
