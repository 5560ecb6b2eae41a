"""Features that can be defended at a false discovery rate. The rate is calibrated by simulation, not proved.

1. The `size` is chosen by a penalty, and may be 0.
2. Fits of that size on subsamples show the features that compete for a place.
3. A `sampler` visits models of a `pool` of those features, each by its `evidence`.
4. The `findings` are the likeliest features, up to the rate, and the credible sets.
"""

from .findings import Findings, findings
from .size import Sizing

__all__ = ["Findings", "Sizing", "findings"]
