"""Character n-grams with interpolated Kneser-Ney smoothing (Chen and Goodman, 1998)."""

from collections import Counter

import numpy as np


class KneserNey:
    """The models of every order up to `longest`, from one set of counts."""

    def __init__(self, text, longest, letters):
        self.letters = letters
        counts = [
            Counter(text[i : i + n] for i in range(len(text) - n + 1))
            for n in range(1, longest + 1)
        ]
        # Below a model's own order, a gram counts once for each letter that was seen before it.
        self.top = [_Level(each) for each in counts]
        self.lower = [_Level(Counter(gram[1:] for gram in each)) for each in counts[1:]]

    def probabilities(self, context, letter):
        """The probability of `letter` after `context`, by the model of each order."""
        found, below = [], 1 / self.letters
        for length, top in enumerate(self.top):
            recent = context[len(context) - length :]
            found.append(top.smoothed(recent, letter, below))
            if length < len(self.lower):
                below = self.lower[length].smoothed(recent, letter, below)
        return found

    def bits(self, text, start):
        """The bits for each character of `text` from `start` on, by the model of each order."""
        contexts = ((text[i - len(self.lower) : i], text[i]) for i in range(start, len(text)))
        return -np.log2([self.probabilities(*pair) for pair in contexts]).mean(axis=0)


class _Level:
    """The grams of one length. Those seen once, twice and more often each have a discount."""

    def __init__(self, counts):
        seen = Counter(counts.values())
        n = [max(seen[times], 1) for times in range(5)]
        share = n[1] / (n[1] + 2 * n[2])
        estimates = (k - (k + 1) * share * n[k + 1] / n[k] for k in (1, 2, 3))
        self.discounts = [0, *(min(max(d, 0.1), k) for k, d in enumerate(estimates, 1))]
        self.counts, self.totals, self.spare = counts, Counter(), Counter()
        for gram, count in counts.items():
            self.totals[gram[:-1]] += count
            self.spare[gram[:-1]] += self.discounts[min(count, 3)]

    def smoothed(self, context, letter, below):
        if context not in self.totals:
            return below
        count = self.counts[context + letter]
        kept = count - self.discounts[min(count, 3)]
        return (kept + self.spare[context] * below) / self.totals[context]
