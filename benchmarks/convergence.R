# Fit each input of a batch with glm.fit or MASS::glm.nb, from R's own starting values.
# Arguments: the batch as JSON, its matrices as consecutive doubles, and the output path.
paths <- commandArgs(trailingOnly = TRUE)
inputs <- jsonlite::read_json(paths[1])
connection <- file(paths[2], "rb")

make_family <- function(input) {
  link <- make.link(input$link)
  if (input$family != "tweedie") {
    name <- switch(input$family, gamma = "Gamma", inverse_gaussian = "inverse.gaussian", input$family)
    return(get(name)(link))
  }
  a <- 1 - input$power
  b <- 2 - input$power
  family <- quasipoisson(link)
  family$variance <- function(mu) mu^input$power
  family$dev.resids <- function(y, mu, wt) 2 * wt * (y^b / (a * b) - y * mu^a / a + mu^b / b)
  family
}

fit_input <- function(input, values) {
  y <- values[, 1]
  w <- values[, 2]
  o <- values[, 3]
  x <- values[, -(1:3), drop = FALSE]
  control <- glm.control(maxit = 50)
  if (input$family == "negative_binomial") {
    formula <- y ~ 0 + x + offset(o)
    fit <- do.call(MASS::glm.nb, list(formula, weights = w, link = input$link))
    return(list(eta = unname(fit$linear.predictors), theta = fit$theta, converged = fit$converged))
  }
  fit <- glm.fit(x, y, w, offset = o, family = make_family(input), control = control, intercept = FALSE)
  list(eta = unname(fit$linear.predictors), converged = fit$converged && !fit$boundary)
}

results <- lapply(inputs, function(input) {
  values <- matrix(readBin(connection, "double", input$rows * input$columns), input$rows)
  tryCatch(suppressWarnings(fit_input(input, values)), error = function(error) NULL)
})
jsonlite::write_json(results, paths[3], auto_unbox = TRUE, digits = I(17), null = "null", na = "null")
