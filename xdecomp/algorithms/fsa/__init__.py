"""Feature Selection with Annealing (Barbu, She, Ding and Gramajo 2017), in three parts.

`families` holds the losses. The `screen` takes the paper's steps over all the features, down to a pool of a few
hundred. The `core` anneals and exchanges within that pool. `selection` joins them, at every size of data; `path`
adds the final fits and their `ridge`, and `crossval` chooses the size.

Coefficients have the design's columns on their last axis, and values for each row have the rows there.
"""
