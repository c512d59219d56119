# Reference values for tests/groups, on data sets that ship with R and MASS.
# From the repository root: Rscript tests/r/groups.R
library(rpart)

sets <- list(
  swiss = swiss,
  iris = iris,
  air = na.omit(airquality),
  cars = MASS::Cars93[c("Price", "Type", "DriveTrain", "Origin", "Horsepower", "Weight")],
  breaks = transform(warpbreaks, tension = as.character(tension)),
  esoph = esoph,
  births = MASS::birthwt,
  insurance = MASS::Insurance,
  ships = subset(MASS::ships, service > 0)
)
sets$esoph$share <- with(esoph, ncases / (ncases + ncontrols))
plain <- function(x) if (is.factor(x)) as.character(x) else x

tree <- function(data, formula, max_depth, min_leaf, cp) {
  fit <- rpart(as.formula(formula), sets[[data]], method = "anova",
               maxdepth = max_depth, minbucket = min_leaf, cp = cp, xval = 0)
  frame <- fit$frame
  leaves <- which(frame$var == "<leaf>")
  list(data = data, formula = formula,
       options = list(max_depth = max_depth, min_leaf = min_leaf, cp = cp),
       node = I(as.integer(rownames(frame))), n = I(frame$n), deviance = I(frame$dev),
       mean = I(frame$yval), split = I(labels(fit, digits = 7, minlength = 0)),
       labels = match(fit$where, leaves))
}
formulas <- c(
  swiss = "Fertility ~ .", iris = "Sepal.Length ~ .", air = "Ozone ~ Solar.R + Wind + Temp",
  cars = "Price ~ Type + DriveTrain + Origin + Weight", breaks = "breaks ~ wool + tension",
  esoph = "share ~ agegp + alcgp + tobgp", births = "bwt ~ age + lwt + factor(race) + smoke"
)
trees <- list()
for (data in names(formulas)) {
  for (o in list(c(3, 10, 0.01), c(6, 4, 0.02), c(30, 5, 0))) {
    trees[[length(trees) + 1]] <- tree(data, formulas[[data]], o[1], o[2], o[3])
  }
}

# Trees as a model's formula grows them. Weights are not whole, so each row is one observation.
model_tree <- function(data, response, inputs, family, offset, weights, min_leaf, cp) {
  rows <- as.data.frame(lapply(sets[[data]], plain))
  rows$o <- offset
  rows$w <- weights
  fit <- rpart(reformulate(c(inputs, "offset(o)"), response), rows, weights = w,
               method = if (family == "poisson") "poisson" else "anova",
               maxdepth = 4, minbucket = min_leaf, cp = cp, xval = 0)
  frame <- fit$frame
  list(data = data, inputs = inputs, family = family, y = rows[[response]], offset = rows$o,
       weights = rows$w, options = list(max_depth = 4, min_leaf = min_leaf, cp = cp),
       node = I(as.integer(rownames(frame))), n = I(frame$n), deviance = I(frame$dev),
       mean = I(frame$yval))
}
rating <- c("District", "Group", "Age")
holders <- log(sets$insurance$Holders)
model_trees <- list(
  model_tree("insurance", "Claims", rating, "poisson", holders, 1, 4, 0.01),
  model_tree("insurance", "Claims", rating, "poisson", holders, 0.5 + 1:64 %% 3, 2, 0.002),
  model_tree("ships", "incidents", c("type", "year", "period"), "poisson",
             log(sets$ships$service), 1, 3, 0.01),
  model_tree("breaks", "breaks", c("wool", "tension"), "poisson", 0, 1, 5, 0.01),
  model_tree("swiss", "Fertility", c("Education", "Catholic"), "gaussian",
             swiss$Agriculture / 5, swiss$Examination / 7, 4, 0.01),
  model_tree("cars", "Price", c("Type", "DriveTrain", "Weight"), "gaussian",
             0, sets$cars$Horsepower / 100, 5, 0.005)
)

z <- scale(swiss)
hierarchy <- function(linkage, metric) {
  d <- if (metric == "correlation") as.dist(1 - cor(t(z))) else dist(z, metric)
  fit <- hclust(d, if (linkage == "ward") "ward.D2" else linkage)
  height <- mean(tail(fit$height, 6)[1:2])
  list(linkage = linkage, metric = metric, heights = fit$height, four = unname(cutree(fit, 4)),
       height = height, at_height = unname(cutree(fit, h = height)))
}
hierarchies <- list(hierarchy("ward", "euclidean"))
for (linkage in c("complete", "average", "single")) {
  for (metric in c("euclidean", "manhattan", "correlation")) {
    hierarchies[[length(hierarchies) + 1]] <- hierarchy(linkage, metric)
  }
}

silhouette <- function(labels) {
  d <- as.matrix(dist(z))
  mean(sapply(seq_along(labels), function(i) {
    to <- tapply(d[i, -i], labels[-i], mean)
    own <- to[[labels[i]]]
    other <- min(to[-labels[i]])
    (other - own) / max(other, own)
  }))
}
set.seed(1)
means <- lapply(2:4, function(k) {
  fit <- kmeans(z, k, nstart = 200)
  list(k = k, wss = fit$tot.withinss, labels = unname(fit$cluster),
       silhouette = silhouette(fit$cluster))
})

odd <- seq(1, 150, 2)
known <- scale(iris[odd, 1:4])
new <- scale(iris[-odd, 1:4], attr(known, "scaled:center"), attr(known, "scaled:scale"))
votes <- class::knn(known, new, iris$Species[odd], k = 5, prob = TRUE)

jsonlite::write_json(
  list(data = lapply(sets, function(set) lapply(set, plain)),
       ordered = lapply(Filter(is.ordered, esoph), levels),
       trees = trees, model_trees = model_trees, hierarchies = hierarchies, kmeans = means,
       knn = list(labels = as.character(votes), share = attr(votes, "prob"))),
  "tests/fixtures/groups.json", auto_unbox = TRUE, digits = 12
)
