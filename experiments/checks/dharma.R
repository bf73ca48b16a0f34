# DHARMa's p-values, with its defaults, for each data set in the file named first.
suppressMessages({library(MASS); library(DHARMa)})
set.seed(1)
sets <- read.csv(commandArgs(TRUE)[1])
one <- function(d) {
  formula <- y ~ x + z + g + offset(log(years))
  fit <- if (d$family[1] == "poisson") glm(formula, poisson, d) else suppressWarnings(glm.nb(formula, d))
  r <- simulateResiduals(fit)
  dispersion <- testDispersion(r, plot = FALSE)$p.value
  zeros <- testZeroInflation(r, plot = FALSE)$p.value
  serial <- if (d$kind[1] == "serial") testTemporalAutocorrelation(r, d$day, plot = FALSE)$p.value else NA
  any <- min(dispersion, zeros, suppressWarnings(testUniformity(r, plot = FALSE)$p.value))
  p <- c(none = any, serial = serial, overdispersion = dispersion, underdispersion = dispersion, zeros = zeros)
  data.frame(kind = d$kind[1], p = p[[d$kind[1]]])
}
write.csv(do.call(rbind, lapply(split(sets, sets$set), one)), stdout(), row.names = FALSE)
