# How R answers each question that models.R asks, in clusterglm's column names.
# A check is a function of a fitted model. It gives the call to make and the columns to expect.
suppressMessages({
  library(brglm2)
  library(emmeans)
  library(splines)
})
invisible(Sys.setlocale("LC_COLLATE", "C"))  # levels in code-point order
emm_options(msg.interaction = FALSE, msg.nesting = FALSE)
models <- list()

data_path <- function(name) sprintf("tests/datasets/%s.csv", name)

write_data <- function(...) {
  sets <- list(...)
  for (name in names(sets)) {
    write.csv(sets[[name]], data_path(name), row.names = FALSE, quote = FALSE, na = "")
  }
}

write_models <- function(path) {
  lines <- sapply(models, jsonlite::toJSON, auto_unbox = TRUE, digits = I(10), na = "null")
  writeLines(c("[", paste(lines, collapse = ",\n"), "]"), path)
}

given <- function(...) Filter(Negate(is.null), list(...))

# `limited_by` names whatever makes R's own answer approximate.
answer <- function(call, want, options = NULL, limited_by = NULL) {
  given(call = call, options = if (length(options)) options, want = lapply(want, I),
        limited_by = limited_by)
}

# Fitting -------------------------------------------------------------------------------------

r_family <- function(family, link, power) {
  if (family == "tweedie") return(statmod::tweedie(var.power = power, link.power = 0))
  name <- switch(family, gamma = "Gamma", inverse_gaussian = "inverse.gaussian", family)
  do.call(name, given(link = link))
}

refit <- function(m, formula = m$formula, data = m$data, ...) {
  arguments <- given(formula = formula, data = data, ...)
  if (!is.null(m$weights)) arguments$weights <- as.name(m$weights)
  if (is.null(m$family)) return(do.call("lm", arguments))
  arguments$family <- m$family
  # glm() ties its tolerance for aliasing to epsilon, and at 1e-14 misses aliased columns.
  x <- model.matrix(formula, data)
  arguments$control <- list(epsilon = if (qr(x)$rank < ncol(x)) 1e-9 else 1e-14, maxit = 500)
  if (!is.null(m$method)) {
    arguments$control <- list(epsilon = 1e-11, maxit = 5000, slowit = 0.2, type = "AS_mean")
    fit <- do.call("glm", c(arguments, method = "brglmFit"))
    stopifnot(fit$converged)
    return(fit)
  }
  # The usual starting values leave the parameter space under a log link.
  if (m$family$family == "binomial" && m$family$link == "log") {
    arguments$mustart <- rep(0.3, nrow(data))
  }
  fit <- do.call("glm", arguments)
  stopifnot(fit$converged)
  # glm() reports the covariance of its last iteration but one, so start again from its answer.
  again <- do.call("glm", c(arguments, list(start = replace(coef(fit), is.na(coef(fit)), 0))))
  again$call <- fit$call
  again
}

model <- function(data, formula, family = NULL, ..., r = formula, power = NULL, checks = basics) {
  options <- given(...)
  m <- list(
    data = read.csv(data_path(data), stringsAsFactors = TRUE, check.names = FALSE, na.strings = ""),
    formula = as.formula(r, globalenv()), weights = options$weights, method = options$method,
    family = if (!is.null(family)) r_family(family, options$link, power),
    known_dispersion = isTRUE(family %in% c("binomial", "poisson")), by_name = r == formula
  )
  m$fit <- refit(m)
  m$used <- as.integer(rownames(model.frame(m$fit)))
  m$df <- if (m$known_dispersion) Inf else df.residual(m$fit)
  m$robust <- options$vcov
  m$vcov <- vcov(m$fit, complete = FALSE)
  if (is.character(options$vcov)) m$vcov <- sandwich::vcovHC(m$fit, type = options$vcov)
  if (is.list(options$vcov)) {
    clusters <- m$data[m$used, options$vcov$CR1]
    m$vcov <- sandwich::vcovCL(m$fit, clusters, type = "HC1")
    m$df <- length(unique(clusters)) - 1
  }
  canonical <- c("binomial logit", "poisson log", "Gamma inverse", "gaussian identity",
                 "inverse.gaussian 1/mu^2")
  newton <- is.null(family) ||
    paste(sub("quasi", "", m$family$family), m$family$link) %in% canonical
  models[[length(models) + 1]] <<- given(
    data = data, formula = formula, family = family, power = power,
    options = if (length(options)) options,
    limited_by = if (!newton || !is.null(m$method)) "slow_convergence",
    checks = lapply(c(checks), function(check) check(m))
  )
}

# Coefficients, summaries and rows ------------------------------------------------------------

wald <- function(m) {
  estimate <- coef(m$fit)
  std_error <- sqrt(diag(m$vcov))[names(estimate)]
  margin <- qt(0.975, m$df) * std_error
  table <- data.frame(
    term = names(estimate), estimate, std_error, statistic = estimate / std_error,
    p_value = 2 * pt(-abs(estimate / std_error), m$df),
    conf_low = estimate - margin, conf_high = estimate + margin, row.names = NULL
  )
  if (m$by_name) table else table[order(estimate), -1]
}

estimates <- function(m) answer("tidy", wald(m))
errors <- function(m) answer("tidy", wald(m)[c("term", "estimate", "std_error")])

odds <- function(m) {
  limits <- exp(cbind(coef(m$fit), confint.default(m$fit, level = 0.9)))
  colnames(limits) <- c("estimate", "conf_low", "conf_high")
  want <- data.frame(term = rownames(limits), limits)
  answer("tidy", want, list(exponentiate = TRUE, level = 0.9))
}

# confint() interpolates the profile. Its limits are the start for finding the exact ones.
profile_limits <- function(m) {
  fit <- m$fit
  x <- model.matrix(fit)
  offset <- if (is.null(fit$offset)) 0 else fit$offset
  excess <- function(value, j) {
    held <- glm.fit(x[, -j, drop = FALSE], fit$y, fit$prior.weights, family = m$family,
                    etastart = fit$linear.predictors, offset = offset + value * x[, j],
                    control = fit$control)
    (held$deviance - fit$deviance) / summary(fit)$dispersion - qchisq(0.95, 1)
  }
  limits <- suppressMessages(confint(fit))
  for (j in seq_len(ncol(x))) {
    near <- c(-0.01, 0.01) * sqrt(m$vcov[j, j])
    for (end in 1:2) limits[j, end] <- uniroot(excess, limits[j, end] + near, j, tol = 1e-13)$root
  }
  want <- data.frame(term = colnames(x), conf_low = limits[, 1], conf_high = limits[, 2])
  answer("tidy", want, list(interval = "profile"))
}

glance <- function(m) {
  fit <- m$fit
  want <- data.frame(nobs = nobs(fit), df_residual = df.residual(fit))
  if (!is.na(AIC(fit))) {
    want[c("log_likelihood", "aic", "bic")] <- list(c(logLik(fit)), AIC(fit), BIC(fit))
  }
  # A model whose columns add up to a constant is measured against the mean, intercept or not.
  whole <- fit
  if (!attr(terms(fit), "intercept")) {
    with_intercept <- refit(m, update(m$formula, ~ . + 1))
    if (with_intercept$rank == fit$rank) whole <- with_intercept
  }
  s <- summary(whole)
  if (is.null(m$family)) {
    want[c("r_squared", "adj_r_squared", "sigma")] <- s[c("r.squared", "adj.r.squared", "sigma")]
  } else {
    want[c("deviance", "null_deviance")] <- s[c("deviance", "null.deviance")]
    want$dispersion <- s$dispersion
  }
  answer("glance", want)
}

some <- function(positions) positions[round(seq(1, length(positions), length.out = 5))]

predictions <- function(m) {
  row <- unique(c(some(m$used), head(setdiff(seq_len(nrow(m$data)), m$used), 3)))
  link <- predict(m$fit, m$data[row, , drop = FALSE])
  response <- predict(m$fit, m$data[row, , drop = FALSE], type = "response")
  answer("predict", data.frame(row = row - 1, link, response))
}

influence_rows <- function(m) {
  want <- data.frame(
    row = m$used - 1, fitted = fitted(m$fit), residual = residuals(m$fit, "response"),
    leverage = hatvalues(m$fit), cooks_distance = cooks.distance(m$fit)
  )
  answer("augment", want[some(seq_along(m$used)), ])
}

intervals <- function(m) {
  row <- some(m$used)
  new <- m$data[row, , drop = FALSE]
  kind <- if (is.null(m$family) && is.null(m$weights)) "prediction" else "confidence"
  if (is.null(m$family)) {
    ends <- predict(m$fit, new, interval = kind)[, -1]
  } else {
    link <- predict(m$fit, new, se.fit = TRUE)
    ends <- m$family$linkinv(link$fit + outer(link$se.fit, qt(c(0.025, 0.975), m$df)))
  }
  want <- data.frame(row = row - 1, conf_low = apply(ends, 1, min), conf_high = apply(ends, 1, max))
  answer("augment_new", want, list(interval = kind))
}

basics <- c(estimates, glance)
rows <- c(predictions, influence_rows, intervals)

# Tests and selection -------------------------------------------------------------------------

test_name <- function(m) if (m$known_dispersion) "Chisq" else "F"

test_columns <- function(table) {
  first <- function(...) table[[intersect(c(...), names(table))[1]]]
  want <- data.frame(
    term = rownames(table), df = table$Df,
    statistic = first("F value", "F values", "F", "LRT", "LR Chisq", "Deviance"),
    p_value = first("Pr(>F)", "Pr(>Chi)", "Pr(>Chisq)")
  )
  want[!is.na(want$p_value) & want$term != "(Intercept)", ]
}

anova_table <- function(type) function(m) {
  fit <- m$fit
  if (type == 3) {
    old <- options(contrasts = c("contr.sum", "contr.poly"))
    on.exit(options(old))
    fit <- refit(m)
  }
  table <- if (type == 1) {
    anova(fit, test = test_name(m))
  } else if (!is.null(m$robust)) {
    car::Anova(fit, type = type, vcov. = sandwich::vcovHC(fit, type = m$robust))
  } else if (is.null(m$family)) {
    car::Anova(fit, type = type)
  } else {
    car::Anova(fit, type = type, test.statistic = if (m$known_dispersion) "LR" else "F")
  }
  answer("anova", test_columns(table), list(type = type))
}

drop_one <- function(m) answer("drop1", test_columns(drop1(m$fit, test = test_name(m))))

nested <- function(smaller) function(m) {
  table <- anova(refit(m, as.formula(smaller), m$data[m$used, ]), m$fit, test = test_name(m))
  answer("nested", test_columns(table)[-1], list(formula = smaller))
}

# Candidates share the full model's rows. Forward selection starts from the intercept and offsets.
selection <- function(criterion, direction) function(m) {
  full <- formula(terms(m$fit))
  offsets <- rownames(attr(terms(m$fit), "factors"))[attr(terms(m$fit), "offset")]
  least <- reformulate(c("1", offsets), full[[2]], env = globalenv())
  start <- refit(m, if (direction == "forward") least else full, m$data[m$used, ])
  chosen <- step(start, list(lower = least, upper = full), direction = direction, trace = 0,
                 k = if (criterion == "aic") 2 else log(nobs(start)))
  want <- data.frame(term = names(coef(chosen)), estimate = coef(chosen))
  answer("step", want, list(criterion = criterion, direction = direction))
}

tests <- c(anova_table(1), anova_table(2), anova_table(3), drop_one)
steps <- c(
  selection("aic", "backward"), selection("aic", "forward"), selection("aic", "both"),
  selection("bic", "backward"), selection("bic", "forward"), selection("bic", "both")
)

# Contrasts -----------------------------------------------------------------------------------

# Group averages: on the link scale over the grid, or on the response scale over the observed rows.
averages <- function(m, factor, options) {
  if (is.null(options$average)) {
    grid <- do.call(ref_grid, given(
      object = m$fit, data = m$data[m$used, ], at = options[["at"]], vcov. = m$vcov, df = m$df,
      cov.keep = character(0), offset = 0
    ))
    # A transformed response stays transformed: only the link is ever undone.
    grid@misc$tran <- if (!is.null(m$family)) m$family[c("linkfun", "linkinv", "mu.eta")]
    return(emmeans(grid, factor, by = options$by))
  }
  levels <- setNames(list(levels(m$data[[factor]])), factor)
  means <- marginaleffects::avg_predictions(m$fit, variables = factor, type = "response",
                                            newdata = m$data[m$used, ], numderiv = "richardson")
  stopifnot(means[[factor]] == levels[[1]])
  emmobj(means$estimate, vcov(means), levels, df = m$df)
}

inference <- function(grid, options, adjust) {
  level <- if (is.null(options$level)) 0.95 else options$level
  s <- summary(grid, infer = TRUE, level = level, adjust = adjust, type = "link")
  want <- s[c(attr(s, "estName"), "SE", grep("ratio$", names(s), value = TRUE), "p.value",
              attr(s, "clNames"))]
  names(want) <- c("estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high")
  data.frame(c(lapply(as.list(s)[options$by], as.character), as.list(want)))
}

undo_link <- function(want, link) {
  ends <- cbind(link$linkinv(want$conf_low), link$linkinv(want$conf_high))
  want$std_error <- want$std_error * abs(link$mu.eta(want$estimate))
  want$estimate <- link$linkinv(want$estimate)
  want[c("conf_low", "conf_high")] <- list(apply(ends, 1, min), apply(ends, 1, max))
  want
}

groups <- function(kind, factor, ...) function(m) {
  options <- list(...)
  grid <- averages(m, factor, options)
  want <- inference(grid, options, "none")
  want[c("statistic", "p_value")] <- NULL
  if (!is.null(options$average)) {
    want <- want[c("estimate", "std_error")]
  } else if (!is.null(m$family) && kind != "log_odds") {
    want <- undo_link(want, m$family)
  }
  want$group <- as.character(grid@grid[[factor]])
  answer(kind, want, c(factor = factor, options), if (!is.null(options$average)) "differencing")
}

compare <- function(kind, factor, ...) {
  options <- list(...)
  function(m) {
    grid <- averages(m, factor, options)
    if (kind != "odds_ratios" && !is.null(m$family)) {
      grid <- regrid(grid, if (endsWith(kind, "ratios")) "log" else "response")
    }
    levels <- as.character(grid@levels[[factor]])
    if (!is.null(options$pairs)) {
      pairs <- options$pairs
      method <- lapply(pairs, function(pair) (levels == pair[1]) - (levels == pair[2]))
      differences <- contrast(grid, setNames(method, seq_along(pairs)))
      adjust <- "holm"
    } else if (!is.null(options$reference)) {
      pairs <- lapply(setdiff(levels, options$reference), c, options$reference)
      differences <- contrast(grid, "trt.vs.ctrl", ref = match(options$reference, levels))
      adjust <- "mvt"
    } else {
      pairs <- combn(levels, 2, simplify = FALSE)
      differences <- contrast(grid, "pairwise")
      adjust <- "tukey"
    }
    if (!is.null(options$adjust)) adjust <- options$adjust
    want <- inference(differences, options, adjust)
    if (endsWith(kind, "ratios")) want <- undo_link(want, make.link("log"))
    want[c("group", "versus")] <- list(sapply(pairs, `[`, 1), sapply(pairs, `[`, 2))
    limited_by <- switch(adjust, mvt = "mvt", tukey = "qtukey")
    if (!is.null(options$average)) limited_by <- "differencing"
    answer(kind, want, c(factor = factor, options), limited_by)
  }
}

planned <- function(factor, weights, ...) function(m) {
  options <- list(...)
  grid <- averages(m, factor, options)
  method <- lapply(weights, function(named) {
    levels <- grid@levels[[factor]]
    replace(numeric(length(levels)), match(names(named), levels), unlist(named))
  })
  want <- inference(contrast(grid, method), options, c(options$adjust, "none")[1])
  want$contrast <- names(weights)
  answer("custom", want, c(list(factor = factor, weights = weights), options))
}
