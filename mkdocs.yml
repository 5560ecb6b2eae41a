site_name: xdecomp
site_description: Find which variables and observations matter in a labelled data set.
theme:
  name: material
  font: false
markdown_extensions: [tables, pymdownx.superfences]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., widgets]
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            # The shared arguments join each docstring on import.
            extensions: [docs/runtime_docstrings.py]
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            separate_signature: true
exclude_docs: "*.py"
validation:
  links: {anchors: warn}
nav:
  - index.md
  - choosing.md
  - Methods: [cur.md, gpower.md, supsvd.md, fsa.md, additive.md, stability.md, reporting.md]
  - Walk-throughs: [walkthroughs/sensors.md, walkthroughs/biomarkers.md, walkthroughs/questionnaire.md, walkthroughs/prices.md]
  - inputs.md
  - validation.md
  - adjusting.md
  - plots.md
  - jupyter.md
  - scaling.md
  - files.md
  - datasets.md
  - sklearn.md
  - Coming from R: [from-r/index.md, from-r/dcur.md, from-r/gpowerr.md, from-r/superpca.md, from-r/glmfsa.md]
  - Quality: [quality/cur.md, quality/additive.md, quality/gpower.md, quality/supsvd.md, quality/fsa.md, quality/reporting.md, quality/stability.md]
  - benchmarks.md
  - architecture.md
  - api.md
