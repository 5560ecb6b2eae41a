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
    wants_exact_gram,
)
from ..matrix.planner import svd_by_gram as prefers_gram  # noqa: F401


def round_trip_cost(matrix):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN201
    return 0 if matrix.store.in_memory else 4e9
