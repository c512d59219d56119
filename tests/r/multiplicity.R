# Writes tests/fixtures/multiplicity.json. From the repository root: Rscript tests/r/multiplicity.R
library(mvtnorm)
set.seed(1)

t <- c(0.5, 1.5, 2.2, 2.8, 3.5)

against_first <- function(covariance) {
  rows <- cbind(-1, diag(nrow(covariance) - 1))
  cov2cor(rows %*% covariance %*% t(rows))
}
group_covariance <- function(fit) {
  groups <- seq_along(fit$xlevels[[1]])
  vcov(fit)[groups, groups]
}
all_pairs <- function(sizes) {
  rows <- multcomp::contrMat(sizes, "Tukey")
  cov2cor(rows %*% diag(1 / sizes) %*% t(rows))
}

dunnett <- function(correlation, df) {
  ones <- rep(1, nrow(correlation))
  inside <- lapply(t, function(limit) {
    pmvt(-limit * ones, limit * ones, df = df, corr = unname(correlation),
         algorithm = GenzBretz(maxpts = 3e6, abseps = 2e-6))
  })
  list(correlation = unname(correlation), df = df, t = t, p_value = 1 - unlist(inside),
       error = sapply(inside, attr, "error"))
}

cases <- list(
  unequal_sizes = dunnett(against_first(diag(1 / c(4, 10, 3, 25, 7))), 44),
  small_reference = dunnett(against_first(diag(1 / c(2, 300, 500, 40))), 3),
  covariate = dunnett(against_first(group_covariance(lm(mpg ~ 0 + factor(carb) + wt, mtcars))), 25),
  twenty_levels = dunnett(against_first(group_covariance(lm(
    weight ~ 0 + factor(Chick, ordered = FALSE) + Time, ChickWeight, Diet == 1))), 199),
  singular = dunnett(all_pairs(c(5, 9, 14, 3)), 27)
)
jsonlite::write_json(cases, "tests/fixtures/multiplicity.json", auto_unbox = TRUE, digits = 12)
