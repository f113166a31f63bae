"""`save` and `load`: a model's weights in a file that PyTorch reads and writes too."""

from __future__ import annotations

from .._layers.module import Module
from .checkpoint import FORMAT, as_checkpoint
from .files import Arrays, FilePath, file_path, plain_arrays, read_arrays, write_arrays

_MOST_LISTED = 12


def save(model: Module, path: FilePath) -> None:
    """Write the weights to a safetensors file. If that fails, an older file stays as it was."""
    _check_model("save", model)
    write_arrays(file_path(path), plain_arrays(model.state_dict()), {"format": "pt"})


def load(model: Module, path: FilePath) -> None:
    """Read weights into `model`, from a safetensors file or from a checkpoint of `fit`.

    A file that is damaged or does not fit raises `ValueError`, and the model stays as it was.
    """
    _check_model("load", model)
    path = file_path(path)
    weights, metadata = read_arrays(path)
    if metadata.get("format") == FORMAT:
        weights = as_checkpoint(path, weights, metadata).states.get("model", weights)
    _fill_in_tied(model, weights)
    problems = _differences(model, weights)
    if problems:
        if len(problems) > _MOST_LISTED:
            problems[_MOST_LISTED:] = [f"and {len(problems) - _MOST_LISTED} more"]
        raise ValueError(
            f"{path} does not fit this {type(model).__name__}, which was left unchanged: "
            f"{'; '.join(problems)}. Build the model with the layers that were saved."
        )
    try:
        model.load_state_dict(weights)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _check_model(function: str, model: Module) -> None:
    if not isinstance(model, Module):
        raise TypeError(
            f"nn.{function}(model, path) takes a Module first, not a {type(model).__name__}. "
            "For optimizers and other state, use nn.Checkpoint."
        )


def _fill_in_tied(model: Module, weights: Arrays) -> None:
    """PyTorch stores a shared parameter under only one of its keys."""
    own = model._state()
    stored = {id(parameter): weights[key] for key, parameter in own.items() if key in weights}
    for key, parameter in own.items():
        if id(parameter) in stored:
            weights.setdefault(key, stored[id(parameter)])


def _differences(model: Module, weights: Arrays) -> list[str]:
    shapes = {key: value.shape for key, value in model.state_dict().items()}
    missing = {key: shape for key, shape in shapes.items() if key not in weights}
    return [
        *(
            f"{key!r} has shape {weights[key].shape} in the file and {shape} in the model"
            for key, shape in shapes.items()
            if key in weights and weights[key].shape != shape
        ),
        *(f"{k!r} {shape} is missing from the file" for k, shape in missing.items()),
        *(f"{k!r} {x.shape} is not in the model" for k, x in weights.items() if k not in shapes),
    ]
