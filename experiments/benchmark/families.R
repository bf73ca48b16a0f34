# Rscript families.R FILE FAMILY TERMS PART ZERO_TERMS prints each library and its seconds for one fit.
suppressMessages({library(pscl); library(glmmTMB)})
given <- commandArgs(TRUE)
sets <- split(data <- read.csv(given[1]), data$set)
family <- given[2]; part <- given[4]
counts <- as.formula(paste("y ~", given[3]))
zeros <- as.formula(paste("~", given[5]))
both <- as.formula(paste("y ~", given[3], "|", given[5]))

theirs <- switch(family, poisson = poisson, nb1 = nbinom1, negbin = nbinom2)
if (part == "hurdle") theirs <- truncated_nbinom2
fitters <- list(glmmTMB = function(set) glmmTMB(counts, set, theirs, ziformula = zeros))
if (part != "none") {
  two_part <- if (part == "hurdle") hurdle else zeroinfl
  fitters$pscl <- function(set) two_part(both, set, dist = family)
}
for (name in names(fitters)) {
  fit_all <- function(some) for (set in some) suppressWarnings(try(fitters[[name]](set), TRUE))
  fit_all(list(head(sets[[1]], 60)))
  laps <- replicate(if (nrow(data) < 2000) 2 else 1, system.time(fit_all(sets))[3])
  cat(name, min(laps) / length(sets), "")
}
