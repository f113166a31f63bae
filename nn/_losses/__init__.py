"""Loss functions and their reductions. Old pickles look up the names below in this package."""

from .functions import binary_cross_entropy_with_logits, cross_entropy, l1_loss, mse_loss

__all__ = ["binary_cross_entropy_with_logits", "cross_entropy", "l1_loss", "mse_loss"]
