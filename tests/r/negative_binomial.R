# Negative binomial fits with a skewed covariate or strong effects, from MASS::glm.nb.
# Writes tests/fixtures/negative_binomial.json. From the repository root:
# Rscript tests/r/negative_binomial.R
library(MASS)
set.seed(1)

fit_converged <- function(formula, data) {
  control <- glm.control(epsilon = 1e-11, maxit = 200)
  fit <- tryCatch(glm.nb(formula, data, control = control), condition = function(condition) NULL)
  # glm.nb can diverge to an enormous theta without a warning.
  if (!is.null(fit) && fit$theta < 1e3) fit
}

simulate_case <- function(kind, theta) {
  repeat {
    g <- rep(c("a", "b", "c"), 14)
    x <- signif(if (kind == "skewed") rlnorm(42, 0, 2) else rnorm(42), 4)
    eta <- if (kind == "skewed") 1 + 1.2 * log(x) else 3 + 2.5 * x + 2 * (g == "b")
    data <- data.frame(g, x, y = rnegbin(42, exp(eta), theta))
    fits <- lapply(c(y ~ g + x, y ~ x, y ~ g), fit_converged, data)
    if (!any(sapply(fits, is.null))) break
  }
  list(
    kind = kind, data = as.list(data), theta = fits[[1]]$theta,
    coefficients = unname(coef(fits[[1]])), log_likelihoods = sapply(fits, logLik)
  )
}

grid <- expand.grid(kind = c("skewed", "strong"), theta = c(0.3, 1, 5, 50), stringsAsFactors = FALSE)
cases <- unname(Map(simulate_case, rep(grid$kind, 2), rep(grid$theta, 2)))
jsonlite::write_json(cases, "tests/fixtures/negative_binomial.json", auto_unbox = TRUE, digits = I(12))
