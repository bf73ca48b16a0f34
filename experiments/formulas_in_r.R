# Poisson forecasts of the last rows, from the others, for each formula. See formulas_in_r.py.
library(splines)
paths <- commandArgs(trailingOnly = TRUE)
rows <- read.csv(paths[1], stringsAsFactors = TRUE)
train <- rows[!is.na(rows$y), ]
new <- rows[is.na(rows$y), ]

answer <- function(text) {
  frame <- model.frame(as.formula(text), train)
  labelled <- lapply(Filter(function(x) is.factor(x) || is.logical(x), frame), factor)
  every_level <- if (length(labelled)) lapply(labelled, contrasts, contrasts = FALSE)
  x <- model.matrix(terms(frame), frame)
  rank <- qr(x)$rank
  status <- if (!ncol(x)) "empty" else if (rank < ncol(x)) "aliased" else "ok"
  # In x:g + g:h and the like, R's contrasts lose columns that patsy's keep. Indicators keep them.
  narrower <- rank < qr(model.matrix(terms(frame), frame, every_level))$rank
  fit <- glm(as.formula(text), poisson, train, contrasts = if (narrower) every_level, maxit = 100)
  c(if (narrower) "narrower" else status, signif(predict(fit, new), 8))
}

for (text in readLines(paths[2])) {
  cat(suppressWarnings(answer(text)), "\n")
}
