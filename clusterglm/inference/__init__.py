"""From coefficients to tests and intervals, through the `Basis` that any model can supply."""
