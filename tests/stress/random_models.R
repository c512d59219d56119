# Fits the models that test_random_models.py writes into a folder, and leaves r.json there.
folder <- commandArgs(TRUE)[1]
models <- read.csv(file.path(folder, "models.csv"))
spelled <- c(gamma = "Gamma", inverse_gaussian = "inverse.gaussian")

answer <- function(i) {
  d <- read.csv(file.path(folder, paste0(i - 1, ".csv")))
  name <- models$family[i]
  family <- do.call(if (name %in% names(spelled)) spelled[[name]] else name, list(models$link[i]))
  x <- model.matrix(as.formula(models$formula[i]), d)
  # glm ties its rank tolerance to epsilon, so lm's tolerance settles the columns first.
  pivoted <- qr(x, tol = 1e-9)
  x <- x[, sort(pivoted$pivot[seq_len(pivoted$rank)]), drop = FALSE]
  fit <- suppressWarnings(glm(d$y ~ 0 + x, family, weights = d$w, etastart = d$start,
                              control = list(epsilon = 1e-13, maxit = 50)))
  table <- suppressWarnings(coef(summary(fit)))
  list(df_residual = nrow(d) - pivoted$rank, deviance = deviance(fit), aic = AIC(fit),
       estimate = sort(table[, 1]), std_error = sort(table[, 2]))
}

jsonlite::write_json(lapply(seq_len(nrow(models)), answer), file.path(folder, "r.json"),
                     auto_unbox = TRUE, digits = NA, na = "null")
