"""The verbs of a `var_exp` result."""

from __future__ import annotations

import numpy as np
import pandas as pd
import xarray as xr

from .summary import Summary, describe_cycle, describe_scaling

__all__ = ["summary"]


def summary(fit: xr.Dataset) -> Summary:
    """The leading components, how many stand out, and how many reach 80%, 90% and 95% of the variance."""
    modes = fit.drop_vars("cycle_explained", errors="ignore")
    modes = modes if "component" in modes.dims else modes.expand_dims("component")
    table = modes.reset_coords(drop=True).to_dataframe()
    facts = {"data": describe_scaling(bool(fit["centered"]), bool(fit["standardize"]))}
    if "sampling_error" in table:
        facts |= _standing_out(table, int(fit.attrs["n_modes"]))
    for share in (0.8, 0.9, 0.95):
        if len(enough := table.index[table["cumulative_variance_ratio"] >= share]):
            facts[f"components for {share:.0%}"] = str(enough[0])
    return Summary("Variance explained", facts | describe_cycle(fit), table)


def _standing_out(table: pd.DataFrame, n_modes: int) -> dict[str, str]:
    """Modes are apart where their error bars do not meet. Those under the mean share are never counted."""
    shares, errors = table["explained_variance_ratio"].to_numpy(), table["sampling_error"].to_numpy()
    is_apart = (shares - errors)[:-1] > (shares + errors)[1:]
    if "chance_level" in table:
        count = int(np.append(shares > table["chance_level"].to_numpy(), False).argmin())
        verdict = f"{'at least ' * (count == len(table) < n_modes)}{count:,}, above chance"
    elif len(table) == 1:
        return {}
    else:
        count = int(np.flatnonzero(np.append(True, is_apart & (shares[:-1] > 1 / n_modes)))[-1])
        among = f" among these {len(table):,}" * (len(table) < n_modes)
        verdict = f"{count:,}{among}, by their sampling errors; chance_level=True compares them with noise"
    facts = {"modes that stand out": verdict}
    # Runs of modes whose errors overlap.
    runs = np.split(table.index[: count + 1], np.flatnonzero(is_apart[:count]) + 1)
    if mixed := [f"{run[0]} {'and' if len(run) == 2 else 'to'} {run[-1]}" for run in runs if len(run) > 1]:
        facts["patterns that may mix"] = "modes " + "; ".join(mixed)
    return facts
