"""The families of models, one file each. Code outside this folder finds them here, and never asks which it has."""

from .base import Family
from .binomial import Binomial
from .cox import Cox
from .gaussian import Gaussian
from .mgaussian import SeveralGaussian
from .multinomial import Multinomial
from .negbin import NegativeBinomial
from .ordinal import Ordinal
from .poisson import Poisson
from .target import Target

FAMILIES: dict[str, type[Family]] = {
    "gaussian": Gaussian,
    "binomial": Binomial,
    "poisson": Poisson,
    "multinomial": Multinomial,
    "mgaussian": SeveralGaussian,
    "cox": Cox,
    "negbin": NegativeBinomial,
    "ordinal": Ordinal,
}

__all__ = ["FAMILIES", "Family", "Target"]
