"""Feature Selection with Annealing (Barbu, She, Ding and Gramajo 2017).

The paper's algorithm is `anneal.Annealer.run`, on a `schedule`. `selection` adds our steps around it: the
`exchange` of features, and shortcuts for large data. `refit` solves each support exactly, under a `ridge` that
can be chosen from the data. All of that is written for one fit; `problem.Task.each` runs many as a batch.

Coefficients have the design's columns on their last axis, and values for each row have the rows there.
"""
