"""All that the likelihood needs of the data and the covariates."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ...linalg import Covariance
from ...matrix import Array
from .likelihood import Likelihood


@dataclass(frozen=True, eq=False)
class Statistics:
    """``S = covariance / total`` has a trace of 1. The covariates explain ``H = cross @ cross.T`` of it.

    `probes` are random combinations of the observations, from which the search finds what Y does not show. They
    follow the features through any change of order, sign or basis. Vectors over the features are columns.
    """

    covariance: Covariance
    total: float
    cross: Array
    probes: Array
    n_features: int

    def times(self, vectors: Array) -> Array:
        return self.covariance.times(vectors.T).T / self.total

    def within(self, vectors: Array, images: Array) -> Likelihood:
        """The likelihood in the span of orthonormal vectors, given S times them."""
        cross, total = vectors.T @ self.cross, vectors.T @ images
        return Likelihood(cross @ cross.T, (total + total.T) / 2 - cross @ cross.T, self.n_features)

    def explaining(self, products: Array) -> Statistics:
        """With the `cross` of other covariates, from the data's products with their design."""
        return replace(self, cross=products / np.sqrt(self.total))

    def restricted(self, columns: Array) -> Statistics:
        """The same likelihood, for loadings that are zero on all other features."""
        part = self.covariance.restricted(columns)
        return replace(self, covariance=part, cross=self.cross[columns], probes=self.probes[columns])

    def gradient(self, loadings: Array, images: Array, reliability: Array) -> Array:
        """``X.T @ E[U]``, which is ``S V W + H V (I − W)`` for the reliabilities W and ``images = S V``."""
        return images * reliability + self.cross @ (self.cross.T @ loadings * (1 - reliability))
