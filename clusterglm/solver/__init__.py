"""Arrays in, arrays out: `solve.Solver` fits columns to rows, and a `Solution` answers for them."""
