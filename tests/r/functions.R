# Writes tests/fixtures/functions.json: each function that a formula may call, on awkward values.
# From the repository root: Rscript tests/r/functions.R
library(splines)
invisible(Sys.setlocale("LC_COLLATE", "C"))  # text sorts by code point
set.seed(1)

n <- 60
filled <- function(awkward, rest) sample(c(awkward, rest)[seq_len(n)])
d <- data.frame(
  x = filled(c(0, -0, 1, -1, 0.5, -0.5, 1.5, 2.5, -2.5, 1e-300, 1e15 + 0.5, 1e-9, 709, -745, NA),
             rnorm(n) * 10^sample(-3:4, n, TRUE)),
  half = filled(c(0.15, 0.25, 0.35, 0.45, 2.675, 1.005, -0.15, 15, 25, 250, 1250, NA),
                (sample(-2000:2000, n) + 0.5) / 10^sample(1:3, n, TRUE)),
  p = filled(c(0, 1, 1e-300, 1 - 1e-16, 0.5, -0.1, 1.1, NA), runif(n)),
  power = filled(c(10^(-10:15), 2^c(3, 29, 31, 39, 47, 51), NA), 3^(1:n)),
  tenth = filled(c(NA, 0.1 + 0.2, 0.3, 0.1 * 7, 0.7, 1, -1), sample(-30:30, n, TRUE) / 10),
  z = filled(NULL, round(rnorm(n, 50, 15), 1)),
  gappy = filled(c(NA, NA), rexp(n)),
  far = 1e6 + sample(n),
  top = pmin(sample(n), 36),
  both = pmax(pmin(sample(n), 44), 17),
  same = 5,
  k = filled(c(NA, 2, 10, -1, 3), sample(c(2, 10, -1, 3), n, TRUE)),
  b = filled(c(NA, NA), runif(n) < 0.5),
  g = filled(c(NA, NA), sample(c("b", "B", "a", "10", "9", "a b"), n, TRUE)),
  code = filled(c(NA, "007", "7", " 7 ", "1e3", "-.5", "7.0", "none", ""), sample(20, n, TRUE)),
  f = factor(filled(c(NA, NA), sample(c("lo", "mid", "hi"), n, TRUE)), c("mid", "none", "lo", "hi")),
  o = ordered(filled(NA, sample(c("lo", "mid", "hi"), n, TRUE)), c("lo", "mid", "hi"))
)

each <- function(template, ...) do.call(sprintf, c(template, expand.grid(..., stringsAsFactors = FALSE)))
texts <- c(
  each("%s(%s)", c("log", "log2", "log10", "log1p", "exp", "expm1", "sqrt", "abs", "sign", "round",
                   "floor", "ceiling", "trunc", "sin", "cos", "tan", "asin", "acos", "atan", "tanh",
                   "asinh", "qlogis", "plogis", "qnorm", "is.na", "as.numeric"), c("x", "p")),
  each("round(%s, %s)", c("half", "x"), c(-2, -1, 1, 2, 3, 14, 1.6, 400)),
  each("floor(log(power, %s))", c(2, 10, 3)), "log(z, base = gappy)",
  "plogis(z, 50, 10)", "qlogis(p, scale = 2)", "qnorm(p, mean = 100, sd = 15)",
  each("I(%s %s %s)", c("tenth", "k"), c("%%", "%/%", "^", "/"), c("0.1", "-3", "0", "k")),
  "I(-k^2)", "I(b + b)", "I(!k)", "I(b & k > 2)", "I(b | k > 2)", "I(k > NA)", "I(2 < k)",
  "I(tenth == 0.3)", "I(factor(tenth) == 0.3)", "I(k == '10')", "I(g == 10)", "I(code == 7)",
  "I(code %in% c(7, 1000))", "I(k %in% c(2, NA))", "I(g %in% c('a', NA))", "I(g != NA)",
  "I(k %in% c('2', '-1'))", "I(b == 'TRUE')", "I(b %in% 1)", "I(f == 'none')", "I(f != 'lo')",
  "I(o >= 'mid')", "I('mid' > o)", "I(g < 'a')", "I(as.character(f) == o)",
  each("%s(x, k, 0%s)", c("pmin", "pmax"), c("", ", na.rm = TRUE")),
  each("ifelse(%s, %s)", c("b", "round(tenth)"), c("x, k", "'u', 'v'", "g, 'other'", "k, 'none'", "TRUE, FALSE",
                                      "b, NA", "NA, g", "b, 2", "1, ifelse(z > 50, 2, NA)")),
  "is.na(g)", "is.na(f)", "is.na(b)", "as.numeric(b)", "as.numeric(code)", "as.integer(code)",
  "as.integer(half)", "as.numeric(as.character(factor(k)))",
  each("as.character(%s)", c("tenth", "k", "b", "f")),
  each("%s(%s)", c("factor", "as.factor", "ordered", "addNA"), c("tenth", "k", "b", "g", "f")),
  each("factor(%s, exclude = NULL)", c("k", "b", "g", "f")), "addNA(z > 50, ifany = TRUE)",
  "factor(g, exclude = 'a')", "factor(k, exclude = c(2, NA))", "factor(round(tenth))",
  "factor(k, levels = c(NA, 10, 3, 2, -1), exclude = NULL)", "factor(k, c('10', '3', '2', '-1'))",
  "factor(k, levels = c(10, 3, 2, -1, NA))", "factor(f, labels = c('m', 'l', 'h'))",
  "factor(k, labels = 'L')", "factor(z > 50, labels = c('young', 'old'))",
  "factor(b, labels = c('no', 'yes', 'unknown'), exclude = NULL)",
  "factor(k, levels = c(10, 3, 2, -1), labels = c('big', 'small', 'small', 'minus'))",
  "ordered(o, labels = c('x', 'y', 'a'))", "factor(relevel(f, 'hi'), labels = c('h', 'm', 'l'))",
  "relevel(f, 3)", "relevel(factor(f), 3)", "relevel(as.factor(f), 3)", "relevel(factor(k), '3')",
  "relevel(relevel(f, 'hi'), 'lo')", "relevel(addNA(g), 7)", "addNA(relevel(f, 'hi'))",
  "factor(relevel(factor(k), '3'), levels = c(2, 10, 3, -1))", "addNA(cut(gappy, 3))",
  "interaction(f, k)", "interaction(k, b, o, sep = ':')", "interaction(f, g, lex.order = TRUE)",
  "interaction(relevel(f, 'hi'), factor(k, levels = c(10, 3, 2, -1)))", "interaction(tenth, b)",
  "interaction(cut(z, 3), addNA(b), sep = ' ')",
  each("cut(%s, %s)", c("z", "tenth", "far", "same"), c("2", "7", "4, right = FALSE")),
  each("cut(tenth, %s)", c("seq(-3, 3, 0.3)", "seq(0, 0.3, 0.1)", "c(Inf, 0, -Inf)", "-1:2",
                           "seq(from = -1, to = 1, length.out = 7)", "seq(3)", "seq(2, -2, by = -0.5)",
                           "seq(0, by = 0.7, length.out = 4)", "-1:1, include.lowest = TRUE",
                           "-1:1, include.lowest = TRUE, right = FALSE", "3, labels = FALSE",
                           "3, labels = c('end', 'middle', 'end')", "3, dig.lab = 2",
                           "3, ordered_result = TRUE")),
  "cut(far, c(0, 1000010, 1000020, 1e7))", "cut(z, quantile(z), include.lowest = TRUE)",
  each("scale(%s%s)", c("gappy", "far"), c("", ", center = FALSE", ", scale = FALSE", ", 2", ", 2, 3")),
  "poly(z, 1)", "poly(z, 5)", "poly(far, 3)", "poly(gappy, 3, raw = TRUE)",
  each("bs(%s, %s)", c("gappy", "top", "both"), c("df = 6", "df = 7, intercept = TRUE", "df = 5, degree = 1")),
  each("ns(%s, %s)", c("z", "gappy", "top", "both"), c("1", "2", "df = 4", "df = 7, intercept = TRUE")),
  "ns(far, df = 4)",  # quartiles are exact; other knots near 1e6 can differ in their last bit
  "ns(z)", "ns(z, intercept = TRUE)", "ns(z, knots = c(60, 40))", "ns(z, knots = 50, intercept = TRUE)",
  "ns(z, df = 3, Boundary.knots = c(70, 30))", "ns(gappy, knots = 1, Boundary.knots = c(0.5, 2))",
  "bs(z)", "bs(z, knots = c(60, 40))", "bs(z, df = 5, Boundary.knots = c(30, 70))",
  each("I(z - %s(%s, na.rm = TRUE))", c("mean", "median", "min", "max", "sum", "sd", "var"), c("gappy", "b")),
  "I(z - quantile(gappy, 0.37, na.rm = TRUE))", "I(z / max(z, top, 3))"
)

# Numbers are written as text with 17 digits, so that they come back bit for bit.
written <- function(value, digits) {
  if (is.numeric(value)) {
    return(list(numbers = ifelse(is.na(value), "nan", sprintf(digits, value))[seq_along(value)]))
  }
  if (is.logical(value)) return(list(truths = value))
  levels <- levels(droplevels(as.factor(value)))
  text <- as.character(value)
  if (anyNA(levels)) text[is.na(text) & !is.na(value)] <- "NA"
  list(labels = text, levels = I(ifelse(is.na(levels), "NA", levels)))
}
column <- function(x) c(written(x, "%.17g"), if (is.factor(x)) list(declared = levels(x), ordered = is.ordered(x)))
results <- sapply(texts, function(text) written(suppressWarnings(eval(str2lang(text), d)), "%.15g"),
                  simplify = FALSE)

codings <- c(each("C(factor(k), contr.%s%s)", c("treatment", "sum", "helmert", "poly"), c("", "(4)")),
             "C(factor(k), contr.treatment(4, base = 3))", "C(factor(k), contr.treatment, base = 2)",
             "C(factor(k), contr.poly(4, scores = c(1, 2, 5, 9)))", "ordered(k)",
             "cut(gappy, 3, ordered_result = TRUE)")
fits <- sapply(codings, function(text) unname(coef(lm(paste("z ~", text), d))), simplify = FALSE)

jsonlite::write_json(list(data = lapply(d, column), results = results, fits = fits),
                     "tests/fixtures/functions.json", auto_unbox = TRUE, digits = NA, na = "null")
