# Writes tests/fixtures/follow_ups.json: each call, as Python text, beside R's answer.
# Run from the repository's root: Rscript tests/r/follow_ups.R
source("tests/r/calls.R")
suppressMessages({
  library(estimatr)
  library(marginaleffects)
})

on("warpbreaks", 'cg.lm("log(breaks) ~ wool * tension", d)', lm(log(breaks) ~ wool * tension, d))
cells <- emmeans(m, ~ tension * wool)
ask('means(fit, ["tension", "wool"])', cells)
ask('means(fit, "tension", back_transform=True)', emmeans(m, "tension", type = "response"))
ask('mean_ratios(fit, "tension", by="wool")', pairs(emmeans(m, ~ tension | wool), type = "response"))
ask('mean_differences(fit, ["tension", "wool"])', pairs(cells), 1e-4)
ask('mean_differences(fit, ["tension", "wool"], adjust="scheffe")', pairs(cells, adjust = "scheffe"))
ask('mean_differences(fit, "tension", back_transform=True, method="wald")', pairs(regrid(emmeans(m, "tension"))), 1e-4)
ask('mean_differences(fit, "tension", by="wool", pool=True, adjust="sidak")',
    update(pairs(emmeans(m, ~ tension | wool)), by = NULL, adjust = "sidak"))
ask('interactions(fit, ["tension", "wool"], adjust="none")', contrast(cells, interaction = "pairwise"))
ask('interactions(fit, ["tension", "wool"], adjust="none", back_transform=True)',
    contrast(cells, interaction = "pairwise", type = "response"))
ask('custom(fit, {"x": {("L", "A"): 1, "M:B": -1}}, ["tension", "wool"], exponentiate=True)',
    contrast(cells, list(x = c(0, 1, 0, 0, 0, -1)), type = "response"))
ask('custom(fit, "consecutive", "tension", adjust="none")', contrast(emmeans(m, "tension"), "consec", adjust = "none"))
ask('custom(fit, "effect", "tension", adjust="none")', contrast(emmeans(m, "tension"), "eff", adjust = "none"))
ask('joint_tests(fit)', joint(m))
ask('joint_tests(fit, by="wool")', joint(m, by = "wool"))
for (inner in c("sqrt(breaks)", "I(1/breaks)", "log10(breaks)", "log1p(breaks)")) {
  on("warpbreaks", sprintf('cg.lm("%s ~ wool + tension", d)', inner), lm(paste(inner, "~ wool + tension"), d))
  undone <- switch(substr(inner, 1, 5), "I(1/b" = "inverse", "sqrt(" = "sqrt", substr(inner, 1, 5))
  answer <- summary(update(emmeans(m, "tension"), tran = undone), type = "response")
  ask('means(fit, "tension", back_transform=True)', data.frame(estimate = answer$response, SE = answer$SE))
}

on("insectsprays", 'cg.lm("count ~ spray", d)', lm(count ~ spray, d))
sprays <- emmeans(m, "spray")
ask('custom(fit, "poly")', contrast(sprays, "poly"))
ask('mean_differences(fit, alternative="greater")', summary(pairs(sprays), side = ">", adjust = "sidak", infer = TRUE))
ask('mean_differences(fit, margin=5, adjust="none")', test(pairs(sprays), delta = 5, adjust = "none")["p.value"])
ask('mean_differences(fit, margin=5, alternative="greater", adjust="none")',
    test(pairs(sprays), delta = 5, side = "noninferiority", adjust = "none")["p.value"])
set.seed(1)
ask('mean_differences(fit, reference="D", alternative="less")',
    summary(contrast(sprays, "trt.vs.ctrl", ref = 4), side = "<", adjust = "mvt", infer = TRUE)[c("p.value", "upper.CL")], 3e-3)
on("insectsprays", 'cg.lm("count ~ spray", d, vcov="welch")', oneway.test(count ~ spray, d))
ask('fit.anova()', data.frame(statistic = m$statistic, df_denominator = m$parameter[2], p.value = m$p.value))
tests <- combn(split(d$count, d$spray), 2, function(x) t.test(x[[1]], x[[2]]), simplify = FALSE)
t <- sapply(tests, `[[`, "statistic"); df <- sapply(tests, `[[`, "parameter")
ask('mean_differences(fit)', data.frame(t.ratio = t, df, p.value = ptukey(abs(t) * sqrt(2), 6, df, lower.tail = FALSE),
    upper.CL = (t + qtukey(0.95, 6, df) / sqrt(2)) * sapply(tests, `[[`, "stderr")), 1e-4)

on("prestige", 'cg.lm("prestige ~ type * log(income) + poly(education, 2)", d)',
   lm(prestige ~ type * log(income) + poly(education, 2), d <- na.omit(d)), 'd = d.dropna()')
trends <- emtrends(m, "type", "income", delta.var = 1e-3)
ask('slopes(fit, "income", "type")', trends, 1e-5)
ask('slope_differences(fit, "income", "type")', pairs(trends), 1e-4)
ask('slopes(fit, "education", by="education", at={"education": [8, 14]})',
    emtrends(m, "education", "education", at = list(education = c(8, 14)), delta.var = 1e-6), 1e-5)
ask('mean_differences(fit, "income", by="type", at={"income": [8000, 4000]})',
    pairs(emmeans(m, ~ income | type, at = list(income = c(8000, 4000)))))

on("birthwt", 'cg.glm("low ~ factor(race) * age + factor(smoke) * factor(ui) + log(lwt)", d, "binomial")',
   glm(low ~ factor(race) * age + factor(smoke) * factor(ui) + log(lwt), binomial, d, epsilon = 1e-14))
ask('log_odds(fit, "race", average="proportional")', emmeans(m, "race", weights = "proportional"), 1e-5)
ask('interactions(fit, ["smoke", "ui"])', contrast(emmeans(m, ~ smoke * ui), interaction = "pairwise", type = "response"), 1e-5)
ask('joint_tests(fit).to_frame().query("term != \'log(lwt)\'").sort_values("p_value")',
    subset(joint(m), term != "lwt")[order(subset(joint(m), term != "lwt")$p.value), "p.value", drop = FALSE], 1e-5)
effect <- function(x) data.frame(estimate = x$estimate, SE = x$std.error)
ask('slopes(fit, "lwt", average="observed")', effect(avg_slopes(m, variables = "lwt", numderiv = "richardson")), 1e-4)
ask('slopes(fit, "age", by="race", average="observed")',
    effect(avg_slopes(m, variables = "age", by = "race", numderiv = "richardson")), 1e-4)

on("ornstein", 'cg.glm("interlocks ~ nation + sector + log(assets)", d, "negative_binomial")',
   MASS::glm.nb(interlocks ~ nation + sector + log(assets), d, control = glm.control(1e-13, 100)))
ask('fit.tidy()', data.frame(estimate = coef(m), SE = sqrt(diag(vcov(m)))), 1e-5)
ask('fit.glance().to_frame().T', data.frame(theta = m$theta, aic = AIC(m), bic = BIC(m), deviance = deviance(m), null_deviance = m$null.deviance))
ask('rate_ratios(fit, "nation")', pairs(emmeans(m, "nation"), type = "response"), 1e-4)
smaller <- lapply(c(". ~ . - nation", ". ~ . - sector", ". ~ . - log(assets)"), update, object = m)
ask('fit.drop1()', data.frame(statistic = m$twologlik - sapply(smaller, `[[`, "twologlik"), aic = sapply(smaller, AIC)))
ask('fit.augment().head(9)', data.frame(pearson_residual = resid(m, "pearson"), deviance_residual = resid(m), standardized_residual = rstandard(m))[1:9, ], 1e-5)

on("ships", 'cg.glm("incidents ~ type + factor(year)", d, "poisson", offset="log(service)")',
   glm(incidents ~ type + factor(year) + offset(log(service)), poisson, d <- subset(d, service > 0), epsilon = 1e-14), 'd = d.query("service > 0")')
ask('rates(fit, "type", at={"service": 1000})', emmeans(m, "type", offset = log(1000), type = "response"), 1e-5)

for (weights in c("", "w")) {
  on("epil", sprintf('cg.lm("y ~ age + base + period", d, vcov={"CR2": "subject"}%s)', if (nzchar(weights)) ', weights="w"' else ""),
     lm_robust(y ~ age + base + period, d <- subset(d, subject <= 14 & subject + period > 3), weights = if (nzchar(weights)) period + subject %% 3, clusters = subject),
     'd = d.query("subject <= 14 and subject + period > 3").eval("w = period + subject % 3")')
  ask('fit.tidy()', data.frame(estimate = coef(m), SE = m$std.error, df = m$df, p.value = m$p.value, lower.CL = m$conf.low))
}

# Each mother nurses the litters of one genotype only, and the litters' rows are uneven.
nested <- 'd = d.assign(nurse=d["Litter"] + d["Mother"], half=(d.index % 2).map(str)).query("nurse != \'AB\'")'
nest <- function(d) droplevels(subset(transform(d, nurse = factor(paste0(Litter, Mother)), half = factor((seq_len(nrow(d)) - 1) %% 2)), nurse != "AB"))
for (right in c("Litter / nurse + half", "Litter + nurse + half", "Litter / Mother + half")) {
  on("genotype", sprintf('cg.lm("Wt ~ %s", d)', right), lm(paste("Wt ~", right), d <- nest(d)), nested)
  ask('means(fit, "Litter")', emmeans(m, "Litter"))
  ask('means(fit, "half")', emmeans(m, "half"))
  ask('mean_differences(fit, "Litter")', pairs(emmeans(m, "Litter")), 1e-4)
}
on("genotype", 'cg.lm("Wt ~ Litter / nurse + half", d)', lm(Wt ~ Litter / nurse + half, d <- nest(d)), nested)
ask('means(fit, "nurse", by="Litter")', emmeans(m, ~ nurse | Litter))
ask('mean_differences(fit, "nurse", by="Litter")', pairs(emmeans(m, ~ nurse | Litter)), 1e-4)
ask('joint_tests(fit)', joint(m))

write_calls("tests/fixtures/follow_ups.json")
