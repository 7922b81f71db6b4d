# Simulates small inputs and records what metafor, sva and survival make of them: Rscript make.R
suppressMessages({ library(metafor); library(sva); library(survival) })
set.seed(1)
save_table <- function(table, name) write.table(table, name, sep = "\t", quote = FALSE, row.names = FALSE, na = "")

sizes <- c(a = 14, b = 24, c = 10, d = 18, e = 30)
genes <- 24
study <- rep(names(sizes), sizes)
class <- unlist(lapply(sizes, function(n) rep(c("case", "control"), c(n %/% 3 + 1, n - n %/% 3 - 1))))
time <- round(rexp(length(study)) * 20) + 1
event <- rbinom(length(study), 1, 0.8)
values <- do.call(cbind, lapply(names(sizes), function(name) {
  effect <- seq(-1, 2, length.out = genes) + rnorm(genes) * rep(c(0, 0.5, 1.5), length.out = genes)
  noise <- matrix(rnorm(genes * sizes[name]), genes)
  (noise + outer(effect, class[study == name] == "case")) * runif(genes, 0.5, 2) + rnorm(genes, 8)
}))
values <- round(values * 256) / 256  # exact in single precision
complete <- values
values[sample(length(values), 25)] <- NA
values[1:4, study == "c"] <- NA
values[1:2, study %in% c("a", "d")] <- NA
rownames(values) <- rownames(complete) <- sprintf("G%02d", seq_len(genes))
save_table(data.frame(study, class, time, event, t(values)), "samples.tsv")

fits <- list()
for (gene in rownames(values)) {
  own <- Filter(function(name) any(!is.na(values[gene, study == name])), names(sizes))
  smd <- do.call(rbind, lapply(own, function(name) {
    groups <- lapply(split(values[gene, study == name], class[study == name]), na.omit)
    escalc("SMD", m1i = mean(groups$case), m2i = mean(groups$control), sd1i = sd(groups$case),
           sd2i = sd(groups$control), n1i = length(groups$case), n2i = length(groups$control))
  }))
  hazard <- do.call(rbind, lapply(own, function(name) {
    x <- values[gene, study == name]
    fit <- coxph(Surv(time[study == name], event[study == name]) ~ scale(x))
    data.frame(yi = coef(fit), vi = vcov(fit)[1])
  }))
  cases <- list(
    reml = list(smd, "REML", "adhoc"), wald = list(smd, "REML", "z"), dl = list(smd, "DL", "adhoc"),
    fixed = list(smd, "EE", "z"), hazard = list(hazard, "REML", "adhoc")
  )
  for (case in names(cases)) {
    given <- cases[[case]]
    fit <- rma(given[[1]]$yi, given[[1]]$vi, method = given[[2]], test = given[[3]], control = list(threshold = 1e-10))
    fits[[length(fits) + 1]] <- data.frame(
      case, gene, effect = fit$b[1], standard_error = fit$se, effect_low = fit$ci.lb, effect_high = fit$ci.ub, p = fit$pval,
      tau2 = fit$tau2, i2 = fit$I2 / 100, cochran_q = fit$QE, p_heterogeneity = fit$QEp,
      effect_without_last = leave1out(fit)$estimate[fit$k]
    )
  }
}
save_table(format(do.call(rbind, fits), digits = 9, trim = TRUE), "metafor.tsv")

kept <- study %in% c("a", "b", "c")
complete[3, study == "c"] <- 5
gaps <- complete
gaps[cbind(c(5, 6, 6, 20), c(2, 20, 41, 7))] <- NA
combat <- function(x, ...) t(suppressMessages(ComBat(x[, kept], study[kept], ...)))
versions <- list(
  input = t(complete[, kept]), pooled = combat(complete), reference = combat(complete, ref.batch = "b"),
  input_gaps = t(gaps[-3, kept]), pooled_gaps = combat(gaps[-3, ]), reference_gaps = combat(gaps[-3, ], ref.batch = "b")
)
for (name in names(versions)) {
  digits <- if (startsWith(name, "input")) 8 else 5
  save_table(data.frame(study = study[kept], round(versions[[name]], digits)), paste0("combat_", name, ".tsv"))
}
