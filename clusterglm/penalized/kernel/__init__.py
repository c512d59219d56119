"""The compiled solver. Importing anything below this package imports Numba.

path        walks down the lambdas, with warm starts
newton      solves at one lambda
screening   the working set, and the check of every other column
likelihood  the data's side: deviance, gradient and curvature
descent     coordinate descent on the penalised quadratic of one Newton step
cholesky    an updatable factor, with which descent finishes exactly
vectors     the inner loops
build       compiles all of the above, once
"""
