# Rscript peers.R WORK LIBRARY REPEATS ROWS COVARIATES INTERCEPT SIZE prints the seconds for one.
suppressMessages({library(fastglm); library(MASS)})
given <- commandArgs(TRUE)
work <- given[1]; fast <- given[2] == "fastglm"
repeats <- as.numeric(given[3]); rows <- as.numeric(given[4]); covariates <- as.numeric(given[5])
coefficients <- c(as.numeric(given[6]), 0.4, -0.3, 0.2, rep(0, covariates - 3))
size <- as.numeric(given[7])
family <- poisson()
set.seed(1)

draw <- function() {
  x <- cbind(1, matrix(rnorm(rows * covariates), rows))
  mean <- exp(drop(x %*% coefficients))
  list(x = x, y = if (is.finite(size)) rnbinom(rows, size = size, mu = mean) else rpois(rows, mean))
}
fit_poisson <- function(s) {
  if (fast) fastglmPure(s$x, s$y, family, method = 2) else glm.fit(s$x, s$y, family = family)
}
fit_negbin <- function(s) if (fast) fastglm_nb(s$x, s$y) else glm.nb(s$y ~ 0 + s$x)
one_replicate <- function() {
  samples <- list(draw(), draw())
  fits <- list(fit_poisson(samples[[1]]), fit_negbin(samples[[1]]))
  for (fit in fits) for (s in samples) {
    mean <- exp(drop(s$x %*% fit$coefficients))
    end <- function(p) if (is.null(fit$theta)) qpois(p, mean) else qnbinom(p, fit$theta, mu = mean)
    lower <- end(0.025); upper <- end(0.975)
    c(sum(lower <= s$y & s$y <= upper), sum(upper - lower))
  }
}

data <- if (work != "study") replicate(repeats, draw(), simplify = FALSE)
fit <- if (work == "poisson") fit_poisson else fit_negbin
run <- function() for (i in seq_len(repeats)) {
  if (work == "study") try(one_replicate(), silent = TRUE) else fit(data[[i]])
}
cat(min(replicate(if (repeats > 1) 2 else 1, system.time(suppressWarnings(run()))[3])) / repeats)
