"""Arguments that speak of observations or features, lined up with the data by label."""
