"""Train a residual network (He et al., 2016) with three blocks on Fashion-MNIST."""

import functools

import _common
import numpy as np

import autograd_core as ag
import nn
import optim


def convolution(inputs, outputs, size=3, stride=1):
    return nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs)


class Block(nn.Module):
    """`relu(x + f(x))`. A block that adds channels also halves the height and the width."""

    def __init__(self, inputs, outputs):
        stride = 1 if inputs == outputs else 2
        first, second = convolution(inputs, outputs, 3, stride), convolution(outputs, outputs)
        self.residual = nn.Sequential(*first, nn.ReLU(), *second)
        self.skip = (
            nn.Sequential(*convolution(inputs, outputs, 1, 2)) if stride > 1 else nn.Identity()
        )

    def forward(self, x):
        return ag.relu(self.skip(x) + self.residual(x))


class RandomMirror(nn.Module):
    """In training, half of the images are mirrored, which gives more examples."""

    def forward(self, x):
        if not self.training:
            return x
        return np.where(ag.random.uniform(size=(len(x), 1, 1, 1)) < 0.5, x, x[..., ::-1])


def build():
    return nn.Sequential(
        *(RandomMirror(), *convolution(1, 16), nn.ReLU()),
        *(Block(16, 16), Block(16, 32), Block(32, 64)),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10)),
    )


def main():
    args = _common.options(__doc__, epochs=8).parse_args()
    (x, y), (x_scored, y_scored), split = _common.mnist(args, nn.datasets.fashion_mnist)
    epochs = 2 if args.quick else args.epochs

    ag.seed(args.seed)
    model = build()
    opt = optim.SGD(model.parameters(), lr=0.1, momentum=0.9, nesterov=True, weight_decay=3e-4)
    history = nn.fit(
        model,
        functools.partial(nn.cross_entropy, label_smoothing=0.05),
        opt,
        (x[:, None], y),
        epochs=epochs,
        batch_size=50,
        schedule=optim.CosineAnnealingLR(opt, epochs),
        checkpoint=args.checkpoint,
    )

    is_right = nn.predict(model, x_scored[:, None]).argmax(axis=1) == y_scored
    print(f"{split} accuracy: {np.mean(is_right):.2%}")
    for label, name in enumerate(nn.datasets.CLOTHES):
        print(f"  {name}: {np.mean(is_right[y_scored == label]):.1%}")
    if args.out:
        _common.save_tiles(x_scored[~is_right][:64], args.out, "fashion_mistakes.png")
    _common.print_cost(history.backend)


if __name__ == "__main__":
    main()
