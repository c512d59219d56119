# Writes tests/datasets/*.csv and tests/fixtures/models.json: R's answers for a wide list of models.
# From the repository root: Rscript tests/r/models.R
# Needs brglm2, car, carData, emmeans, jsonlite, marginaleffects, MASS, sandwich and statmod.
source("tests/r/answers.R")
set.seed(1)

admissions <- as.data.frame(UCBAdmissions["Admitted", , ], responseName = "admitted")
admissions$rejected <- c(UCBAdmissions["Rejected", , ])
write_data(
  admissions = admissions, airquality = airquality, birthwt = MASS::birthwt,
  epil = MASS::epil[c(1:4, 6:7)], genotype = MASS::genotype, insectsprays = InsectSprays,
  menarche = MASS::menarche, moore = carData::Moore, mroz = carData::Mroz, mtcars = mtcars,
  ornstein = carData::Ornstein, prestige = carData::Prestige,
  ships = subset(MASS::ships, service > 0), swiss = swiss, warpbreaks = warpbreaks,
  trees = setNames(trees, c("Girth", "tree height", "Volume"))
)

# Spellings. `r` is the same model in R's words, where patsy's differ.
model("warpbreaks", "breaks ~ 1", checks = c(basics, rows))
model("warpbreaks", "breaks ~ tension - 1")
model("warpbreaks", "breaks ~ 0 + wool:tension")
model("warpbreaks", "breaks ~ wool / tension", checks = c(basics, anova_table(1)))
model("warpbreaks", "breaks ~ relevel(tension, ref = 'M') * wool")
model("warpbreaks", "breaks ~ C(tension, Treatment('L'))", r = "breaks ~ relevel(tension, 'L')")
model("warpbreaks", "breaks ~ C(tension, Sum) + wool", r = "breaks ~ C(tension, sum) + wool")
model("mtcars", "mpg ~ 0 + wt + hp")
model("mtcars", "mpg ~ as.factor(gear) + hp + I(hp^2)")
model("mtcars", "mpg ~ (wt + hp + factor(am))^2", checks = c(basics, tests))
model("mtcars", "mpg ~ (wt + qsec + drat)^3 - wt:qsec:drat")
model("mtcars", "mpg ~ wt:hp + factor(cyl) + hp + wt", checks = c(basics, tests))
model("mtcars", "mpg ~ factor(cyl) + factor(cyl):wt", checks = c(basics, rows))
model("mtcars", "100 / mpg ~ exp(drat) + sqrt(disp) + log(hp)", checks = c(basics, rows))
model("mtcars", "mpg - qsec ~ I(hp > 120) + I(disp / cyl)")
model("mtcars", "mpg ~ poly(wt, 2, raw = TRUE) + scale(hp, center = FALSE)")
model("mtcars", "mpg ~ np.log(hp) + center(wt)", r = "mpg ~ log(hp) + scale(wt, scale = FALSE)")
model("mtcars", "mpg ~ wt + offset(qsec / 2)", checks = c(basics, rows, tests))
model("swiss", "Fertility ~ .", checks = c(basics, rows, tests, steps))
model("swiss", "log(Infant.Mortality) ~ . - Catholic + Education:Agriculture")
model("trees", "log(Volume) ~ log(Girth) + log(`tree height`)", checks = c(basics, rows))
model("trees", "Volume ~ .")
model("trees", "Volume ~ Q('tree height')", r = "Volume ~ `tree height`")
model("prestige", "prestige ~ bs(income, df = 5) + education", checks = c(basics, rows))

# Missing values: transforms learn from the whole column before rows are dropped.
model("airquality", "Ozone ~ poly(Temp, 3) + scale(Solar.R) + Wind",
      checks = c(basics, rows, tests))
model("airquality", "log(Ozone) ~ factor(Month) + Solar.R + Wind + Day", checks = c(
  basics, rows, tests, steps, groups("means", "Month"), compare("mean_differences", "Month")
))
model("prestige", "prestige ~ type * log(income) + education", checks = c(
  basics, rows, tests, groups("means", "type"), groups("means", "type", at = list(income = 5000)),
  compare("mean_differences", "type", at = list(income = 9000, education = 10)),
  compare("mean_differences", "type", reference = "wc"),
  groups("means", "type", average = "observed"),
  compare("mean_differences", "type", average = "observed")
))

# Aliased columns and empty cells.
model("mtcars", "mpg ~ wt + hp + I(wt + hp / 100) + qsec", checks = c(basics, rows, anova_table(1)))
model("mtcars", "mpg ~ factor(cyl) + I(cyl > 4) + wt")
model("mtcars", "mpg ~ factor(cyl) * factor(gear)", checks = c(
  basics, anova_table(1), anova_table(2), drop_one, groups("means", "cyl"),
  groups("means", "cyl", by = "gear"), compare("mean_differences", "cyl"),
  compare("mean_differences", "cyl", by = "gear"),
  compare("mean_differences", "gear", by = "cyl", adjust = "bonferroni")
))
model("ships", "incidents ~ factor(year) * factor(period) + offset(log(service))", "quasipoisson",
      checks = c(basics, anova_table(1), groups("rates", "year", by = "period")))

# Linear models: tests, contrasts, weights and robust errors.
model("insectsprays", "sqrt(count) ~ 0 + factor(spray)", checks = c(
  basics, groups("means", "spray"), groups("means", "spray", level = 0.8),
  compare("mean_differences", "spray"), compare("mean_differences", "spray", reference = "C"),
  lapply(c("none", "holm", "bonferroni", "sidak", "fdr"), function(method) {
    compare("mean_differences", "spray", reference = "D", adjust = method)
  }),
  compare("mean_differences", "spray", pairs = list(c("F", "A"), c("C", "E"), c("D", "C"))),
  planned("spray", list(first = list(A = 0.5, B = 0.5, F = -1)))
))
model("genotype", "Wt ~ Litter * Mother", checks = c(
  basics, tests, steps, nested("Wt ~ Mother"), groups("means", "Mother"),
  groups("means", "Mother", by = "Litter"), compare("mean_differences", "Mother", level = 0.99),
  compare("mean_differences", "Mother", by = "Litter", reference = "A"),
  planned("Mother", list(a = list(A = 1, J = -1), b = list(B = 2, I = -1, J = -1)), adjust = "holm")
))
model("moore", "conformity ~ fcategory * partner.status + fscore", checks = c(
  basics, rows, tests, steps, groups("means", "partner.status", by = "fcategory"),
  compare("mean_differences", "fcategory", by = "partner.status")
))
model("birthwt", "bwt ~ factor(race) * smoke + lwt + ui", checks = c(
  basics, tests, groups("means", "race"), groups("means", "race", at = list(smoke = 1))
))
model("prestige", "prestige ~ type + education", weights = "income", checks = c(
  basics, rows, tests, groups("means", "type"), compare("mean_differences", "type")
))
model("birthwt", "bwt ~ factor(race) + lwt", weights = "ftv")  # many weights are zero
for (type in c("HC0", "HC1", "HC2", "HC3")) {
  model("moore", "conformity ~ fcategory * partner.status", vcov = type, checks = c(
    estimates, anova_table(2), anova_table(3), groups("means", "fcategory"),
    compare("mean_differences", "fcategory")
  ))
  model("prestige", "prestige ~ type + women", weights = "education", vcov = type,
        checks = estimates)
  model("ornstein", "interlocks ~ nation + log(assets)", "poisson", vcov = type,
        checks = c(estimates, compare("rate_ratios", "nation")))
  model("admissions", "cbind(admitted, rejected) ~ Dept + Gender", "binomial", vcov = type,
        checks = estimates)
  model("trees", "Volume ~ log(Girth)", "gamma", link = "log", vcov = type, checks = estimates)
}
model("epil", "y ~ trt + base + factor(period)", vcov = list(CR1 = "subject"), checks = c(
  estimates, groups("means", "trt"), compare("mean_differences", "period")
))
model("airquality", "Ozone ~ Temp + Solar.R", weights = "Wind", vcov = list(CR1 = "Day"),
      checks = estimates)
model("epil", "y ~ trt + log(base)", "poisson", vcov = list(CR1 = "subject"), checks = errors)

# Binomial models.
for (link in c("logit", "probit", "cloglog")) {
  model("birthwt", "low ~ factor(race) + smoke + lwt", "binomial", link = link, checks = c(
    basics, rows, tests, profile_limits, groups("probabilities", "race"),
    compare("probability_differences", "race"), compare("risk_ratios", "race")
  ))
  model("menarche", "cbind(Menarche, Total - Menarche) ~ Age", "binomial", link = link,
        checks = c(basics, rows))
}
model("birthwt", "low ~ factor(race) + smoke", "binomial", link = "log")
model("birthwt", "low ~ smoke + ui", "binomial", link = "identity")
model("birthwt", "bwt < 3000 ~ 0 + factor(race)", "binomial", checks = c(
  basics, groups("log_odds", "race"), groups("probabilities", "race"),
  compare("odds_ratios", "race"), compare("risk_ratios", "race", reference = 1)
))
model("birthwt", "low ~ age + lwt + factor(race) + smoke * ui + ht + ftv", "binomial",
      checks = c(basics, tests, steps, nested("low ~ lwt + smoke")))
model("mroz", "lfp ~ wc * hc + k5 + poly(age, 2) + inc", "binomial", checks = c(
  basics, rows, tests, odds, groups("log_odds", "wc"), groups("probabilities", "wc", by = "hc"),
  compare("odds_ratios", "wc", by = "hc"),
  compare("probability_differences", "wc", at = list(k5 = 2, age = 35))
))
# No poly() here: with it, marginaleffects 0.32 disagrees with the mean of R's own predict().
model("mroz", "lfp ~ wc * hc + k5 + age + I(age^2) + inc", "binomial", checks = c(
  groups("probabilities", "wc", average = "observed"),
  compare("probability_differences", "wc", average = "observed"),
  compare("risk_ratios", "wc", average = "observed")
))
model("menarche", "Menarche / Total ~ poly(Age, 2)", "binomial", weights = "Total",
      checks = c(basics, rows, profile_limits))
for (family in c("binomial", "quasibinomial")) {
  model("admissions", "cbind(admitted, rejected) ~ Dept + Gender", family, checks = c(
    basics, rows, tests, profile_limits, nested("cbind(admitted, rejected) ~ Gender"),
    groups("probabilities", "Dept"), compare("odds_ratios", "Dept"),
    compare("odds_ratios", "Dept", reference = "B"),
    planned("Dept", list(first = list(A = 0.5, B = 0.5, C = -0.5, D = -0.5)))
  ))
}
model("birthwt", "low ~ factor(race) + lwt", "binomial", method = "firth", checks = estimates)
model("birthwt", "low ~ factor(ptl) + age", "binomial", method = "firth", checks = estimates)
model("mtcars", "am ~ factor(gear) + wt", "binomial", method = "firth", checks = estimates)
model("menarche", "cbind(Menarche, Total - Menarche) ~ Age", "binomial", method = "firth",
      checks = estimates)

# Counts.
for (family in c("poisson", "quasipoisson")) {
  model("ships", "incidents ~ type + factor(year) + factor(period) + offset(log(service))", family,
        checks = c(
    basics, rows, tests, profile_limits, nested("incidents ~ type + offset(log(service))"),
    groups("rates", "type"), compare("rate_ratios", "type"),
    compare("rate_ratios", "year", reference = 60)
  ))
  model("warpbreaks", "breaks ~ wool * tension", family, checks = c(
    basics, tests, groups("rates", "tension", by = "wool"),
    compare("rate_ratios", "tension", by = "wool")
  ))
}
model("ships", "incidents ~ 0 + type + offset(log(service))", "poisson",
      checks = c(basics, groups("rates", "type")))
model("ships", "incidents ~ type + year + period + offset(log(service))", "poisson", checks = steps)
model("warpbreaks", "breaks ~ wool + tension", "poisson", link = "identity",
      checks = c(basics, rows))
model("epil", "y ~ trt * log(base) + age", "poisson", weights = "period", checks = c(basics, rows))
model("ornstein", "interlocks ~ nation * log(assets) + sector", "poisson", checks = c(
  basics, tests, groups("rates", "nation", average = "observed"),
  compare("rate_ratios", "nation", average = "observed")
))

# Positive responses.
for (family in c("gamma", "inverse_gaussian", "gaussian")) {
  for (link in list(NULL, "log", if (family == "gaussian") "inverse" else "identity")) {
    model("mtcars", "mpg ~ factor(cyl) + wt", family, link = link,
          checks = c(basics, rows, tests, groups("means", "cyl")))
  }
  model("airquality", "Ozone ~ Temp + Wind", family, link = "log", weights = "Month",
        checks = c(basics, rows))
}
model("prestige", "income ~ type + education + women + prestige", "gamma", link = "log", checks = c(
  basics, profile_limits, steps, nested("income ~ type"), compare("mean_differences", "type")
))
for (power in c(1.2, 1.7)) {
  model("ornstein", "interlocks ~ nation + log(assets)", "tweedie", power = power,
        checks = c(basics, rows, tests, groups("means", "nation")))
}
model("ships", "incidents / service ~ type + year", "tweedie", power = 1.5, weights = "service")

write_models("tests/fixtures/models.json")
