"""Select, test and doubt on real data, offline, and write a report: python notebooks/demo.py [path]."""

import sys
from html import escape
from pathlib import Path

import holoviews as hv
import pandas as pd
from bokeh.embed import components
from bokeh.resources import Resources

import xdecomp

PAGE = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<title>xdecomp demo</title>
<link rel="icon" href="data:,">
<style>
body {{ max-width: 960px; margin: 2em auto; padding: 0 1em; font: 15px/1.5 system-ui, sans-serif; color: #222; }}
h2 {{ margin-top: 2em; border-top: 1px solid #ddd; padding-top: 1em; }}
pre {{ background: #f5f6f7; padding: 0.7em 1em; overflow-x: auto; font-size: 13px; }}
</style>
{bokeh}
<h1>xdecomp demo</h1>
<p>The data: sea-surface temperature from the Met Office's OSTIA analysis (Open Government Licence), 442 diabetes
patients (Efron, Hastie, Johnstone and Tibshirani), and 569 breast masses (Wolberg, Street and Mangasarian).
Hover over a plot for its labels.</p>
{sections}
{script}
</html>
"""


def sensors():
    sst = xdecomp.datasets.load_ostia()["sst"]
    past, future = sst.isel(time=slice(40)), sst.isel(time=slice(40, None))
    fit = past.decomp.cur(n_columns=10)
    score = fit.decomp.score(future)
    sure = past.decomp.stability("cur", n_columns=10)
    table = fit.decomp.selected()[["cv_error"]].join(
        sure.decomp.selected()[["frequency", "frequency_with_substitutes"]]
    )
    table.columns = ["held-out error (K)", "picked again", "it or a close correlate"]
    text = f"""past.decomp.cur(n_columns=10); past.decomp.stability("cur", n_columns=10)

{table.round(2).to_string(sparsify=False)}

On the 14 later months, the buoys predict the whole map to {score["rmse"]:.2f} K.
With no buoy it is {score["null_rmse"]:.2f} K.
The last two columns are shares of 100 halves of the record."""
    return "Where should ten buoys go along the equator? (CUR)", text, [fit, sure]


def predictors():
    diabetes = xdecomp.datasets.load_diabetes(interactions=True)
    train, test = diabetes.isel(patient=slice(340)), diabetes.isel(patient=slice(340, None))
    sure = train.decomp.stability("fsa", y="progression", fdr=0.1)
    names = list(sure.decomp.selected().query("support").index)
    model = train.decomp.fsa("progression", k=len(names), variables=names)
    score = model.decomp.score(test, "progression")
    table = pd.DataFrame(
        {"coefficient": model.decomp.selected()["coef"], "picked again": sure["frequency"].to_series()}
    )
    text = f"""train.decomp.stability("fsa", y="progression", fdr=0.1)

{table.loc[names].round(2).to_string()}

These {len(names)} of 55 can be defended at a false discovery rate of 0.1.
On 102 other patients their mean error is {score["mae"]:.0f}. With no predictor it is {score["null_mae"]:.0f}."""
    return "Which measurements predict the course of diabetes? (FSA)", text, [sure]


def sparse_components():
    fit = xdecomp.datasets.load_breast_cancer().decomp.gpower(k=3, n_nonzero=5, standardize=True)
    text = f"cancer.decomp.gpower(k=3, n_nonzero=5, standardize=True)\n\n{fit.decomp.summary()}"
    return "What do 30 measurements of a cell measure? (GPower)", text, [fit]


def supervised_components():
    covariates = ["age", "sex", "body mass", "blood pressure"]
    fit = xdecomp.datasets.load_diabetes().decomp.supsvd(covariates, k=2, standardize=True)
    text = f"diabetes.decomp.supsvd({covariates}, k=2, standardize=True)\n\n{fit.decomp.summary()}"
    return "Which patterns in a blood test follow the covariates? (supervised SVD)", text, [fit]


def main(report):
    texts, figures = [], []
    for story in (sensors, predictors, sparse_components, supervised_components):
        question, text, results = story()
        print(f"== {question}\n>>> {text}\n", flush=True)
        texts += [f"<h2>{escape(question)}</h2><pre>{escape(text)}</pre>", *[""] * (len(results) - 1)]
        figures += [hv.render(result.decomp.plot(), backend="bokeh") for result in results]
    script, plots = components(figures)
    sections = "\n".join(text + plot for text, plot in zip(texts, plots, strict=True))
    # `render_js` would add links to Panel's scripts, which these figures do not use.
    bokeh = "".join(
        f"<script>{source}</script>" for source in Resources("inline", components=["bokeh"]).js_raw
    )
    report.parent.mkdir(parents=True, exist_ok=True)
    report.write_text(PAGE.format(bokeh=bokeh, sections=sections, script=script), encoding="utf-8")
    print(f"The report is in {report}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "build/report.html"))
