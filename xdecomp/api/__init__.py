"""One module a method: check the arguments, run the algorithm, build the result."""
