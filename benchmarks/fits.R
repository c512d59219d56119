# Times fixest, or lm with emmeans, on the data and request that timing.py leaves in a folder.
folder <- commandArgs(TRUE)[1]
request <- jsonlite::read_json(file.path(folder, "request.json"), simplifyVector = TRUE)
d <- data.table::fread(file.path(folder, "data.csv"), data.table = FALSE,
                       stringsAsFactors = !isTRUE(request$strings))
formula <- as.formula(request$formula)

best_of <- function(work, repeats = 5, budget = 6) {
  times <- c()
  while (length(times) < repeats && (length(times) < 2 || sum(times) < budget)) {
    start <- Sys.time()
    value <- work()
    times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
  }
  list(seconds = min(times), value = value)
}

fixest_fit <- function() {
  weights <- if (isTRUE(request$weights)) ~w
  vcov <- switch(request$vcov, iid = "iid", HC1 = "hetero", CR1 = ~firm)
  if (request$family == "gaussian") {
    return(feols(formula, d, weights = weights, vcov = vcov))
  }
  family <- switch(request$family,
    gamma = Gamma("log"), inverse_gaussian = inverse.gaussian("log"),
    tweedie = statmod::tweedie(1.5, 0), binomial = binomial(request$link), request$family)
  # No small-sample factor on model-based standard errors, as in glm().
  feglm(formula, d, family, weights = weights, vcov = vcov, ssc = ssc(K.adj = request$vcov != "iid"))
}

if (request$task == "tukey") {
  timed <- best_of(function() summary(pairs(emmeans::emmeans(lm(formula, d), "g")), infer = TRUE), 10)
  answer <- list(seconds = timed$seconds, values = timed$value$p.value)
} else {
  library(fixest)
  setFixest_nthreads(parallel::detectCores())
  setFixest_notes(FALSE)
  timed <- best_of(function() {
    fit <- fixest_fit()
    if (length(coef(fit))) coeftable(fit) else fixef(fit)
    fit
  }, repeats = if (nrow(d) < 1e4) 50 else 5)
  fit <- timed$value
  if (request$task == "predict") timed <- best_of(function() predict(fit, d))
  answer <- list(seconds = timed$seconds, values = predict(fit, head(d, 1000)),
                 std_error = if (length(coef(fit))) unname(se(fit)["x0"]))
}
jsonlite::write_json(answer, file.path(folder, "answer.json"), auto_unbox = TRUE, digits = NA,
                     na = "null", null = "null")
