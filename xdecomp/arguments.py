"""Checks and documentation for arguments that several methods take."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

_SHARED = {
    "data": """Dataset, DataArray, DataFrame, AnnData, or NumPy, SciPy sparse or dask array
    The data, which is never modified. It may be dense, sparse or chunked.""",
    "standardize": """bool
    Centre each feature and divide it by its standard deviation. Sparse data stays sparse.""",
    "dim": """str or sequence of str, optional
    The observation dimensions; all others are features. The default is the first dimension of the
    largest variable.""",
    "variables": """list or slice, optional
    The features, by name: a Dataset's variables, or labels on the feature dimension. A slice includes
    both ends. The default is every numeric variable that is not named as a target or a weight.""",
    "missing": """{"raise", "drop", "drop_features", "mean"}
    What to do about scattered NaN: raise, drop those observations, drop those features, or fill in
    the feature's mean. Features and observations that are NaN throughout are always left out.""",
    "adjust": """name, list of names, labelled object or array, optional
    Covariates that are regressed out of every feature first, and added back in predictions. Text,
    categories and parts of dates such as "time.month" have a level each; numbers and dates such as
    "time" are trends. Each fold estimates them from its own rows.""",
    "feature_weights": """DataArray, optional
    Multiplied into the features after scaling, such as ``np.sqrt(np.cos(np.deg2rad(ds.lat)))``.""",
    "groups": """name, labelled object or array, optional
    Observations with the same value, such as a patient's or ``"time.year"``, are held out together.""",
    "time": """name, labelled object, array or bool, optional
    What orders the observations in time, so that they are held out in blocks. True means their own order,
    and False none. The default is a dimension or index that holds dates or is named like "time" or "year",
    or else a date column in whose order the observations stand.""",
    "random_state": """int
    Seeds anything random, so that the same data gives the same result. None draws a seed.""",
    "progress": """bool, optional
    Whether work that lasts over two seconds shows a bar. The default follows `set_options`.""",
    "callback": """callable, optional
    Called with a `State` at each iteration or pass. Returning True raises `Cancelled`.""",
}


def shared_arguments(function: Function) -> Function:
    """Complete a docstring with the shared arguments that the function takes and does not describe."""
    text, taken = inspect.getdoc(function) or "", inspect.signature(function).parameters
    entries = {
        name: f"{name} : {entry}\n"
        for name, entry in _SHARED.items()
        if name in taken and f"\n{name} :" not in text
    }
    text = text.replace("Parameters\n----------\n", "Parameters\n----------\n" + entries.pop("data", ""), 1)
    function.__doc__ = text.replace("\n\nReturns\n", "\n" + "".join(entries.values()) + "\nReturns\n", 1)
    return function


def plain(value: Any) -> Any:
    """A 0-d array, such as ``fit.k``, as the number it holds."""
    return value.item() if getattr(value, "ndim", None) == 0 else value


def listed(name: str, value: Any) -> list[Any]:
    """One value or several, as a list."""
    value = plain(value)
    values = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not values:
        raise ValueError(f"{name} must hold at least one value, but it is empty.")
    return values


def check_count(name: str, value: Any, least: int = 1, hint: str = "", most: float = math.inf) -> int:
    value = plain(value)
    problem = f"{name} must be a whole number of at least {least}, not {value!r}.{hint and ' ' + hint}"
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(problem)
    if not (isinstance(value, Integral) or float(value).is_integer()) or value < least:
        raise ValueError(problem)
    if most < float(value):
        raise ValueError(f"{name}={value!r} is above the limit of {most:,}.")
    return int(value) if isinstance(value, Integral) else int(float(value))


def check_number(name: str, value: Any, interval: str, hint: str = "") -> float:
    """`interval` is written as in mathematics: ``"(0, 1]"`` or ``"[0, inf)"``."""
    value = plain(value)
    problem = f"{name} must be a number in {interval}, not {value!r}.{hint and ' ' + hint}"
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(problem)
    number, (low, high) = float(value), map(float, interval[1:-1].split(","))
    if not (
        low < number < high
        or (number == low and interval[0] == "[")
        or (number == high and interval[-1] == "]")
    ):
        raise ValueError(problem)
    return number


def check_choice(name: str, value: Any, choices: Sequence[str]) -> str:
    value = plain(value)
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return value


def check_axis(axis: Any) -> None:
    """For the results that select features alone."""
    check_choice("axis", axis, ("columns",))


def check_flag(name: str, value: Any) -> bool:
    value = plain(value)
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def check_seed(random_state: Any) -> int:
    """None, or a NumPy generator, gives a fresh seed."""
    if random_state is None or isinstance(random_state, np.random.Generator | np.random.RandomState):
        return int((random_state or np.random.default_rng()).random() * 2**31)
    return check_count("random_state", random_state, least=0)


def gives_splits(cv: Any) -> bool:
    """Whether `cv` is a scikit-learn splitter or the splits themselves, and not a number of folds."""
    return isinstance(cv, list | tuple | Iterator) or (hasattr(cv, "split") and not isinstance(cv, str))


def check_cv(cv: Any) -> Any:
    """None, 0 for no folds, a number of folds, a splitter, or a list of splits. A generator is read here, once."""
    if cv is None or gives_splits(cv):
        return list(cv) if isinstance(cv, Iterator) else cv
    hint = "Or pass 0 for no folds, a scikit-learn splitter, or (train, test) pairs."
    return 0 if type(plain(cv)) is int and cv == 0 else check_count("cv", cv, least=2, hint=hint)


def check_rank(k: Any) -> float:
    """A count, or a proportion of the variance."""
    hint = "Pass a count of components, or a proportion of the variance below 1."
    value = check_number("k", k, "(0, inf)", hint)
    return value if value < 1 else check_count("k", k, hint=hint)


def check_rank_fits(k: float, shape: tuple[int, int]) -> None:
    if k > min(shape):
        raise ValueError(
            f"k={k} is above the rank of the data, which has {shape[0]:,} observations and {shape[1]:,} usable "
            f"features. Pass a k of at most {min(shape):,}."
        )


def rounded_up(proportion: float, total: int) -> int:
    """A share of a count. 0.21 of 200 is 42, although the floating-point product is a little more."""
    return max(math.ceil(proportion * total * (1 - 1e-12)), 1)
