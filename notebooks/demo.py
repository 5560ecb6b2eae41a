"""Run all four methods offline, print what they find, and write a report: python notebooks/demo.py [path]."""

import sys
from html import escape
from pathlib import Path

import holoviews as hv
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
pre {{ background: #f5f6f7; padding: 0.7em 1em; white-space: pre-wrap; }}
table {{ border-collapse: collapse; margin: 0.5em 0 1.2em; font-size: 13px; }}
th, td {{ padding: 2px 14px 2px 0; text-align: left; }}
thead {{ border-bottom: 1px solid #ccc; }}
</style>
{bokeh}
<h1>xdecomp demo</h1>
<p><code>cancer</code> is the Breast Cancer Wisconsin data (Wolberg, Street and Mangasarian): 30 measurements of 569
masses. <code>ocean</code> is a simulated field of sea-surface temperature. Hover over a plot for its labels.</p>
{sections}
{script}
</html>
"""

# A question, then the data, the method and the arguments that answer it.
QUESTIONS = [
    (
        "CUR: which six measurements stand for all thirty?",
        ("cancer", "cur", {"k": 5, "n_columns": 6, "method": "greedy", "standardize": True}),
    ),
    (
        "CUR: where should six buoys go?",
        ("ocean", "cur", {"k": 4, "n_columns": 6, "method": "greedy", "center": True}),
    ),
    (
        "GPower: what do the measurements measure?",
        ("cancer", "gpower", {"k": 3, "n_nonzero": 6, "standardize": True}),
    ),
    ("Supervised SVD: which patterns go with rainfall?", ("ocean", "supsvd", {"y": "rainfall", "k": 2})),
    (
        "FSA: which few measurements predict the diagnosis?",
        ("cancer", "cv_fsa", {"y": "diagnosis", "family": "binomial", "k": [1, 2, 3, 4, 6, 8], "s": 0.001}),
    ),
]


def main(report):
    data = {"cancer": xdecomp.datasets.load_breast_cancer(), "ocean": xdecomp.datasets.make_ocean_field()}
    texts, figures = [], []
    for question, (name, method, arguments) in QUESTIONS:
        fit = getattr(data[name].decomp, method)(**arguments)
        call = f"{name}.decomp.{method}({', '.join(f'{key}={value!r}' for key, value in arguments.items())})"
        summary = fit.decomp.summary()
        print(f"== {question}\n>>> {call}\n{summary}\n", flush=True)
        texts.append(f"<h2>{escape(question)}</h2><pre>{escape(call)}</pre>{summary._repr_html_()}")
        figures.append(hv.render(fit.decomp.plot(), backend="bokeh"))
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
