# Writes tests/fixtures/defaults.json: R's default answers, beside the calls that
# docs/coming-from-r.md gives for them.
# Run from the repository's root: Rscript tests/r/defaults.R
source("tests/r/calls.R")
suppressMessages(library(lmerTest))
set.seed(1)
tight <- lmerControl(optimizer = "bobyqa", optCtrl = list(rhoend = 1e-10))
drop_rows <- function(step) function(d) d[(seq_len(nrow(d)) - 1) %% step > 0, ]

on("insectsprays", 'cg.lm("count ~ spray", d)', lm(count ~ spray, d), "d = d[d.index % 7 > 0]", drop_rows(7))
sprays <- emmeans(m, "spray")
ask('custom(fit, "consecutive")', contrast(sprays, "consec"), 3e-3) # R's is a simulation
ask('custom(fit, "effect")', contrast(sprays, "eff"))
ask('mean_differences(fit, margin=5)', suppressMessages(test(pairs(sprays), delta = 5))["p.value"])

on("warpbreaks", 'cg.lm("breaks ~ wool * tension", d)', lm(breaks ~ wool * tension, d))
ask('interactions(fit, ["tension", "wool"], adjust="none")', contrast(emmeans(m, ~ tension * wool), interaction = "pairwise"))

on("warpbreaks", 'cg.glm("breaks ~ wool * tension", d, "quasipoisson")',
   glm(breaks ~ wool * tension, quasipoisson, d, epsilon = 1e-14))
ask('rate_ratios(fit, "tension")', pairs(emmeans(m, "tension", df = df.residual(m)), type = "response"), 1e-4)
ask('rate_ratios(smf.glm("breaks ~ wool * tension", d, family=sm.families.Poisson()).fit(scale="X2"), "tension")',
    pairs(emmeans(m, "tension"), type = "response"), 1e-4)

# Each design is unbalanced, so that the types and the weightings all differ.
record_anova <- function() {
  convert <- function(x) data.frame(statistic = x$`F value`, df_denominator = x$DenDF, p.value = x$`Pr(>F)`)
  ask("fit.anova(type=3)", convert(anova(m)), 1e-4)
  for (type in 1:2) ask(sprintf('fit.anova(type=%d, method="lmerTest")', type), convert(anova(m, type = type)), 1e-4)
  ask("fit.anova()", data.frame(statistic = anova(m, ddf = "lme4")$`F value`), 1e-4)
  ask("fit.anova(type=2)", with(car::Anova(m), data.frame(statistic = Chisq / Df)), 1e-4)
}
on("cake", 'cg.lm("angle ~ recipe * factor(temp) + (1 | replicate / recipe)", d)',
   lmer(angle ~ recipe * factor(temp) + (1 | replicate / recipe), d, control = tight), "d = d[d.index % 11 > 0]", drop_rows(11))
record_anova()
for (age in c("age", "scale(age)")) {
  formula <- sprintf("distance ~ Sex * %s + (1 | Subject)", age)
  on("orthodont", sprintf('cg.lm("%s", d, weights="age")', formula), lmer(formula, d, weights = age, control = tight),
     "d = d[d.index % 7 > 0]", drop_rows(7))
  record_anova()
}
ask("fit.augment()", data.frame(cooks_distance = cooks.distance(m), leverage = hatvalues(m)), 1e-4)

for (random in c("(Machine || Worker)", "(0 + Machine || Worker)")) {
  formula <- paste("score ~ Machine +", random)
  on("machines", sprintf('cg.lm("%s", d)', formula), suppressWarnings(lmer(formula, d, control = tight)),
     "d = d[d.index % 7 > 0]", drop_rows(7))
  ask("fit.tidy()", data.frame(estimate = fixef(m), SE = sqrt(diag(vcov(m)))), 1e-4)
  ask("fit.glance().to_frame().T", data.frame(log_likelihood = c(logLik(m))))
}
on("machines", 'cg.lm("score ~ Machine + (as.numeric(Machine == \'B\') + as.numeric(Machine == \'C\') || Worker)", d)',
   glmmTMB::glmmTMB(score ~ Machine + (Machine || Worker), d, REML = TRUE))
ask("fit.variance_components()", data.frame(sd = c(attr(VarCorr(m)$cond$Worker, "stddev"), sigma(m))), 1e-4)

write_calls("tests/fixtures/defaults.json")
