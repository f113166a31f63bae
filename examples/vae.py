"""Train a variational autoencoder (Kingma and Welling, 2014) on MNIST, and draw digits from it.

Each pixel is sampled as 0 or 1 by its intensity, afresh whenever an image is used. It is trained on
the negative evidence lower bound (ELBO), which the negative log-likelihood cannot exceed. The
likelihood itself is then estimated by importance sampling (Burda et al., 2016).
"""

from typing import NamedTuple

import _common
import numpy as np

import autograd_core as ag
import nn
import optim


class Recipe(NamedTuple):
    hidden: tuple[int, ...]
    latent: int
    activation: type
    epochs: int
    lr: float
    warm_up: float  # the share of the epochs over which the divergence's weight rises to 1
    draws: int


SHORT = Recipe((256,), 20, nn.ReLU, epochs=10, lr=0.003, warm_up=0, draws=100)
FULL = Recipe((300, 300), 32, nn.SiLU, epochs=150, lr=0.002, warm_up=0.1, draws=5000)


class VAE(nn.Module):
    def __init__(self, mean_image, recipe=SHORT):
        self.mean_image = mean_image
        hidden, latent, activation = recipe[:3]
        self.code = nn.heads.Gaussian(hidden[-1], latent)
        self.pixels = nn.heads.Bernoulli(hidden[-1], len(mean_image))
        up, down = (nn.MLP([width, *hidden], activation) for width in (len(mean_image), latent))
        self.encoder = nn.Sequential(*up, activation(), self.code)
        self.decoder = nn.Sequential(*down, activation(), self.pixels)
        nn.init.constant_(self.pixels.bias, _common.log_odds(mean_image))

    def encode(self, x):
        return self.code.distribution(self.encoder(x - self.mean_image))

    def forward(self, intensities):
        """A row for each image: the costs in nats of its pixels, given a code, and of the code.

        Their sum is the negative ELBO.
        """
        x = ag.random.bernoulli(intensities)
        mean, std = self.encode(x)
        divergence = np.sum((mean**2 + std**2 - 1) / 2 - np.log(std), axis=-1)
        surprise = -self.pixels.log_prob(self.decoder(ag.random.normal(mean, std)), x)
        return np.stack([surprise, divergence], axis=-1)

    def log_weights(self, x, count):
        """log p(x, z) - log q(z | x) for one binary image, and codes z drawn from its encoding."""
        mean, std = self.encode(x)
        noise = ag.random.normal(size=(count, len(mean)), dtype=mean.dtype)
        z = mean + std * noise
        log_ratio = np.sum((noise**2 - z**2) / 2 + np.log(std), axis=-1)
        logits = self.decoder(z)
        return log_ratio + self.pixels.log_prob(logits, np.broadcast_to(x, logits.shape))

    def sample(self, count):
        """The pixels' probabilities, for codes drawn from the prior."""
        codes = ag.random.normal(size=(count, self.code.out_features))
        return self.pixels.probabilities(self.decoder(codes))


def main():
    parser = _common.options(__doc__, epochs=None, full=True)
    parser.add_argument("--draws", type=_common.positive, help="codes for each scored image")
    args = parser.parse_args()
    (x, labels), (scored, _), split = _common.mnist(args)
    x, scored = x.reshape(-1, 784), scored.reshape(-1, 784)
    recipe = FULL if args.full else SHORT
    epochs = args.epochs or (3 if args.quick else recipe.epochs)
    draws = args.draws or (20 if args.quick else recipe.draws)

    ag.seed(args.seed)
    model = VAE(x.mean(axis=0), recipe)
    opt = optim.Adam(model.parameters(), recipe.lr)
    schedule = optim.CosineAnnealingLR(opt, epochs)

    def loss(costs, _):
        """A code that is cheap at first keeps more of its numbers in use (Bowman et al., 2016)."""
        begun = schedule.state_dict()["step"] + 1
        weight = np.minimum(1, begun / max(1, recipe.warm_up * epochs)).astype(np.float32)
        return np.mean(costs[:, 0] + weight * costs[:, 1])

    history = nn.fit(
        model,
        loss,
        opt,
        (x, labels),
        epochs=epochs,
        batch_size=128,
        schedule=schedule,
        checkpoint=args.checkpoint,
        progress=args.full or None,
    )

    binary = ag.random.bernoulli(scored).numpy()  # the same images for both scores
    print(f"{split} negative ELBO: {nn.predict(model, binary).sum(axis=1).mean():.2f} nats")
    nats = -nn.log_likelihood(model.log_weights, binary, draws, progress=args.full).mean()
    print(f"{split} negative log-likelihood: {nats:.2f} nats\ndraws for each image: {draws}")
    if args.out:
        _common.save_tiles(model.sample(96).numpy().reshape(-1, 28, 28), args.out, "vae.png")
    _common.print_cost(history.backend)


if __name__ == "__main__":
    main()
