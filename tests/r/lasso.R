# glmnet's answers for tests/lasso, solved far past its default accuracy.
# From the repository root: Rscript tests/r/lasso.R
suppressMessages(library(glmnet))
tight <- list(thresh = 1e-15, maxit = 1e7)
set.seed(1)

simulate <- function(rows, features, groups) {
  x <- round(matrix(rnorm(rows * features), rows) + 0.6 * rnorm(rows), 2)
  colnames(x) <- paste0("x", seq_len(features))
  group <- sample(groups, rows, replace = TRUE)
  link <- x[, 1] - 0.7 * x[, 2] + ifelse(group == groups[1], x[, 3], 0.3 - 0.5 * x[, 4])
  data.frame(
    x, group, fold = sample(rep_len(1:5, rows)), w = sample(1:4, rows, replace = TRUE),
    exposure = round(runif(rows, 0.5, 2), 2), amount = round(link + rnorm(rows), 2),
    event = rbinom(rows, 1, plogis(link)), count = rpois(rows, exp(link / 2))
  )
}
sets <- list(tall = simulate(240, 8, c("a", "b", "c")), wide = simulate(40, 60, c("a", "b")))
sets$tall$misses <- rpois(240, 1) + 1 - sets$tall$event
sets$tall$pair <- rep(1:120, 2)
features <- function(set) grep("^x", names(sets[[set]]), value = TRUE)

# One lambda sequence for all folds: that of the fit to all rows.
validate <- function(x, y, fold, measure, lambda = NULL, ...) {
  if (is.null(lambda)) lambda <- glmnet(x, y, control = tight, ...)$lambda
  suppressWarnings(cv.glmnet(
    x, y, foldid = fold, type.measure = measure, lambda = lambda, keep = TRUE, control = tight, ...
  ))
}

# `options` are in clusterglm's names.
case <- function(set, response, family, extra = NULL, ...) {
  data <- sets[[set]]
  options <- modifyList(list(folds = "fold", measure = "deviance", l1_ratio = 1), list(...))
  formula <- paste(response, "~", paste(c(extra, features(set)), collapse = " + "))
  frame <- model.frame(as.formula(formula), data)
  x <- model.matrix(as.formula(formula), frame)[, -1]
  y <- model.response(frame)
  if (is.matrix(y)) y <- y[, 2:1]  # glmnet's event is the second column
  fit <- validate(
    x, y, data[[options$folds]], sub("misclassification", "class", options$measure),
    options$lambdas, family = family, alpha = options$l1_ratio, offset = model.offset(frame),
    weights = if (!is.null(options$weights)) data[[options$weights]],
    penalty.factor = if (is.null(options$penalty_factor)) rep(1, ncol(x)) else options$penalty_factor
  )
  shown <- unique(round(seq(1, length(fit$lambda), length.out = 12)))
  list(
    set = set, formula = formula, family = family, options = options, length = length(fit$lambda),
    shown = shown - 1, lambda = fit$lambda[shown], estimate = fit$cvm[shown],
    std_error = fit$cvsd[shown], lambda_min = fit$lambda.min, lambda_1se = fit$lambda.1se,
    coef = as.vector(coef(fit, s = "lambda.min"))
  )
}

penalty <- c(0, 2, 1, Inf, 0.5, 1, 1, 3)
exposure <- "offset(log(exposure))"
paths <- list(
  case("tall", "amount", "gaussian"),
  case("tall", "amount", "gaussian", exposure, weights = "w", l1_ratio = 0.3, measure = "mae"),
  case("tall", "amount", "gaussian", "group", lambdas = c(1, 0.1, 0.001), l1_ratio = 0),
  case("tall", "amount", "gaussian", penalty_factor = penalty),
  case("tall", "amount", "gaussian", folds = "pair"),
  case("tall", "event", "binomial"),
  case("tall", "event", "binomial", "group", measure = "auc", weights = "w"),
  case("tall", "event", "binomial", exposure, measure = "misclassification"),
  case("tall", "event", "binomial", measure = "mse", l1_ratio = 0.5, penalty_factor = penalty),
  case("tall", "event", "binomial", measure = "mae"),
  case("tall", "cbind(event, misses)", "binomial"),
  case("tall", "count", "poisson", exposure),
  case("tall", "count", "poisson", "group", weights = "w", measure = "mse", l1_ratio = 0.5),
  case("tall", "count", "poisson", penalty_factor = penalty, measure = "mae"),
  case("wide", "amount", "gaussian"),
  case("wide", "amount", "gaussian", l1_ratio = 0.2),
  case("wide", "event", "binomial", "group"),
  case("wide", "count", "poisson", exposure)
)

# Pretraining as a loop of cv.glmnet calls. Gives the first rows' linear predictors.
pretraining <- function(response, family, rule, offset = 0) {
  data <- sets$tall
  x <- as.matrix(data[features("tall")])
  y <- data[[response]]
  known <- rep_len(offset, nrow(x))
  both <- cbind(x, model.matrix(~group, data)[, -1])
  overall <- validate(
    both, y, data$fold, "deviance", family = family, offset = known,
    penalty.factor = rep(1:0, c(ncol(x), 2))
  )
  lambda <- paste0("lambda.", rule)
  support <- coef(overall, s = lambda)[1 + seq_len(ncol(x))] != 0
  learned <- overall$fit.preval[, overall$index[rule, 1]] - known
  fitted <- drop(predict(overall, both, s = lambda, newoffset = 0 * known))
  by_alpha <- lapply(c(0, 0.5, 1), function(alpha) {
    link <- numeric(nrow(x))
    deviance <- 0
    for (mine in split(seq_len(nrow(x)), data$group)) {
      fit <- validate(
        x[mine, ], y[mine], data$fold[mine], "deviance", family = family,
        offset = (known + (1 - alpha) * learned)[mine], penalty.factor = ifelse(support, 1, 1 / alpha)
      )
      new <- (known + (1 - alpha) * fitted)[mine]
      link[mine] <- predict(fit, x[mine, ], s = "lambda.min", newoffset = new)
      deviance <- deviance + min(fit$cvm) * length(mine) / nrow(x)
    }
    list(alpha = alpha, link = head(link, 15), deviance = deviance)
  })
  terms <- c(features("tall"), if (length(offset) > 1) exposure)
  list(
    formula = paste(response, "~", paste(terms, collapse = " + ")), family = family, rule = rule,
    support = I(features("tall")[support]), overall = unname(head(fitted + known, 15)),
    by_alpha = by_alpha
  )
}
pretrained <- list(
  pretraining("amount", "gaussian", "1se"),
  pretraining("event", "binomial", "min"),
  pretraining("count", "poisson", "1se", log(sets$tall$exposure))
)

jsonlite::write_json(
  list(sets = sets, paths = paths, pretrained = pretrained), "tests/fixtures/lasso.json",
  auto_unbox = TRUE, dataframe = "columns", digits = I(9), na = "string"
)
