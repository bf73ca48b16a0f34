# Rscript mixed.R FILE FAMILY TERMS prints each library and its seconds for one fit.
suppressMessages({library(lme4); library(glmmTMB)})
given <- commandArgs(TRUE)
data <- read.csv(given[1])
data$cluster <- factor(data$cluster)
sets <- split(data, data$set)
model <- as.formula(paste("y ~", given[3]))

fitters <- if (given[2] == "poisson") {
  list(lme4 = function(set) glmer(model, set, poisson),
       glmmTMB = function(set) glmmTMB(model, set, poisson))
} else {
  list(lme4 = function(set) glmer.nb(model, set),
       glmmTMB = function(set) glmmTMB(model, set, nbinom2))
}
for (name in names(fitters)) {
  fit_all <- function(some) for (set in some) suppressMessages(suppressWarnings(try(fitters[[name]](set), TRUE)))
  # glmer.nb is far the slowest, so a few fits are enough to show it.
  some <- if (name == "lme4" && given[2] != "poisson") head(sets, 3) else sets
  fit_all(list(head(sets[[1]], 60)))
  laps <- replicate(if (nrow(sets[[1]]) < 100) 2 else 1, system.time(fit_all(some))[3])
  cat(name, min(laps) / length(some), "")
}
