"""The verbs of a `var_exp` result."""

from __future__ import annotations

import xarray as xr

from .summary import Summary, describe_scaling

__all__ = ["summary"]


def summary(fit: xr.Dataset) -> Summary:
    """The leading components, and how many reach 80%, 90% and 95% of the variance."""
    table = fit.reset_coords(drop=True).to_dataframe()
    facts = {"data": describe_scaling(bool(fit["centered"]), bool(fit["standardize"]))}
    for share in (0.8, 0.9, 0.95):
        if len(enough := table.index[table["cumulative_variance_ratio"] >= share]):
            facts[f"components for {share:.0%}"] = str(enough[0])
    return Summary("Variance explained", facts, table)
