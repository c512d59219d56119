# Data files as R writes them. From the repository root: Rscript tests/r/files.R
people <- data.frame(
  dose = factor(c("low", "high", NA, "low"), levels = c("low", "none", "high")),
  city = c("Z\u00fcrich", "None", NA, "Oslo"),
  count = c(1L, 2L, 3L, 4L),
  visits = c(1L, NA, 3L, 4L),
  y = c(1.5, NA, -3, 4e10),
  insured = c(TRUE, FALSE, TRUE, FALSE),
  smoker = c(TRUE, NA, FALSE, FALSE),
  day = as.Date(c("2024-01-31", NA, "1969-12-31", "2000-02-29")),
  seen = as.POSIXct(c("2024-01-31 12:00", NA, "2024-07-01 08:30", NA), tz = "Europe/Oslo")
)
class(people) <- c("tbl_df", "tbl", "data.frame")
saveRDS(people, "tests/fixtures/people.rds")
saveRDS(data.frame(y = c(a = 1, b = 2)), "tests/fixtures/named_rows.rds", compress = "xz")
saveRDS(list(1, "a"), "tests/fixtures/list.rds")
seed <- 7
visits <- data.frame(site = factor(c("b", "a"), c("b", "a")), y = c(0.5, NA))
sites <- data.frame(site = c("a", "b"), beds = c(12L, 30L))
save(seed, visits, sites, file = "tests/fixtures/workspace.RData", compress = "bzip2")
save(sites, file = "tests/fixtures/workspace_ascii.RData", ascii = TRUE)

# Columns that R stores by their recipe. Each `_expanded` twin holds R's own spelling of the values.
doubles <- c(0.1 + 0.2, NA, 1e5, 1 / 3, -Inf, 123456.7, 1e-4, 1e15, 0.00012, 1e5 + 1)
integers <- c(1L, NA, 100000L, -7L, 1000000000L, 0L, 10L, 1200000L, 5L, 5L)
expanded <- function(x) vapply(x, function(one) as.character(one)[[1]], "")
saveRDS(
  list2DF(list(
    down = 2022:2013, up = -2:7,
    doubles = as.character(doubles), doubles_expanded = expanded(doubles),
    integers = as.character(integers), integers_expanded = expanded(integers)
  )),
  "tests/fixtures/compact.rds"
)

classes <- data.frame(y = c(a = 1, b = 2, c = 6), y = 4:6, check.names = FALSE)
classes$z <- scale(c(1, 2, 3))
classes$gap <- addNA(factor(c("u", NA, "v")))
classes$country <- addNA(factor(c("NA", NA, "ZA")))
classes$grade <- ordered(c("low", "high", NA), c("low", "high"))
classes$clock <- as.POSIXlt(c("2024-01-31 12:00:30", NA, "2024-07-01 08:30:00"), tz = "Europe/Oslo")
classes$until <- as.Date(c("9999-12-31", NA, "1600-02-29"))
classes$wait <- as.difftime(c(1.5, NA, 3), units = "days")
classes$id <- bit64::as.integer64(c("9007199254740993", NA, "1"))
classes$answer <- haven::labelled_spss(
  c(2, 9, 1), c(Yes = 1, No = 2, Refused = 9), na_values = 9
)
classes$income <- haven::labelled_spss(c(1500, -1, 2500.5), c(Unknown = -1), na_range = c(-9, -1))
classes$sex <- haven::labelled(c("m", "f", NA), c(Male = "m", Female = "f"))
classes$trials <- cbind(won = 1:3, lost = 4:6)
classes$pair <- matrix(c(1.5, 2, 3, 4, 5, 6), 3)
classes$inner <- data.frame(k = c("p", "q", "r"))
saveRDS(classes, "tests/fixtures/classes.rds")

unknown <- data.table::data.table(y = c(1, 2), visits = list(1:2, 3))
unknown$length <- structure(c(2.5, 3), class = "furlongs")
unknown$stay <- lubridate::days(1:2)
saveRDS(unknown, "tests/fixtures/unknown_classes.rds")
