"""The error that each selection rule leaves on real data: python -m benchmarks.cur_quality"""

from __future__ import annotations

import numpy as np
import xarray as xr

import xdecomp
from xdecomp.algorithms.cur.selection import METHODS

from .harness import DATA, read_table


def _held_out(field: xr.DataArray, method: str) -> str:
    """Choose 10 cells on the first 40 months, and predict the other 14 from those cells alone."""
    past, future = field.isel(time=slice(40)), field.isel(time=slice(40, None))
    fit = past.decomp.cur(10, rows=1, center=True, method=method)
    residual = fit.decomp.predict(fit.decomp.transform(future)) - future
    relative = np.sqrt((residual**2).sum() / ((future - fit.center) ** 2).sum())
    return f"{float(relative):.3f} ({float(np.sqrt((residual**2).mean())):.2f} K)"


def main() -> None:
    field = xr.load_dataset(DATA / "ostia_monthly.nc").surface_temperature
    sets = [
        (field, 10),
        *(
            (read_table(name).drop(columns="label"), count)
            for name, count in (("prostate", 20), ("zipcode", 30))
        ),
    ]
    print("| rule | OSTIA, 10 | prostate, 20 | zipcode, 30 | OSTIA held out |\n|" + " --- |" * 5)
    for method in METHODS:
        fits = [xdecomp.cur(data, count, rows=1, center=True, method=method) for data, count in sets]
        cells = [
            f"{float(fit.relative_error):.3f}"
            + (f" ({int(fit.n_columns)} kept)" if fit.n_columns != fit.k else "")
            for fit in fits
        ]
        print(f"| `{method}` | {' | '.join(cells)} | {_held_out(field, method)} |")
    print(f"| the SVD | {' | '.join(f'{float(fit.svd_error):.3f}' for fit in fits)} | |")


if __name__ == "__main__":
    main()
