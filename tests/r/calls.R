# Records calls, as Python text, beside R's answers under clusterglm's column names.
suppressMessages(library(emmeans))
invisible(Sys.setlocale("LC_COLLATE", "C"))
emm_options(msg.interaction = FALSE, msg.nesting = FALSE, lmer.df = "satterthwaite")
calls <- list()

# Sets the data `d` and the fit `m` for the questions that follow.
on <- function(data, python, fit, prepare = "", rows = identity) {
  d <<- rows(read.csv(sprintf("tests/datasets/%s.csv", data), stringsAsFactors = TRUE, na.strings = ""))
  m <<- suppressMessages(fit)
  current <<- list(data = data, prepare = prepare, fit = python)
}

OURS <- c(
  emmean = "estimate", response = "estimate", ratio = "estimate", odds.ratio = "estimate",
  rate = "estimate", prob = "estimate", SE = "std_error", t.ratio = "statistic",
  z.ratio = "statistic", p.value = "p_value", lower.CL = "conf_low", upper.CL = "conf_high",
  asymp.LCL = "conf_low", asymp.UCL = "conf_high"
)

ask <- function(call, answer, tolerance = 1e-6) {
  if (inherits(answer, "emmGrid")) {
    is_tested <- !grepl("^(means|rates|probabilities|log_odds)\\(", call)
    answer <- summary(answer, infer = c(TRUE, is_tested))
    if (!is_tested || all(is.infinite(answer$df))) answer$df <- NULL
  }
  answer <- Filter(is.numeric, as.data.frame(answer))
  names(answer) <- sub(".*\\.trend$", "estimate", names(answer))
  names(answer) <- ifelse(names(answer) %in% names(OURS), OURS[names(answer)], names(answer))
  answer <- Filter(function(x) !any(is.infinite(x)), answer[setdiff(names(answer), c("null", names(d)))])
  calls[[length(calls) + 1]] <<- c(current, list(call = call, want = lapply(answer, I), tolerance = tolerance))
}

joint <- function(m, ...) {
  tests <- joint_tests(m, ...)
  data.frame(term = tests[["model term"]], df = tests$df1, p.value = tests$p.value)
}

write_calls <- function(path) {
  lines <- sapply(calls, jsonlite::toJSON, auto_unbox = TRUE, digits = I(10), na = "null")
  writeLines(c("[", paste(lines, collapse = ",\n"), "]"), path)
}
