"""Former names of the planner's rules."""

from ..matrix.planner import (  # noqa: F401
    block_width,
    check_gram_fits,
    gram_bytes,
    gram_cost,
    gram_fits,
    gram_svd_cost,
    pass_cost,
    prefers_rough_gram,
    round_trip_cost,
    wants_exact_gram,
)
from ..matrix.planner import svd_by_gram as prefers_gram  # noqa: F401
