# Times glmnet on one job that benchmarks/lasso.py has written, and returns its answers as JSON.
# Arguments: the data file, rows, features, family, measure, "lasso" or "pretrain", and repeats.
suppressMessages(library(glmnet))
given <- commandArgs(trailingOnly = TRUE)
rows <- as.integer(given[2])
table <- matrix(readBin(given[1], "double", rows * (as.integer(given[3]) + 3)), rows)
y <- table[, 1]
fold <- table[, 2]
group <- table[, 3]
x <- table[, -(1:3)]

validate <- function(x, y, fold, shared, ...) {
  # Left alone, cv.glmnet gives each fold its own lambdas; clusterglm gives them all the same.
  lambda <- if (shared) glmnet(x, y, given[4], ...)$lambda
  suppressWarnings(cv.glmnet(
    x, y, family = given[4], foldid = match(fold, sort(unique(fold))), type.measure = given[5],
    lambda = lambda, keep = given[6] == "pretrain", ...
  ))
}

lasso <- function(shared, ...) {
  fit <- validate(x, y, fold, shared, ...)
  list(lambda = fit$lambda, estimate = fit$cvm)
}

# Returns the fitted linear predictor of every row at each alpha.
pretrain <- function(shared, ...) {
  wide <- cbind(x, model.matrix(~ factor(group))[, -1])
  unpenalised <- rep(1:0, c(ncol(x), ncol(wide) - ncol(x)))
  overall <- validate(wide, y, fold, shared, penalty.factor = unpenalised, ...)
  support <- coef(overall, s = "lambda.min")[1 + seq_len(ncol(x))] != 0
  out_of_fold <- overall$fit.preval[, overall$index["min", 1]]
  fitted <- predict(overall, wide, s = "lambda.min")
  lapply(0:10 / 10, function(alpha) {
    link <- numeric(rows)
    for (mine in split(seq_len(rows), group)) {
      fit <- validate(
        x[mine, ], y[mine], fold[mine], shared, offset = (1 - alpha) * out_of_fold[mine],
        penalty.factor = ifelse(support, 1, 1 / alpha), ...
      )
      link[mine] <- predict(fit, x[mine, ], s = "lambda.min", newoffset = (1 - alpha) * fitted[mine])
    }
    link
  })
}

job <- get(given[6])
# The run that is compared is untimed, and also warms R up. The timed runs use glmnet's defaults.
threshold <- c(lasso = 1e-12, pretrain = 1e-10)[[given[6]]]
answer <- job(shared = TRUE, control = list(thresh = threshold, maxit = 1e7))
seconds <- replicate(as.integer(given[7]), system.time(job(shared = FALSE))[["elapsed"]])
cat(jsonlite::toJSON(list(seconds = min(seconds), answer = answer), auto_unbox = TRUE, digits = NA))
