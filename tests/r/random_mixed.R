# The log likelihood that lmerTest and glmmTMB reach for each of the models in a folder.
suppressMessages({
  library(lmerTest)
  library(glmmTMB)
})
folder <- commandArgs(TRUE)[1]
models <- jsonlite::fromJSON(file.path(folder, "models.json"))
reached <- function(fit) tryCatch(suppressWarnings(suppressMessages(c(logLik(fit)))), error = function(e) NA)
answers <- t(sapply(seq_len(nrow(models)), function(i) {
  d <- read.csv(file.path(folder, sprintf("%d.csv", i - 1)))
  formula <- as.formula(models[i, 1])
  family <- sub("negative_binomial", "nbinom2", models[i, 2])
  is_linear <- family == "gaussian"
  c(lmerTest = if (is_linear) reached(lmer(formula, d)) else NA,
    glmmTMB = reached(glmmTMB(formula, d, family, REML = is_linear)))
}))
write.csv(answers, file.path(folder, "answers.csv"), row.names = FALSE)
