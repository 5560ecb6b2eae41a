"""Feature Selection with Annealing (Barbu, She, Ding and Gramajo 2017)."""
