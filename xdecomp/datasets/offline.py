"""Real data sets that other packages install, with labels."""

from itertools import combinations
from pathlib import Path

import numpy as np
import xarray as xr

_DIABETES = (
    *("age", "sex", "body mass", "blood pressure"),
    *("cholesterol", "LDL", "HDL", "cholesterol ratio", "log triglycerides", "blood sugar"),
)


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


def load_diabetes(interactions: bool = False) -> xr.Dataset:
    """Load ten baseline measurements of 442 diabetes patients, and how far the disease had gone a year later.

    Parameters
    ----------
    interactions : bool
        Add the 45 products of two standardised measurements, with names such as ``"age × sex"``.

    Returns
    -------
    xarray.Dataset
        Age, sex (1 or 2), body mass index, blood pressure and six measurements of blood serum, along
        ``patient``. The coordinate ``progression`` is the outcome.
    """
    from sklearn import datasets

    values, progression = datasets.load_diabetes(return_X_y=True, scaled=False)
    columns = dict(zip(_DIABETES, values.T, strict=True))
    if interactions:
        standard = {name: (column - column.mean()) / column.std() for name, column in columns.items()}
        columns |= {
            f"{one} × {other}": standard[one] * standard[other] for one, other in combinations(standard, 2)
        }
    return xr.Dataset(
        {name: ("patient", column.copy()) for name, column in columns.items()},
        coords={"patient": np.arange(len(values)), "progression": ("patient", progression)},
        attrs={"title": "Diabetes", "credit": "B. Efron, T. Hastie, I. Johnstone and R. Tibshirani (2004)"},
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


def load_ostia() -> xr.Dataset:
    """Load 54 monthly maps of sea-surface temperature along the equator, from the Met Office's OSTIA analysis.

    It needs the package iris-sample-data, which ``xdecomp[data]`` and ``xdecomp[lab]`` install.

    Returns
    -------
    xarray.Dataset
        ``sst`` (time, latitude, longitude) in kelvin, from April 2006 to September 2010, and NaN over land.
        The 18 latitudes run from 5°S to 4.4°N, and the 432 longitudes from 0° to 359.2°E. The coordinate
        ``soi`` is each month's Southern Oscillation Index at Darwin, from air pressure. El Niño makes it negative.
    """
    try:
        import iris_sample_data
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            "load_ostia reads its data from the package iris-sample-data, which is not installed. "
            "Run: pip install iris-sample-data",
            name=error.name,
        ) from error

    folder = Path(iris_sample_data.path)
    stored = xr.load_dataset(folder / "ostia_monthly.nc", engine="netcdf4", decode_timedelta=False)
    field = stored["surface_temperature"]
    # The index is dated to the start of each month, and the field to its middle.
    index = xr.load_dataarray(folder / "SOI_Darwin.nc", engine="netcdf4").sel(
        time=field["time"], method="pad"
    )
    # The file's single precision puts the equator at 7.6e-06°N. Adding 0 turns -0 into 0.
    places = {
        name: (name, field[name].values.astype(float).round(3) + 0, field[name].attrs)
        for name in ("latitude", "longitude")
    }
    return xr.Dataset(
        {"sst": (field.dims, field.values, {"long_name": "sea-surface temperature", "units": "K"})},
        coords={"time": field["time"].values, **places, "soi": ("time", index.values)},
        attrs={
            "title": "OSTIA monthly sea-surface temperature",
            "credit": "Met Office (OSTIA), British Crown copyright; K. E. Trenberth (SOI); iris-sample-data",
            "license": "Open Government Licence",
        },
    )
