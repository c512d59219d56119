# Writes tests/fixtures/transformations.json: back-transformed means and ratios from emmeans.
# Run from the repository's root: Rscript tests/r/transformations.R
source("tests/r/calls.R")

# `link` describes the transformation to emmeans where it cannot read it from the formula.
record_means <- function(response, link = NULL) {
  formula <- paste(response, "~ wool + tension")
  on("warpbreaks", sprintf('cg.lm("%s", d)', formula), eval(bquote(lm(.(as.formula(formula)), d))),
     'd = d.eval("p = breaks / 80")', function(d) transform(d, p = breaks / 80))
  grid <- if (is.null(link)) ref_grid(m) else update(ref_grid(m), tran = link, tran.mult = 1)
  means <<- emmeans(grid, "tension", type = "response")
  table <- summary(means)
  # emmeans leaves the limits of a decreasing transformation in reverse order.
  ask('means(fit, "tension", back_transform=True)', data.frame(
    estimate = table$response, SE = table$SE,
    lower.CL = pmin(table$lower.CL, table$upper.CL), upper.CL = pmax(table$lower.CL, table$upper.CL)
  ))
  ask('mean_differences(fit, "tension", back_transform=True, method="wald", adjust="none")',
      pairs(regrid(means), adjust = "none"))
}

for (response in c("100 * log(breaks)", "log2(breaks)")) {
  record_means(response)
  ask('mean_ratios(fit, "tension", adjust="none")',
      pairs(emmeans(lm(log(breaks) ~ wool + tension, d), "tension"), type = "response", adjust = "none"))
}
for (response in c("log(breaks + 1)", "2 * sqrt(breaks + 0.5)", "scale(breaks)", "asin(sqrt(p))")) {
  record_means(response)
}
record_means("log(breaks + 2, 3)", make.tran("genlog", alpha = 2, beta = 3))
record_means("I((breaks^0.3 - 1) / 0.3)", make.tran("boxcox", 0.3))
record_means("I(breaks^-0.5)", make.tran("power", -0.5))
record_means("qlogis(p)", make.link("logit"))
record_means("log(p / (1 - p))", make.link("logit"))
record_means("qnorm(p)", make.link("probit"))
record_means("log(-log(1 - p))", make.link("cloglog"))
record_means("I(-1000 / breaks)", list(
  linkfun = function(mu) -1000 / mu, linkinv = function(eta) -1000 / eta,
  mu.eta = function(eta) 1000 / eta^2, valideta = function(eta) TRUE, name = "speed"
))

write_calls("tests/fixtures/transformations.json")
