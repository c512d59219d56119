# Times `work`, an R expression on the data `d`, and returns `values`, an expression on its `result`.
folder <- commandArgs(TRUE)[1]
request <- jsonlite::read_json(file.path(folder, "request.json"), simplifyVector = TRUE)
d <- data.table::fread(file.path(folder, "data.csv"), data.table = FALSE, stringsAsFactors = TRUE)
eval(parse(text = request$setup))
work <- parse(text = request$work)
times <- c()
while (length(times) < 20 && sum(times) < 3) {
  start <- Sys.time()
  result <- eval(work)
  times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
}
answer <- list(seconds = min(times), values = unname(eval(parse(text = request$values))))
jsonlite::write_json(answer, file.path(folder, "answer.json"), auto_unbox = TRUE, digits = NA, na = "null")
