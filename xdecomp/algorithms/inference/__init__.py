"""Standard errors, tests and intervals for a model whose features were chosen on other rows."""
