"""One module of cases for each method."""
