# glmnet's answers for amounts, through its family objects, solved far past its default accuracy.
# From the repository root: Rscript tests/r/lasso_amounts.R
suppressMessages(library(glmnet))
glmnet.control(epsnr = 1e-14, mxitnr = 500)
tight <- list(thresh = 1e-16, maxit = 1e7)
set.seed(1)

x <- round(matrix(rnorm(200 * 6), 200) + 0.5 * rnorm(200), 2)
colnames(x) <- paste0("x", 1:6)
mean <- 40 * exp(0.25 * x[, 1] - 0.15 * x[, 2])
data <- data.frame(
  x, fold = sample(rep_len(1:5, 200)), w = round(runif(200, 0.5, 2), 2),
  years = round(runif(200, 0.5, 2), 2), size = round(rgamma(200, 4, 4 / mean), 2),
  cost = round(rgamma(200, 2 * rpois(200, mean / 40), 2 / 40), 2)
)

case <- function(response, family, options, offset = FALSE) {
  shared <- list(
    x = x, y = data[[response]], family = family, control = tight,
    alpha = if (is.null(options$l1_ratio)) 1 else options$l1_ratio,
    weights = if (!is.null(options$weights)) data$w, offset = if (offset) log(data$years)
  )
  lambda <- do.call(glmnet, shared)$lambda
  fit <- do.call(cv.glmnet, c(shared, list(foldid = data$fold, lambda = lambda)))
  shown <- seq(1, 31, 5)
  terms <- c(colnames(x), if (offset) "offset(log(years))")
  list(
    formula = paste(response, "~", paste(terms, collapse = " + ")), options = options,
    shown = shown - 1, lambda = lambda[shown], estimate = fit$cvm[shown],
    std_error = fit$cvsd[shown], lambda_min = fit$lambda.min,
    coef = t(as.matrix(coef(fit$glmnet.fit))[, shown])
  )
}
tweedie <- function(power) statmod::tweedie(var.power = power, link.power = 0)
cases <- list(
  case("size", Gamma("log"), list(family = "gamma", link = "log")),
  case("size", Gamma("log"), list(family = "gamma", link = "log", weights = "w", l1_ratio = 0.5)),
  case("size", Gamma(), list(family = "gamma")),
  case("cost", tweedie(1.5), list(family = "tweedie", power = 1.5)),
  case("cost", tweedie(1.2), list(family = "tweedie", power = 1.2, weights = "w"), offset = TRUE)
)
jsonlite::write_json(
  list(data = data, cases = cases), "tests/fixtures/lasso_amounts.json",
  auto_unbox = TRUE, dataframe = "columns", digits = I(10)
)
