import numpy as np
from scipy import special as sp

import autograd_core as ag
from autograd_core.scipy import special, stats

from ..entry import between, integers, nonzero, op, positive

EVERYWHERE = [np.sinc, np.i0, np.deg2rad, np.radians, np.rad2deg, np.degrees, np.modf]
EVERYWHERE += [sp.expit, sp.log_expit, sp.expm1, sp.exp2, sp.exp10, sp.exprel, sp.erf, sp.erfc]
EVERYWHERE += [sp.ndtr, sp.rgamma, sp.i0, sp.i1, sp.j0, sp.j1]
POSITIVE = [sp.entr, sp.log1p, sp.psi, sp.gamma, sp.gammaln, sp.loggamma, sp.gammasgn]
POSITIVE += [sp.y0, sp.y1, sp.k0, sp.k1, sp.k0e, sp.k1e, sp.expi, sp.exp1]
OF_TWO = [sp.xlogy, sp.xlog1py, sp.rel_entr, sp.kl_div, sp.beta, sp.betaln]
OF_TWO += [sp.boxcox, sp.boxcox1p, sp.gammainc, sp.gammaincc]
NO_RULE = "its rule is written for real numbers"

ENTRIES = [
    *(op(f, "*") for f in EVERYWHERE),
    *(op(f, positive("*")) for f in POSITIVE),
    *(op(f, nonzero("*")) for f in (np.frexp, np.spacing, sp.cbrt, sp.i0e, sp.i1e)),
    *(op(f, between("*", 0.1, 0.9)) for f in (sp.logit, sp.erfinv, sp.erfcinv, sp.ndtri)),
    *(op(f, positive("*"), positive("*")) for f in OF_TWO),
    *(op(f, "*").refuses_complex(because=NO_RULE) for f in (sp.erfcx, sp.log_ndtr)),
    *(op(f, 1.5, positive("*")) for f in (sp.jv, sp.yv, sp.iv, sp.kv, sp.kve)),
    *(
        op(f, 1.5, positive("*")).refuses_complex(because="its scale is not holomorphic")
        for f in (sp.jve, sp.yve, sp.ive)
    ),
    *(op(f, 2.0, positive("*")) for f in (sp.yn, sp.kn)),
    op(sp.betainc, positive("*"), positive("*"), between("*", 0.1, 0.9)),
    op(sp.betaincc, 1.5, 2.5, between("*", 0.1, 0.9)),
    # The second derivative of this one is the first to need the rule of `polygamma_rise`.
    op(lambda a, b: ag.elementwise_grad(sp.betaln)(a, b).copy(), positive("n"), positive("n"))
    .against(lambda a, b: sp.psi(a) - sp.psi(a + b))
    .without("int64", "complex", because="betaln has a gradient only by real floats"),
    op(sp.stdtr, positive("*"), "*"),
    op(special.logsumexp, "n M", 1, positive("M")),
    op(stats.poisson.logpmf, integers("n"), positive("n")),
    op(sp.huber, positive("*"), "*"),
    op(np.logaddexp2, "*", "*"),
    op(np.heaviside, "*", "*"),
    op(np.heaviside, np.array([0.0, 1.0, 0.0]), "3"),
    op(np.nextafter, "*", "*"),
    op(np.float_power, positive("*"), "*"),
    op(np.divmod, "*", nonzero("*")),
    op(np.ldexp, "*", integers("*")),
    op(np.ldexp, "*", 3),
    op(np.gcd, integers("*"), integers("*")),
    op(np.lcm, integers("*"), integers("*")),
    op(np.bitwise_count, integers("*")),
]
