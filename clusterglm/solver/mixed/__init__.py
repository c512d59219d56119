"""Random effects: a penalty on blocks of columns, and the search for its variances."""
