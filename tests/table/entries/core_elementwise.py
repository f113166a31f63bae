import numpy as np
import scipy.special

import autograd_core as ag

from ..entry import between, booleans, integers, nonzero, op, positive

EVERYWHERE = (
    *(np.positive, np.negative, np.conjugate, np.square, np.absolute, np.fabs, np.sign),
    *(np.floor, np.ceil, np.trunc, np.rint, np.round, np.around),
    *(np.exp, np.exp2, np.expm1, np.sin, np.cos, np.arctan, np.sinh, np.cosh, np.tanh, np.arcsinh),
    *(np.isnan, np.isinf, np.isfinite, np.signbit, np.logical_not),
)
OF_TWO = (
    *(np.add, np.subtract, np.multiply, np.hypot, np.arctan2, np.copysign, np.logaddexp),
    *(np.maximum, np.minimum, np.fmax, np.fmin),
    *(np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal),
)
DIVISIONS = (np.divide, np.floor_divide, np.remainder, np.fmod)
LOGICAL = (np.logical_and, np.logical_or, np.logical_xor)
BITWISE = (np.bitwise_and, np.bitwise_or, np.bitwise_xor)


def floating(reference):
    """NumPy and SciPy lack these functions, or keep integers where they give float64."""
    return lambda x, **options: reference(x if x.dtype.kind == "f" else x * 1.0, **options)


def in_place(a, b):
    a += b
    a *= b
    a -= 1
    a /= 2
    return a


STABLE = [
    op(ag.sigmoid, "*").against(floating(scipy.special.expit)),
    op(ag.softplus, "*").against(floating(lambda x: np.logaddexp(x, 0))),
    op(ag.relu, "*").against(lambda x: np.where(x > 0, x, 0)),
    op(ag.softmax, "* N").against(floating(lambda x: np.exp(x) / np.exp(x).sum(-1)[..., None])),
    op(ag.softmax, "A B C", axis=(0, 2)).against(floating(scipy.special.softmax)),
    op(lambda x: ag.softmax(4 * x, 0), "N M").against(
        floating(lambda x: scipy.special.softmax(4 * x, 0))
    ),
    op(ag.log_softmax, "N M", axis=-1).against(floating(scipy.special.log_softmax)),
    op(ag.log_softmax, "N M", axis=0).against(floating(scipy.special.log_softmax)),
    op(ag.logsumexp, "*").against(floating(lambda x: np.log(np.exp(x).sum()))),
    op(ag.logsumexp, "N M", axis=1, keepdims=True).against(floating(scipy.special.logsumexp)),
]
ENTRIES = [
    *(op(function, "*") for function in EVERYWHERE),
    *(op(function, "*", "*") for function in OF_TWO),
    *(op(function, "*", nonzero("*")) for function in DIVISIONS),
    *(op(function, positive("*")) for function in (np.sqrt, np.log, np.log2, np.log10)),
    *(op(function, between("*", -0.9, 0.9)) for function in (np.arcsin, np.arccos, np.arctanh)),
    *(op(function, booleans("*"), integers("*", -1, 2)) for function in LOGICAL),
    *(op(function, integers("*"), integers("*")) for function in BITWISE),
    op(np.left_shift, integers("*"), integers("*", 0, 5)),
    op(np.right_shift, integers("*"), integers("*", 0, 5)),
    op(np.invert, integers("*")),
    op(lambda a, b: (~a, a & b, a | b, a ^ b), booleans("*"), booleans("*")),
    op(np.reciprocal, nonzero("*")),
    op(np.cbrt, nonzero("*")),
    op(np.log1p, between("*", -0.9, 3)),
    op(np.tan, between("*", -1.4, 1.4)),
    op(np.arccosh, between("*", 1.1, 4)),
    op(np.power, positive("*"), "*"),
    op(np.power, "*", integers("*", 0, 4)),
    op(lambda x: (x**2, x**3, x**1, x**0, 2.0**x), "*"),
    op(lambda x: (x**0.5, x**-1.0), positive("*")),
    op(lambda x: (1 + x, 1 - x, 2.5 * x, x / 4, -x, +x, abs(x)), "*"),
    op(lambda x: (1 / x, 3 // x, 3 % x, divmod(x, 0.7)), nonzero("*")),
    op(lambda x: (x < 0, x <= 0.5, x > 1, x >= -1, x == 0, x != 0), "*"),
    op(np.multiply, "*", integers("*")),
    op(np.heaviside, [-1.0, 0.0, 1.0], "* 3"),
    op(np.add, "*", booleans("*")),
    op(np.round, "*", 1),
    op(lambda x: np.round(40 * x, -1), "*"),
    op(in_place, "n m", "m"),
    op(lambda a, b: np.multiply(a, b, out=a), "n m", "m"),
    op(lambda a, b, m: np.add(a, b, out=a, where=m), "n m", "m", booleans("n m")),
    op(np.where, booleans("*"), "*", "*"),
    op(lambda x: np.where(x > 0, x, 0.1 * x), "*"),
    op(lambda x: np.where(x > 0, np.sqrt(x), 0), "*"),
    op(np.clip, "*", -1, 0.5),
    op(np.clip, "*", None, 0.5),
    op(np.clip, "*", between("*", -2, 0), between("*", 0, 2)),
    op(np.astype, "*", np.float64),
    op(lambda x: (x.astype(np.int32), x.astype(bool)), "*"),
    op(lambda x: x.astype(np.float32), "*"),
    *(entry.refuses_complex(because="it compares or scores real numbers") for entry in STABLE),
    op(ag.stop_gradient, "*").without("gradient", because="it is meant to differ"),
    op(lambda x: ag.checkpoint(np.sin)(x) ** 2, "n"),
]
