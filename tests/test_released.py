"""Code and files from earlier releases still work: public calls, weights, checkpoints, pickles."""


def test_released_signatures_still_fit_and_saved_files_still_open(released, run_python):
    run_python(released / "check.py")  # it exits with an error if a promise is broken
