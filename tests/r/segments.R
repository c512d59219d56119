# Reference values for mixed inputs, stability, class trees and typing tools, on data from MASS.
# From the repository root: Rscript tests/r/segments.R
suppressMessages({library(cluster); library(fpc); library(rpart); library(flexmix); library(mclust)})
invisible(Sys.setlocale("LC_COLLATE", "C"))  # levels in the order of Python's sort

survey <- MASS::survey[c("Sex", "Wr.Hnd", "Fold", "Pulse", "Clap", "Exer", "Smoke", "Height", "Age")]
survey$Exer <- ordered(survey$Exer, c("None", "Some", "Freq"))
survey$Smoke <- ordered(survey$Smoke, c("Never", "Occas", "Regul", "Heavy"))
whole <- na.omit(survey)
cars <- MASS::Cars93[c("Type", "AirBags", "DriveTrain", "Origin", "Cylinders", "Price", "Weight")]
sets <- list(survey = survey, cars = cars, iris = iris, glass = MASS::fgl, births = MASS::birthwt,
             insurance = MASS::Insurance)
plain <- function(x) if (is.factor(x)) as.character(x) else x

multipliers <- c(2, 1, 1, 0.5, 1, 1, 3, 1, 1)
gower <- list(
  first = as.matrix(daisy(survey, "gower"))[1:15, 1:15],
  heights = hclust(daisy(survey, "gower"), "average")$height,
  weighted = hclust(daisy(survey, "gower", weights = multipliers), "complete")$height,
  multipliers = setNames(as.list(multipliers), names(survey))
)
three <- cutree(hclust(daisy(survey, "gower"), "complete"), 3)
gower$silhouettes <- silhouette(three, daisy(survey, "gower"))[, "sil_width"]

coordinates <- function(x) {
  if (is.ordered(x) || !is.factor(x)) return(scale(as.numeric(x)))
  indicators <- model.matrix(~ 0 + x)
  indicators / sqrt(sum(apply(indicators, 2, var)))
}
z <- do.call(cbind, lapply(whole, coordinates))
set.seed(1)
numbers <- scale(survey[c("Wr.Hnd", "Pulse", "Height", "Age")])
shares <- (0.5 + seq_len(nrow(z)) %% 7 / 3)
shares <- shares / mean(shares)
raw <- as.matrix(whole[c("Wr.Hnd", "Pulse", "Height", "Age")])
mixed <- list(
  ward = hclust(dist(z), "ward.D2")$height,
  wss = kmeans(z, 3, nstart = 300)$tot.withinss,
  incomplete = hclust(dist(numbers), "ward.D2")$height,
  shares = shares,
  weighted_average = hclust(dist(raw), "average", members = shares)$height,
  weighted_ward = hclust(
    as.dist(as.matrix(dist(raw)) * sqrt(2 * outer(shares, shares) / outer(shares, shares, "+"))),
    "ward.D2", members = shares
  )$height
)

# clusterboot draws nothing but its resamples, so the same seed gives them again.
boot <- function(B) clusterboot(z, B, clustermethod = hclustCBI, method = "ward.D2", k = 4,
                                scaling = FALSE, seed = 2, count = FALSE)
few <- boot(5)
set.seed(2)
drawn <- t(replicate(5, tabulate(unique(sample(nrow(z), nrow(z), replace = TRUE)), nrow(z))))
stability <- list(labels = few$partition, drawn = drawn, jaccards = t(few$bootresult),
                  means = boot(1000)$bootmean)

set.seed(3)
ward <- function(x, k) list(cluster = cutree(hclust(dist(x), "ward.D2"), k))
gap <- clusGap(scale(iris[1:4]), ward, 5, B = 500, d.power = 2, verbose = FALSE)$Tab

answers <- with(MASS::birthwt, cbind(low, smoke, ht, ui, white = race == 1, seen = ftv > 0))
classes <- stepFlexmix(answers ~ 1, k = 2, nrep = 30, model = FLXMCmvbinary(), verbose = FALSE,
                       control = list(tolerance = 1e-12, iter.max = 5000))
gaussian <- Mclust(iris[1:4], 2, "VVV", verbose = FALSE)
mixtures <- list(classes = BIC(classes), gaussian = -gaussian$bic)

tree <- function(data, formula, min_leaf, cp, method = "class", weights = NULL, ...) {
  rows <- sets[[data]]
  rows$w <- if (is.null(weights)) 1 else weights
  if (data == "insurance") rows <- as.data.frame(lapply(rows, plain))
  if (data == "cars") rows[1:5] <- lapply(rows[1:5], function(x) factor(as.character(x)))
  if (data == "glass") rows$type <- factor(as.character(rows$type))
  fit <- rpart(as.formula(formula), rows, weights = w, method = method, maxdepth = 4,
               minbucket = min_leaf, cp = cp, xval = 0, ...)
  frame <- fit$frame
  list(data = data, formula = formula, weights = rows$w,
       options = list(max_depth = 4, min_leaf = min_leaf, cp = cp, method = method),
       node = I(as.integer(rownames(frame))), n = I(frame$n), deviance = I(frame$dev),
       outcome = I(if (method == "class") attr(fit, "ylevels")[frame$yval] else frame$yval))
}
glass <- "type ~ RI + Na + Mg + Al + Si + K + Ca + Ba + Fe"
trees <- list(
  tree("iris", "Species ~ Sepal.Length + Sepal.Width", 5, 0.01),
  tree("glass", glass, 7, 0.01),
  tree("glass", glass, 10, 0, weights = 0.5 + 1:214 %% 4),
  tree("cars", "AirBags ~ Type + DriveTrain + Origin + Cylinders", 4, 0.01),
  tree("cars", "Type ~ Cylinders + AirBags + Price", 5, 0),
  tree("cars", "Origin ~ Type + Cylinders + Weight", 5, 0.01),
  tree("births", "bwt ~ age + lwt + smoke", 10, 0.01, "anova", 1 + 1:189 %% 3),
  tree("insurance", "Claims ~ District + Group + Age + offset(log(Holders))", 4, 0.01, "poisson")
)
incomplete <- rpart(Wr.Hnd ~ Height + Pulse, survey, maxdepth = 1, minbucket = 10, xval = 0,
                    maxsurrogate = 0)$splits[1, "index"]

fit <- MASS::lda(Exer ~ Height + Fold + as.numeric(Smoke), whole)
lda <- list(posterior = predict(fit)$posterior[1:20, ])

jsonlite::write_json(
  list(data = lapply(sets, function(set) lapply(set, plain)),
       ordered = lapply(Filter(is.ordered, survey), levels), gower = gower, mixed = mixed,
       stability = stability, gap = list(gap = gap[, "gap"], se = gap[, "SE.sim"]),
       mixtures = mixtures, trees = trees, incomplete_cut = incomplete, lda = lda),
  "tests/fixtures/segments.json", auto_unbox = TRUE, digits = 12, na = "null"
)
