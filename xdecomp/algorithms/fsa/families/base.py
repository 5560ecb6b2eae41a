"""What every family has. A family sees only the targets and the linear predictor η.

A predictor has the shape (rows,), or (responses, rows). Weights sum to 1, so the loss is a weighted mean. It is
never negative. The link is η plus the offset.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from ....matrix import Array, effective_rows
from ....runtime.caching import cached_property
from .follow_up import FollowUp
from .target import Target

Product = Callable[[Array], Array]
#: A loss, and its first and second derivatives by the predictor. The second is one number for each row.
Terms = tuple[Any, Array, Array]

HIGHER_IS_BETTER = ("auc", "C")


@dataclass(eq=False)
class Family(ABC):
    """`count` is the effective number of rows, which turns the mean loss into a log-likelihood.

    A family with a `parameter` of its own holds it at `own` or, where that is None, at its best for each η.
    """

    y: Array
    weights: Array
    offset: Array | None
    count: float
    own: Array | None = None
    # One Newton step asks several times about the same predictor.
    _latest: tuple[Any, ...] = field(default=(None,), init=False, repr=False)

    #: The names of the arguments for each row, beside y, that only this family takes, and the choices of `loss`.
    arguments: ClassVar[tuple[str, ...]] = ()
    losses: ClassVar[tuple[str, ...]] = ()
    #: What to do about a y of several columns. None if it may have them.
    on_several_columns: ClassVar[str | None] = ""
    #: The name under which a result holds the family's own parameters, with their dimension if there are several.
    parameter: ClassVar[tuple[str, ...]] = ()
    #: What `predict` can give.
    predictions: ClassVar[tuple[str, ...]] = ("link", "response")
    #: Whether the loss is its own quadratic model, in y's units.
    is_quadratic: ClassVar[bool] = False
    #: False where the family's own parameters take the place of one.
    has_intercept: ClassVar[bool] = True
    #: Whether the responses compete, so that their coefficients sum to 0 and the Hessian ties them together.
    couples_responses: ClassVar[bool] = False
    #: What exp() of a coefficient is called, if it is a ratio.
    ratio: ClassVar[str | None] = None

    @classmethod
    @abstractmethod
    def of(cls, target: Target, loss: str) -> Family:
        """Read and check the target."""

    @classmethod
    def _with(cls, target: Target, y: Array, offset: Array | None, **more: Any) -> Self:
        weights = target.weights / target.weights.max()
        return cls(y, weights / weights.sum(), offset, effective_rows(weights), **more)

    @abstractmethod
    def row_terms(self, link: Array) -> Terms:
        """For each row, without its weight. `link` may have leading axes."""

    @abstractmethod
    def intercept_guess(self) -> Any:
        """The best constant predictor, or one near it."""

    @staticmethod
    def response(link: Any, own: Any = None) -> Any:
        """The mean, the probabilities or the relative risk, lazily if `link` is. Responses are on the last axis."""
        return link

    # The rows and their weights.

    @property
    def responses(self) -> tuple[int, ...]:
        """The leading shape of the predictor and of the coefficients."""
        return self.y.shape[:-1]

    @property
    def classes(self) -> Array | None:
        """Each row's class, numbered from 0."""
        return None

    @property
    def fold_strata(self) -> Array | None:
        """What folds spread evenly."""
        return self.classes

    @property
    def outcomes(self) -> dict[str, Array]:
        """Masks of the rows of which any fit needs at least one, beside each class, by a description."""
        return {}

    @property
    def informative(self) -> Array:
        """A mask of the rows that tell of the coefficients."""
        return self.weights > 0

    @cached_property
    def n_rows(self) -> int:
        return int(np.count_nonzero(self.weights))

    def weighted(self, weights: Array) -> Self:
        return replace(self, weights=weights / weights.sum(), count=effective_rows(weights))

    def on_rows(self, rows: Array) -> Self:
        offset = None if self.offset is None else self.offset[..., rows]
        return replace(self, y=self.y[..., rows], offset=offset).weighted(self.weights[rows])

    def balanced(self) -> Self:
        """With the same total weight on each class."""
        if (classes := self.classes) is None:
            return self
        totals = np.bincount(classes, self.weights)[classes]
        return replace(self.weighted(self.weights / np.where(totals > 0, totals, 1)), count=self.count)

    def centred(self) -> tuple[Family, Array]:
        """The same loss as a function of η less a level, and that level."""
        return self, np.zeros(self.responses)

    def link(self, eta: Array) -> Array:
        return eta if self.offset is None else eta + self.offset

    def constant(self, intercept: Any) -> Array:
        """The predictor that is this on every row."""
        return np.zeros((*self.responses, len(self.weights))) + np.asarray(intercept)[..., None]

    # The loss and its derivatives.

    @property
    def by_row(self) -> bool:
        """Whether the loss is a sum over rows, so that blocks of rows can be handled apart."""
        return not self.parameter or self.own is not None

    def best_own(self, link: Array) -> Array:
        raise NotImplementedError

    def held_at(self, eta: Array) -> Family:
        """A sum over rows with the same slope at η: the family's own parameters are held at their best there."""
        if self.by_row:
            return self
        if (latest := self._latest)[0] is not eta:
            latest = self._latest = eta, replace(self, own=self.best_own(self.link(eta)))
        return latest[1]

    def terms(self, eta: Array) -> Terms:
        losses, slopes, curvatures = self.held_at(eta).row_terms(self.link(eta))
        return float(losses @ self.weights), slopes * self.weights, curvatures * self.weights

    def value(self, eta: Array) -> float:
        return float(self.terms(eta)[0])

    def slope(self, eta: Array) -> Array:
        return self.terms(eta)[1]

    def curvature(self, eta: Array) -> Array:
        return self.terms(eta)[2]

    def coupling(self, eta: Array) -> Array:
        """Rows C for which the second derivative is diag(curvature) − CᵀC, once the own parameters follow η."""
        return np.empty((0, len(self.weights)))

    def hessian_product(self, eta: Array) -> Product:
        """The exact second derivative, as a function of changes in the predictor."""
        curvature, coupling = self.curvature(eta), self.coupling(eta)
        return lambda change: curvature * change - change @ coupling.T @ coupling

    def hessian(self, eta: Array, columns: Array) -> Array:
        """The exact one, for a design of shape (columns, rows)."""
        return self.hessian_product(eta)(columns) @ columns.T

    def class_curvature(self, eta: Array) -> Array:
        """A matrix over the responses which, times `curvature`, stands for their second derivative."""
        return np.eye(math.prod(self.responses))

    def pair_curvature(self, eta: Array) -> Array | None:
        """Where responses are coupled: the weight of (eₐ − e_b)(eₐ − e_b)ᵀ in it, for each pair a < b and row."""
        return None

    @cached_property
    def step_curvature(self) -> Array:
        """The curvature of each row that a gradient step must allow for."""
        return self.weights

    @cached_property
    def null_value(self) -> float:
        return self.value(self.constant(self.intercept_guess()))

    def residuals(self, eta: Array) -> Array:
        return -self.slope(eta) / np.where(self.weights > 0, self.weights, 1)

    def null_residuals(self) -> Array:
        with np.errstate(over="ignore"):
            return self.residuals(self.constant(self.intercept_guess()))

    def separates(self, eta: Array) -> bool:
        """Whether a larger multiple of this predictor always fits better."""
        return False

    # What steers the selection.

    @property
    def annealing_ridge(self) -> float:
        """The strength of the ridge under which this loss is annealed, per feature and observation."""
        return 0.0

    @property
    def unit(self) -> float:
        """The unit of the loss, by which priors are scaled."""
        return 1.0

    def smooth(self) -> Family:
        """A version whose quadratic model is good enough to compare supports."""
        return self

    def continuation(self) -> list[Family]:
        """The losses to minimise in turn, each from the last one's solution, to minimise this one."""
        return [self]

    def second_start(self) -> Family | None:
        """Another loss whose selection is worth trying as a start."""
        return None

    def robust(self, eta: Array) -> Family | None:
        """A loss to judge swaps by, if the fit η shows that this one misleads."""
        return None

    # Evidence.

    @property
    def is_likelihood(self) -> bool:
        return True

    @property
    def least_dispersion(self) -> float | None:
        """None where the dispersion is 1. Otherwise it is estimated from the residuals, but is at least this."""
        return None

    def dispersion(self, value: float, n_coef: int) -> float:
        """What turns this loss, at a fit with this value, into minus a log-likelihood."""
        if self.least_dispersion is None:
            return 1.0
        estimate = 2 * value * self.count / max(self.count - n_coef, 1) / math.prod(self.responses)
        return max(estimate, self.least_dispersion)

    def noise_variance(self, eta: Array, dispersion: float) -> Array:
        """Each row's variance, up to a factor, given Pearson's dispersion at η."""
        return self.curvature(eta) / np.where(self.weights > 0, self.weights, 1)

    def likelihood_ratio(self, before: float, after: float, n_coef: int, inflation: float = 1.0) -> float:
        """The χ² statistic of a fall in the loss, if so many rows carry the information of one.

        Where the dispersion is estimated, it is Bartlett's form of the F statistic.
        """
        count, least = self.count / inflation, self.least_dispersion
        plain = 2 * count * (before - after)
        if least is None:
            return plain
        floor = 1e-24 * self.null_value + 1e-300
        freedom = max(count * (1 - n_coef / self.count) - (1 - 1 / inflation), 0) * math.prod(self.responses)
        estimated = freedom * (math.log(max(before, floor)) - math.log(max(after, floor)))
        return min(estimated, plain / least) if least else estimated

    def baseline(self, etas: Array) -> tuple[Array, Array, Array] | None:
        """For survival: the events' strata and times, and for each predictor the log cumulative baseline hazard."""
        return None

    def deviance(self, eta: Array, total_weight: float) -> float:
        return 2 * total_weight * self.value(eta)

    # Standard errors.

    def own_terms(self, link: Array) -> tuple[Array, Array, Array]:
        """The derivatives by the q own parameters, at `own`: of each row's weighted loss and slope, both (q, rows),
        and the Hessian.
        """
        raise NotImplementedError

    def derivatives(self, eta: Array, columns: Array) -> tuple[Array, Array]:
        """Where the loss is not `by_row`: each row's influence on the gradient by the coefficients of `columns`
        (m, rows), and the Hessian, once the own parameters follow η.
        """
        held = self.held_at(eta)
        (_, slope, curvature), (scores, cross, hessian) = held.terms(eta), held.own_terms(self.link(eta))
        cross = columns @ cross.T
        following = np.linalg.solve(hessian, cross.T).T
        return columns * slope - following @ scores, (columns * curvature) @ columns.T - following @ cross.T

    def sandwich_factor(self, n_units: int, n_fitted: int) -> float:
        """The correction of robust variances for small samples, as in statsmodels' "HC1" and "cluster"."""
        return 1.0 if n_units == self.n_rows else cluster_factor(n_units, self.n_rows, n_fitted)

    def checks(self, eta: Array, columns: Array) -> dict[str, tuple[Array, Array]]:
        """For each assumption, `derivatives` in a model with a second coefficient for each column, which breaks it."""
        return {}

    def follow_up(self) -> FollowUp | None:
        """The times and events, where y is censored."""
        return None

    def until(self, horizon: float) -> Family:
        """The same rows, censored at this time."""
        return self

    # Measures.

    @property
    def measures(self) -> tuple[str, ...]:
        """The first is the default."""
        return "deviance", "mse", "mae"

    @property
    def observed(self) -> Array:
        """What `response` estimates, with the rows last."""
        return self.y

    def score(self, measure: str, eta: Array) -> float:
        """The weighted mean of a measure."""
        if measure == "deviance":
            return self.deviance(eta, self.n_rows) / self.n_rows
        estimate = self.response(np.atleast_2d(self.link(eta)).T, self.held_at(eta).own).T
        if measure == "class":
            return float((estimate.argmax(axis=0) != self.classes) @ self.weights)
        return float(
            np.sum(np.abs(estimate - self.observed) ** (2 if measure == "mse" else 1) @ self.weights)
        )

    def scores(self, measure: str, etas: Array) -> Array:
        """`score` of each of several predictors, for a sum over rows."""
        if measure == "deviance":
            return 2 * self.row_terms(self.link(etas))[0] @ self.weights
        return np.array([self.score(measure, eta) for eta in etas])

    def score_level(self) -> float | None:
        """Where the deviance of a row depends on how many others there are: its level among these ones."""
        return None

    def scored_at(self, level: float) -> Family:
        """With the deviance of `score` at that level, whatever the number of these rows."""
        return self

    def held_out(self, measure: str, etas: Array, train: Array, test: Array) -> Array:
        """Otherwise: the scores on the `test` rows, with the family's own parameters from the `train` ones."""
        trained, tested = self.on_rows(train), self.on_rows(test)
        fitted = (replace(tested, own=trained.held_at(eta[train]).own) for eta in etas)
        return np.array([family.score(measure, eta[test]) for family, eta in zip(fitted, etas, strict=True)])

    def mislabelled(self) -> Family | None:
        """The same rows, each with a wrong label."""
        return None


def cluster_factor(n_units: int, n_rows: int, n_fitted: float) -> float:
    return n_units / (n_units - 1) * (n_rows - 1) / max(n_rows - n_fitted, 1)
