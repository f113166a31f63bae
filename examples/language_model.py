"""Predict each character of a text from those before it, with an LSTM or a transformer.

The text is Python's language reference, which comes with Python. Its last tenth is held out, half
for validation and half for the test. The baselines are n-grams with Kneser-Ney smoothing.
"""

import math
from pathlib import Path

import _common
import numpy as np
from _ngrams import KneserNey

import autograd_core as ag
import nn
import optim

CONTEXT, LETTERS_IN_BATCH, LONGEST_GRAM = 256, 2048, 10


class Recurrent(nn.Module):
    """Dropping recurrent weights keeps it from learning the text by heart (Merity et al., 2018)."""

    rate, excerpt = 0.01, 64

    def __init__(self, letters, width=256, dropout=0.15):
        self.embed, self.head = nn.Embedding(letters, 32), nn.Linear(width, letters)
        self.lstm, self.dropout = nn.LSTM(32, width, batch_first=True), nn.Dropout(dropout)
        self.weight_dropout = nn.Dropout(0.25)

    def forward(self, x):
        dropped = {"weight_hh_l0": self.weight_dropout(self.lstm.weight_hh_l0)}
        output, _ = nn.functional_call(self.lstm, dropped, (self.embed(x),))
        return self.head(self.dropout(output))


class Transformer(nn.Module):
    """Each head prefers near characters to its own degree (ALiBi; Press et al., 2022)."""

    rate, excerpt = 0.007, CONTEXT

    def __init__(self, letters, width=96, heads=4, layers=3, dropout=0.15):
        options = {"activation": "gelu", "batch_first": True, "norm_first": True}
        self.embed, self.heads = nn.Embedding(letters, width), heads
        self.recent = nn.Conv1d(width, width, 3, padding=2)
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(width, heads, 3 * width, dropout, **options)
            for _ in range(layers)
        )
        for block in self.blocks:
            block.self_attn.dropout = 0.0  # it would have to store all the attention's weights
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, letters)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x):
        batch, length = x.shape
        distance = np.arange(length)[:, None] - np.arange(length)
        slopes = 8.0 ** -np.arange(self.heads)[:, None, None]
        mask = np.where(distance < 0, -np.inf, -slopes * distance).astype(np.float32)
        # The last three letters, in their order. Cutting the end off keeps the filter causal.
        h = self.recent(self.dropout(self.embed(x)).mT)[..., :length].mT
        for block in self.blocks:
            h = block(h, src_mask=np.tile(mask, (batch, 1, 1)))
        return self.head(self.dropout(self.norm(h)))


MODELS = {"lstm": Recurrent, "transformer": Transformer}


class Excerpts:
    """A source of batches. Each epoch draws as many characters as the text has, at new places."""

    def __init__(self, codes, length):
        self.windows = np.lib.stride_tricks.sliding_window_view(codes, length + 1)
        self.rows = LETTERS_IN_BATCH // length

    def __iter__(self):
        size = math.ceil(len(self.windows) / LETTERS_IN_BATCH), self.rows
        for starts in np.asarray(ag.random.integers(len(self.windows), size=size)):
            yield self.windows[starts, :-1], self.windows[starts, 1:]


def loss(logits, letters):
    return nn.cross_entropy(logits.reshape(-1, logits.shape[-1]), letters.reshape(-1))


def reference_text():
    """Some paragraphs stand under several topics. They are kept once, or the test would leak."""
    from pydoc_data.topics import topics

    paragraphs = (" ".join(p.split()) for text in topics.values() for p in text.split("\n\n"))
    return "\n".join(dict.fromkeys(paragraphs))


def bits(model, codes):
    """For each character after the first `CONTEXT`, given at least half as many before it."""
    half = CONTEXT // 2
    windows = np.lib.stride_tricks.sliding_window_view(codes[half - 1 :], CONTEXT + 1)[::half]
    logits = nn.predict(model, windows[:, :-1])[:, half:]
    return float(loss(logits, windows[:, half + 1 :])) / math.log(2)


def continued(model, codes, length):
    """Draw one character after another, each from the model's prediction."""

    def step(recent, _):
        letter = ag.random.categorical(model(recent[None])[0, -1] / 0.7)
        return np.concatenate([recent[1:], letter[None]]), letter

    with ag.no_grad():
        return np.asarray(ag.jit(lambda x: ag.scan(step, x, length=length)[1])(codes[:CONTEXT]))


def main():
    parser = _common.options(__doc__, epochs=32)
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("--text", type=Path, help="a text file of your own, in UTF-8")
    args = parser.parse_args()
    text = args.text.read_text(encoding="utf-8-sig") if args.text else reference_text()
    if len(text) < 40 * CONTEXT:
        parser.error(f"--text has {len(text)} characters, and needs {40 * CONTEXT} or more")
    text, epochs = (text[:30_000], 3) if args.quick else (text, args.epochs)
    alphabet, codes = np.unique(list(text), return_inverse=True)
    held_out = len(text) // 20 // CONTEXT * CONTEXT
    train, is_test = slice(-2 * held_out), not (args.validate or args.quick)
    scored = slice(-held_out, None) if is_test else slice(-2 * held_out, -held_out)

    ag.seed(args.seed)
    model = MODELS[args.model](len(alphabet))
    opt = optim.AdamW(model.parameters(), model.rate, betas=(0.9, 0.99), weight_decay=0.1)
    history = nn.fit(
        model,
        loss,
        opt,
        Excerpts(codes[train], model.excerpt),
        epochs=epochs,
        schedule=optim.CosineAnnealingLR(opt, epochs),
        max_grad_norm=1,
        checkpoint=args.checkpoint,
    )

    print(f"{'test' if is_test else 'validation'} bits for each character")
    print(f"  {args.model}: {bits(model, codes[scored]):.3f}")
    ngrams = KneserNey(text[train], LONGEST_GRAM, len(alphabet)).bits(text[scored], CONTEXT)
    for order in sorted({1, 3, 5, int(ngrams.argmin()) + 1}):
        print(f"  {order}-gram: {ngrams[order - 1]:.3f}")
    sample = "".join(alphabet[continued(model.eval(), codes[scored], 200)])
    print(f"{text[scored][CONTEXT - 60 : CONTEXT]!a} goes on: {sample!a}")
    _common.print_cost(history.backend)


if __name__ == "__main__":
    main()
