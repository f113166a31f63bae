"""Train a fully visible belief network on MNIST, and draw digits from it.

Each pixel is a logistic regression on the pixels before it, so the likelihood is exact. Pixels are
sampled as 0 or 1 by their intensity, afresh whenever an image is used. "Before" is in reading
order, or in one fixed shuffled order (Larochelle and Murray, 2011), which --full takes.
"""

import _common
import numpy as np

import autograd_core as ag
import nn
import optim


class BeliefNetwork(nn.Module):
    def __init__(self, mean_image, order="reading"):
        self.mean_image = mean_image
        self.order = np.arange(784)
        if order == "shuffled":
            np.random.default_rng(0).shuffle(self.order)
            self.saved_order = nn.Buffer(
                self.order
            )  # so that another order's checkpoint is refused
        turn = self.order.argsort()
        self.layer = nn.MaskedLinear(784, 784, mask=turn < turn[:, None])
        nn.init.constant_(self.layer.bias, _common.log_odds(mean_image))

    def logits(self, x):
        return self.layer(x - self.mean_image)

    def forward(self, intensities):
        """The negative log-likelihood of each image, in nats.

        The loss is linear in the target, so the intensity gives the mean over that pixel's draws.
        """
        logits = self.logits(ag.random.bernoulli(intensities))
        return nn.binary_cross_entropy_with_logits(logits, intensities, "none").sum(-1)

    def sample(self, count):
        x = np.zeros((count, 784), np.float32)
        for pixel in self.order:
            x[:, pixel] = ag.random.bernoulli(ag.sigmoid(self.logits(x)[:, pixel]))
        return x


def main():
    parser = _common.options(__doc__, epochs=None, full=True)
    parser.add_argument("--order", choices=["reading", "shuffled"], help="of the pixels")
    args = parser.parse_args()
    (x, labels), (scored, _), split = _common.mnist(args)
    x, scored = x.reshape(-1, 784), scored.reshape(-1, 784)
    epochs = args.epochs or (3 if args.quick else 40 if args.full else 5)

    ag.seed(args.seed)
    model = BeliefNetwork(x.mean(axis=0), args.order or ("shuffled" if args.full else "reading"))
    opt = optim.Adam(model.parameters(), lr=0.01)
    history = nn.fit(
        model,
        lambda nats, _: nats.mean(),
        opt,
        (x, labels),
        epochs=epochs,
        batch_size=256 if args.full else 128,
        schedule=optim.CosineAnnealingLR(opt, epochs),
        checkpoint=args.checkpoint,
        progress=args.full or None,
    )

    print(f"{split} negative log-likelihood: {nn.predict(model, scored).mean():.2f} nats")
    if args.out:
        _common.save_tiles(model.sample(96).reshape(-1, 28, 28), args.out, "belief_network.png")
    _common.print_cost(history.backend)


if __name__ == "__main__":
    main()
