# Rscript solving.R SECONDS searches that long for the rows at which a trial has 90% power. It prints
# the seconds taken, the rows, and their 95% interval.
suppressMessages({library(SimDesign); library(MASS)})
set.seed(1)

generate <- function(condition, fixed_objects) {
  arm <- rep_len(0:1, condition$n)
  data.frame(arm, y = rnbinom(condition$n, size = 2, mu = 5 * 0.7^arm))
}
analyse <- function(condition, dat, fixed_objects) {
  fit <- suppressWarnings(glm.nb(y ~ arm, dat))
  c(rejected = as.numeric(abs(coef(fit)[[2]]) > qnorm(0.975) * sqrt(vcov(fit)[2, 2])))
}
summarise <- function(condition, results, fixed_objects) colMeans(as.matrix(results))

seconds <- system.time(solved <- SimSolve(
  createDesign(n = NA), c(20, 1000), 0.9, generate, analyse, summarise,
  wait.time = sprintf("%d:%02d", as.integer(commandArgs(TRUE)) %/% 60, as.integer(commandArgs(TRUE)) %% 60),
  save = FALSE, verbose = FALSE
))[[3]]
cat(seconds, solved$n, summary(solved)$predCIs_root)
