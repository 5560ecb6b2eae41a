"""A made-up ocean, for examples that draw maps."""

import numpy as np
import pandas as pd
import xarray as xr

from xdecomp.datasets.simulators import autoregressive_rows, check_sizes, noisy_product

# Each blob is (latitude, longitude, latitude radius, longitude radius), in degrees.
_CONTINENTS = [
    (48, 122, 24, 24),
    (-26, 134, 13, 20),
    (48, 262, 22, 30),
    (17, 268, 12, 12),
    (-18, 290, 32, 15),
]
# Each mode is a sum of signed blobs: an equatorial tongue, two dipoles and a western pool.
_MODES: list[list[tuple[float, tuple[int, ...]]]] = [
    [(1, (0, 235, 9, 38))],
    [(1, (38, 185, 10, 22)), (-0.7, (22, 225, 9, 16))],
    [(1, (-40, 200, 10, 22)), (-0.8, (-42, 250, 10, 16))],
    [(1, (8, 150, 11, 17))],
]
_MODE_SD = np.array([1.6, 1.1, 0.8, 0.6])
_MONTHLY_PERSISTENCE = 0.8


def make_ocean_field(
    n_times: int = 240,
    n_lat: int = 30,
    n_lon: int = 60,
    *,
    noise: float = 0.15,
    random_state: int | None = 0,
) -> xr.Dataset:
    """Simulate monthly sea-surface temperature anomalies: four smooth modes, noise and a land mask.

    Parameters
    ----------
    n_times : int
        The number of months, from January 2000.
    n_lat, n_lon : int
        The grid, over 60°S to 60°N and 120°E to 300°E.
    noise : float
        The standard deviation of each cell's own noise, in kelvin.
    random_state : int or None
        The seed.

    Returns
    -------
    xarray.Dataset
        ``sst`` (time, lat, lon), NaN over land. The coordinates are ``land`` (lat, lon), ``true_patterns``
        (component, lat, lon), ``true_scores`` (time, component) and ``rainfall`` (time), a target that
        depends on the first two modes.
    """
    check_sizes(n_times=n_times, n_lat=n_lat, n_lon=n_lon)
    rng = np.random.default_rng(random_state)
    lat = -60 + 120 * (np.arange(n_lat) + 0.5) / n_lat
    lon = 120 + 180 * (np.arange(n_lon) + 0.5) / n_lon

    def blob(centre_lat: float, centre_lon: float, lat_radius: float, lon_radius: float) -> np.ndarray:
        distance = np.hypot((lat[:, None] - centre_lat) / lat_radius, (lon - centre_lon) / lon_radius)
        return np.exp(-(distance**2) / 2)

    land = np.any([blob(*continent) > np.exp(-1 / 2) for continent in _CONTINENTS], axis=0)
    patterns = np.array([sum(height * blob(*shape) for height, shape in mode) for mode in _MODES])
    patterns[:, land] = np.nan
    scores = autoregressive_rows(rng, len(_MODES), n_times, _MONTHLY_PERSISTENCE).T * _MODE_SD
    sst = noisy_product(rng, scores, patterns.reshape(len(_MODES), -1), noise)
    rainfall = 20 * scores[:, 0] - 15 * scores[:, 1] + rng.normal(0, 10, n_times)
    sst_attrs = {"long_name": "sea-surface temperature anomaly", "units": "K"}
    return xr.Dataset(
        {"sst": (("time", "lat", "lon"), sst.reshape(n_times, n_lat, n_lon), sst_attrs)},
        coords={
            "time": pd.date_range("2000-01-01", periods=n_times, freq="MS", unit="ns"),
            "lat": ("lat", lat, {"long_name": "latitude", "units": "degrees_north"}),
            "lon": ("lon", lon, {"long_name": "longitude", "units": "degrees_east"}),
            "component": np.arange(1, len(_MODES) + 1),
            "land": (("lat", "lon"), land),
            "rainfall": ("time", rainfall, {"long_name": "rainfall anomaly", "units": "mm"}),
            "true_patterns": (("component", "lat", "lon"), patterns),
            "true_scores": (("time", "component"), scores),
        },
        attrs={"title": "Simulated sea-surface temperature anomalies"},
    )
