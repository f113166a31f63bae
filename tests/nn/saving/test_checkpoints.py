import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_allclose, assert_array_equal

import autograd_core as ag
import nn
import optim

from .. import problems
from ..problems import classes, classifier, line, long_job, weights

FILES = Path(__file__).with_name("files")
REGRESSION = classes()[0], classes()[0][:, :1]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.ckpt"


def start(*arguments):
    command = [sys.executable, problems.__file__, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def test_a_job_killed_again_and_again_ends_bit_identical(path):
    expected_model, expected_optimizer, expected = long_job(None)
    assert expected.stopped_by == "patience"
    reached = []
    for delay in np.random.default_rng(0).uniform(0, 0.004, 5):
        with start(path) as job:
            reached += [int(job.stdout.readline()) for _ in range(3)]
            time.sleep(delay)  # most of an epoch goes into writing the file
            job.kill()
    assert 3 < reached[-1] < expected.epochs
    model, optimizer, history = long_job(path, seed=99)
    assert history == expected
    assert weights(model).tobytes() == weights(expected_model).tobytes()
    for key, value in expected_optimizer.state_dict().items():
        assert_array_equal(optimizer.state_dict()[key].numpy(), value.numpy())
    assert [file.name for file in path.parent.iterdir()] == [path.name]

    model, _, history = long_job(path, seed=98)  # a finished run trains no further
    assert history == expected
    assert_array_equal(weights(model), weights(expected_model))


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_leaves_a_model_that_predicts_and_trains():
    with start() as job:
        try:
            assert job.stdout.readline() == "1\n"
            job.send_signal(signal.SIGINT)
            output = job.communicate(timeout=60)[0]
        finally:
            job.kill()
    assert output.endswith("stopped True True\nagain 1\n")


def test_ctrl_c_while_a_mode_is_being_restored_leaves_gradients_on():
    def interrupt_on_exit(frame, event, argument):
        if event == "call" and frame.f_code is ag.no_grad().__exit__.__code__:
            sys.setprofile(None)
            signal.raise_signal(signal.SIGINT)

    model, loss, optimizer = classifier()
    data = classes()
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            sys.setprofile(interrupt_on_exit)
            nn.fit(model, loss, optimizer, data, epochs=10_000, validation=data, compiled=False)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        sys.setprofile(None)
        signal.signal(signal.SIGINT, handler)
    assert model(data[0]).requires_grad


def test_ctrl_c_with_patience_leaves_the_best_weights():
    model, loss, optimizer = classifier()
    kept = {}

    def interrupt(history):
        kept.setdefault("best", weights(model))
        if history.best_epoch < history.epochs - 1:
            raise KeyboardInterrupt
        kept["best"] = weights(model)

    with pytest.raises(KeyboardInterrupt):
        nn.fit(
            *(model, loss, optimizer, classes()),
            epochs=500,
            validation=classes(32, seed=1),
            patience=99,
            callbacks=interrupt,
        )
    assert_array_equal(weights(model), kept["best"])


@pytest.mark.parametrize("lr", [50.0, 1e200])
def test_divergence_keeps_the_checkpoint_and_a_lower_rate_goes_on(path, lr):
    model, loss, optimizer = line()
    good = nn.fit(model, loss, optimizer, REGRESSION, epochs=2, checkpoint=path)
    file, before = path.read_bytes(), weights(model)
    optimizer.lr = lr
    with pytest.raises(nn.DivergenceError, match=r"epoch 3.*Lower the learning rate") as caught:
        nn.fit(model, loss, optimizer, REGRESSION, epochs=99, batch_size=8, checkpoint=path)
    assert caught.value.history == good
    assert path.read_bytes() == file
    assert_array_equal(weights(model), before)
    optimizer.lr = 0.05
    history = nn.fit(model, loss, optimizer, REGRESSION, epochs=20, checkpoint=path)
    assert optimizer.lr == 0.05
    assert history.train_loss[-1] < good.train_loss[-1] / 100


def test_weights_spoiled_by_the_very_last_step_count_as_divergence(path):
    model, loss, optimizer = line(1e308)
    with pytest.raises(nn.DivergenceError, match="last update"):
        nn.fit(model, loss, optimizer, ([[1, 2, 3, 4]], [[99]]), epochs=1, checkpoint=path)
    assert not path.exists()
    assert all(np.isfinite(value.numpy()).all() for value in optimizer.state_dict().values())
    assert_array_equal(weights(model), weights(line()[0]))


def test_a_plain_function_and_a_loss_with_weights_resume_too(path):
    class Scaled(nn.Module):
        def __init__(self):
            self.log_variance = nn.Parameter(0.0)

        def forward(self, output, y):
            return nn.mse_loss(output, y) / np.exp(self.log_variance) + self.log_variance

    def run(epochs, checkpoint):
        ag.seed(0)
        w, loss = ag.tensor(np.zeros((4, 1)), requires_grad=True), Scaled()
        optimizer = optim.Adam([w, *loss.parameters()], 0.1)
        options = {"epochs": epochs, "checkpoint": checkpoint, "compiled": False}
        nn.fit(lambda x: x @ w, loss, optimizer, REGRESSION, **options)
        return w.tolist(), loss.log_variance.item()

    assert run(2, path) != run(4, path) == run(4, None)


def test_the_checkpoint_of_another_run_is_refused(path):
    nn.fit(*classifier(), classes(), epochs=1, checkpoint=path)
    file = path.read_bytes()
    model, loss, optimizer = classifier(seed=5)
    before = weights(model)
    with pytest.raises(ValueError, match=r"were \['SGD'\].*'Adam'"):
        nn.fit(model, loss, optim.Adam(model.parameters()), classes(), epochs=2, checkpoint=path)
    with pytest.raises(ValueError, match="training rows were 50"):
        nn.fit(model, loss, optimizer, classes(60), epochs=2, checkpoint=path)
    assert_array_equal(weights(model), before)
    assert path.read_bytes() == file
    with pytest.warns(RuntimeWarning, match="other data"):
        nn.fit(model, loss, optimizer, classes(seed=3), epochs=1, checkpoint=path)


def test_other_layers_and_other_folds_are_refused(path):
    def build(activation=nn.Tanh):
        model = nn.MLP([4, 3, 1], activation)
        return model, nn.mse_loss, optim.SGD(model.parameters(), 0.01)

    nn.fit(*build(), REGRESSION, epochs=1, checkpoint=path)
    with pytest.raises(ValueError, match=r"Tanh.*ReLU"):
        nn.fit(*build(nn.ReLU), REGRESSION, epochs=2, checkpoint=path)

    def losses(seed):
        ag.seed(seed)
        return nn.cross_validate(build, REGRESSION, 2, epochs=1, checkpoint=path).losses

    assert losses(0) == losses(0)
    with pytest.raises(ValueError, match=r"ag\.seed"):
        losses(1)


def test_new_settings_apply_and_scale_a_schedule(path):
    def run(epochs, lr, weight_decay):
        model = nn.Linear(4, 1)
        optimizer = optim.SGD(model.parameters(), lr, weight_decay=weight_decay)
        options = {"schedule": optim.ExponentialLR(optimizer, 0.5), "checkpoint": path}
        nn.fit(model, nn.mse_loss, optimizer, REGRESSION, epochs=epochs, **options)
        return optimizer.lr, optimizer.weight_decay

    assert run(2, 1 / 8, 0.1) == (1 / 32, 0.1)
    assert run(3, 1 / 16, 0.2) == (1 / 128, 0.2)
    assert run(4, 1 / 16, 0.2) == (1 / 256, 0.2)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ((FILES / "checkpoint-1.safetensors").read_bytes()[:-5], "truncated"),
        ((FILES / "pytorch.safetensors").read_bytes(), "not a checkpoint"),
        (
            safetensors.numpy.save({}, {"format": "autograd-core checkpoint", "version": "3"}),
            "version 3",
        ),
    ],
    ids=["truncated", "weights", "newer"],
)
def test_a_file_that_cannot_be_resumed_is_not_overwritten(path, content, words):
    path.write_bytes(content)
    with pytest.raises(ValueError, match=words):
        nn.fit(*classifier(), classes(), epochs=1, checkpoint=path)
    assert path.read_bytes() == content


def test_format_version_1_still_resumes(path):
    shutil.copy(FILES / "checkpoint-1.safetensors", path)  # written by long_job(path, epochs=3)
    model, _, history = long_job(path, seed=99, epochs=6)
    expected_model, _, expected = long_job(None, epochs=6)
    assert_allclose(history.val_loss, expected.val_loss, rtol=1e-5)
    assert_allclose(weights(model), weights(expected_model), atol=1e-5)


def freezing_job(path, epochs, seed=0):
    model, loss, optimizer = classifier(seed)

    def freeze(history):
        if history.epochs == 2:
            model[0].weight.requires_grad = False

    options = {"epochs": epochs, "checkpoint": path, "callbacks": freeze, "compiled": False}
    nn.fit(model, loss, optimizer, classes(), **options)
    return weights(model)


def test_format_version_2_still_resumes(path):
    shutil.copy(FILES / "checkpoint-2.safetensors", path)  # written by freezing_job(path, 3)
    assert_allclose(freezing_job(path, 6, seed=99), freezing_job(None, 6), rtol=1e-9)


def test_a_hand_written_loop_resumes(path):
    def run(path, epochs, seed):
        (first, _, first_sgd), (second, _, second_sgd) = classifier(seed), classifier(None)
        losses = []
        parts = {"a": first, "b": second, "a_sgd": first_sgd, "b_sgd": second_sgd}
        for _ in nn.Checkpoint(path, **parts, losses=losses).epochs(epochs):
            noise = ag.random.normal(size=(8, 4))
            first_sgd.zero_grad(), second_sgd.zero_grad()
            loss = nn.mse_loss(first(noise), second(noise))
            loss.backward()
            first_sgd.step(), second_sgd.step()
            losses.append(loss.item())
        return losses, weights(first).tolist()

    run(path, 2, seed=0)
    assert run(path, 5, seed=1) == run(path.with_name("whole"), 5, seed=0)


def test_a_hand_written_loop_never_saves_nan(path):
    model = classifier()[0]
    checkpoint = nn.Checkpoint(path, model=model)
    checkpoint.save(1)
    with ag.no_grad():
        model[0].bias[0] = np.nan
    with pytest.raises(nn.DivergenceError, match=r"model/0\.bias"):
        checkpoint.save(2)
    assert checkpoint.resume() == 1
    assert np.isfinite(weights(model)).all()
