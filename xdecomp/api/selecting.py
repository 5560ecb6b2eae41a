"""What `stability` needs of a method."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..algorithms.discovery import Findings
from ..labels import Prepared
from ..matrix import Array
from ..validation import Sampling


@dataclass(frozen=True)
class Selecting:
    """A method with its arguments checked and its data prepared, ready to run on samples of the rows.

    A method builds one in ``selecting(data, groups, **arguments)``, which takes the arguments and defaults of
    its public function, and is called inside `running`.

    ``select(samples)`` takes boolean masks over the rows of ``prepared.matrix``, and fits them as one batch,
    each with the user's `weights`, and centred and scaled on its own rows. The first mask is all true. For each
    it gives an array (components, columns of the matrix) that is not zero where a feature is selected. CUR and
    FSA have one such row. `components` tells that the rows are weights of components, to be matched by them.
    """

    prepared: Prepared
    sampling: Sampling
    select: Callable[[Sequence[Array]], list[Array]]
    components: bool = False
    #: Halves differ from the whole about as much as a new sample of the same size would.
    share: float = 0.5
    #: Takes each column's frequency to what can be defended, where that comes after the subsamples.
    confirm: Callable[[Array], Findings] | None = None
