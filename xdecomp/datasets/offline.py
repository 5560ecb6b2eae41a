"""Real data sets that scikit-learn installs, with labels."""

import numpy as np
import xarray as xr


def load_breast_cancer() -> xr.Dataset:
    """Load 30 measurements of cell nuclei from 569 breast masses (Wisconsin Diagnostic Breast Cancer).

    Returns
    -------
    xarray.Dataset
        One variable per measurement (``"mean radius"`` to ``"worst fractal dimension"``) along
        ``observation``. The coordinate ``diagnosis`` is ``"benign"`` or ``"malignant"``.
    """
    from sklearn import datasets

    source = datasets.load_breast_cancer()
    measurements = zip(source.feature_names.tolist(), source.data.T, strict=True)
    return xr.Dataset(
        {name: ("observation", values.copy()) for name, values in measurements},
        coords={
            "observation": np.arange(len(source.data)),
            "diagnosis": ("observation", source.target_names[source.target]),
        },
        attrs={
            "title": "Breast Cancer Wisconsin (Diagnostic)",
            "credit": "W. H. Wolberg, W. N. Street and O. L. Mangasarian; UCI Machine Learning Repository",
        },
    )


def load_digits() -> xr.Dataset:
    """Load 1,797 images of handwritten digits, each 8 by 8 pixels.

    Returns
    -------
    xarray.Dataset
        ``pixels`` (observation, row, column), from 0 (blank) to 16. Row 0 is the top. The coordinate
        ``digit`` is the digit that each image shows.
    """
    from sklearn import datasets

    source = datasets.load_digits()
    dims = ("observation", "row", "column")
    positions = {dim: np.arange(size) for dim, size in zip(dims, source.images.shape, strict=True)}
    return xr.Dataset(
        {"pixels": (dims, np.ascontiguousarray(source.images))},
        coords={**positions, "digit": ("observation", source.target)},
        attrs={
            "title": "Optical Recognition of Handwritten Digits",
            "credit": "E. Alpaydin; UCI Machine Learning Repository",
        },
    )
