# Writes tests/fixtures/mixed.json, and the data sets that only it uses.
# Run from the repository's root: Rscript tests/r/mixed.R
source("tests/r/calls.R")
suppressMessages({
  library(lmerTest)
  library(glmmTMB)
})
keep <- function(name, rows) write.csv(rows, sprintf("tests/datasets/%s.csv", name), row.names = FALSE, quote = FALSE)
keep("orthodont", nlme::Orthodont)
keep("machines", nlme::Machines)
keep("cake", lme4::cake[c("replicate", "recipe", "temp", "angle")])
keep("grouseticks", lme4::grouseticks[c("TICKS", "BROOD", "HEIGHT", "YEAR", "LOCATION")])
keep("bacteria", MASS::bacteria[c("y", "week", "ID", "trt")])

tight <- lmerControl(optimizer = "bobyqa", optCtrl = list(rhoend = 1e-10))
sds <- function(m) sort(subset(as.data.frame(VarCorr(m)), is.na(var2))$sdcor)
usual <- function(tolerance = 1e-4) {
  table <- coef(summary(m))
  columns <- data.frame(estimate = table[, 1], SE = table[, 2])
  if ("df" %in% colnames(table)) columns$df <- table[, "df"]
  ask('fit.tidy().sort_values("estimate")', columns[order(columns$estimate), ], tolerance)
  ask('fit.variance_components().to_frame().sort_values("sd")', data.frame(sd = sds(m)), tolerance)
  ask('fit.glance().to_frame().T', data.frame(log_likelihood = c(logLik(m)), aic = AIC(m)), tolerance / 100)
  ask('fit.predict(d.head(9)).to_frame()', data.frame(fitted = fitted(m)[1:9]), tolerance)
}

uneven <- 'd = d[d.index % 7 > 0].eval("w = 1 + age % 3")'
thin <- function(d) transform(d[(seq_len(nrow(d)) - 1) %% 7 > 0, ], w = 1 + age %% 3)
for (random in c("(age | Subject)", "(age || Subject)", "(0 + age | Subject)")) {
  formula <- paste("distance ~ age * Sex +", random)
  on("orthodont", sprintf('cg.lm("%s", d, weights="w")', formula), lmer(formula, d, weights = w, control = tight), uneven, thin)
  usual()
}
on("orthodont", 'cg.lm("distance ~ age * Sex + (age | Subject)", d)', lmer(distance ~ age * Sex + (age | Subject), d, control = tight), uneven, thin)
effects <- as.data.frame(ranef(m))
ask('fit.random_effects("Subject")', data.frame(estimate = effects$condval, SE = effects$condsd), 1e-4)
ask('slope_differences(fit, "age")', pairs(emtrends(m, "Sex", "age")), 1e-4)
ask('fit.augment().head(9)', data.frame(leverage = hatvalues(m), pearson_residual = resid(m))[1:9, ], 1e-4)
ask('fit.variance_components().to_frame()[1:2]', data.frame(correlation = attr(VarCorr(m)$Subject, "correlation")[1, 2]), 1e-4)
on("orthodont", 'cg.lm("distance ~ age + (1 | Subject) + offset(age / 5)", d, method="ml")',
   lmer(distance ~ age + (1 | Subject) + offset(age / 5), d, REML = FALSE, control = tight), uneven, thin)
usual()
limits <- suppressMessages(confint(m, "theta_"))
ask('fit.variance_components(interval="profile")', data.frame(lower.CL = limits[, 1], upper.CL = limits[, 2]), 1e-3)

for (random in c("(0 + Machine | Worker)", "(1 | Worker / Machine)")) {
  formula <- paste("score ~ Machine +", random)
  on("machines", sprintf('cg.lm("%s", d)', formula), lmer(formula, d, control = tight), 'd = d.drop([1, 2, 8, 29])', function(d) d[-c(2, 3, 9, 30), ])
  usual(5e-4)
  ask('mean_differences(fit, "Machine")', pairs(emmeans(m, "Machine")), 5e-4)
}

cakes <- 'd = d[d.index % 11 > 0]'
fewer <- function(d) d[(seq_len(nrow(d)) - 1) %% 11 > 0, ]
on("cake", 'cg.lm("angle ~ recipe * factor(temp) + (1 | replicate) + (1 | recipe:replicate)", d)',
   lmer(angle ~ recipe * factor(temp) + (1 | replicate) + (1 | recipe:replicate), d, control = tight), cakes, fewer)
usual()
tests <- anova(m)
ask('fit.anova(3)', data.frame(statistic = tests$`F value`, df_denominator = tests$DenDF), 1e-3)
ask('custom(fit, "poly", "temp")', contrast(emmeans(m, "temp"), "poly"), 1e-4)
smaller <- update(m, . ~ . - recipe:factor(temp))
ask('cg.anova(fit, cg.lm("angle ~ recipe + factor(temp) + (1 | replicate) + (1 | recipe:replicate)", d)).to_frame()[1:]',
    setNames(suppressMessages(anova(smaller, m))[2, c("Chisq", "Pr(>Chisq)")], c("statistic", "p.value")), 1e-4)
on("cake", 'cg.lm("angle ~ temp + (temp | replicate) + (1 | recipe) + (1 | recipe:replicate)", d)',
   lmer(angle ~ I(temp - 200) + (I((temp - 200) / 20) | replicate) + (1 | recipe) + (1 | recipe:replicate), d, control = tight), cakes, fewer)
ask('fit.tidy()[1:]', setNames(as.data.frame(coef(summary(m)))[2, 1:3], c("estimate", "SE", "df")), 1e-3)

exact <- glmerControl("bobyqa", tolPwrss = 1e-13, optCtrl = list(rhoend = 1e-9))
for (nodes in c(1, 3, 25)) {
  on("bacteria", sprintf('cg.glm("y ~ trt + I(week > 2) + (1 | ID)", d, "binomial", nodes=%d)', nodes),
     glmer(y ~ trt + I(week > 2) + (1 | ID), d, binomial, nAGQ = nodes, control = exact))
  usual(2e-3)
}

# glmmTMB's Laplace method takes the observed information, as ours does.
by_tmb <- function() {
  table <- coef(summary(m))$cond
  ask('fit.tidy().sort_values("estimate")', data.frame(estimate = table[, 1], SE = table[, 2])[order(table[, 1]), ], 2e-3)
  ask('fit.variance_components().to_frame().sort_values("sd")', data.frame(sd = sort(unlist(lapply(VarCorr(m)$cond, attr, "stddev")))), 2e-3)
  ask('fit.glance().to_frame().T', data.frame(log_likelihood = c(logLik(m)), aic = AIC(m)))
}
on("bacteria", 'cg.glm("y ~ trt + week + (1 | ID)", d, "binomial", link="cloglog", nodes=1)', glmmTMB(y ~ trt + week + (1 | ID), d, binomial("cloglog")))
by_tmb()
on("grouseticks", 'cg.glm("TICKS ~ factor(YEAR) + HEIGHT + (1 | BROOD) + (1 | LOCATION)", d, "poisson", asymptotic=True)',
   glmmTMB(TICKS ~ factor(YEAR) + I(HEIGHT - 460) + (1 | BROOD) + (1 | LOCATION), d, poisson))
ask('fit.glance().to_frame().T', data.frame(log_likelihood = c(logLik(m))))
ask('rate_ratios(fit, "YEAR")', pairs(emmeans(m, "YEAR"), type = "response"), 2e-3)
on("grouseticks", 'cg.glm("TICKS ~ factor(YEAR) + (1 | LOCATION / BROOD)", d, "negative_binomial")',
   glmmTMB(TICKS ~ factor(YEAR) + (1 | LOCATION / BROOD), d, nbinom2))
by_tmb()
ask('fit.glance().to_frame().T', data.frame(theta = sigma(m)), 1e-3)
on("epil", 'cg.glm("y ~ trt + period + offset(log(base)) + (period | subject)", d, "poisson")',
   glmmTMB(y ~ trt + period + offset(log(base)) + (period | subject), d, poisson))
by_tmb()

write_calls("tests/fixtures/mixed.json")
