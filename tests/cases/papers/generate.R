# Rscript generate.R, in this folder: writes data/ and answers.json.
suppressMessages({library(survival); library(rms); library(jsonlite)})
dir.create("data", showWarnings = FALSE)
keep <- function(d, name) write.csv(d, file.path("data", name), row.names = FALSE, na = "", quote = FALSE)

# A risk-factor paper
fl <- with(flchain, data.frame(death, age, sex, flc = kappa + lambda, creatinine, mgus))
keep(fl, "flchain.csv")
d <- na.omit(fl)
m <- glm(death ~ rcs(age, c(52, 60, 68, 84)) + sex + log(flc) + creatinine + mgus, binomial, d,
         control = list(epsilon = 1e-13))
by_class <- function(x) sapply(split(x, fl$death), quantile, c(0.5, 0.25, 0.75), na.rm = TRUE)
describe <- list(
  creatinine = t(by_class(fl$creatinine)), missing = tapply(is.na(fl$creatinine), fl$death, sum),
  p_creatinine = kruskal.test(creatinine ~ death, fl)$p.value,
  p_sex = chisq.test(fl$sex, fl$death, correct = FALSE)$p.value)
decile <- cut(fitted(m), quantile(fitted(m), 0:10 / 10), include.lowest = TRUE)
observed <- rowsum(cbind(d$death, 1 - d$death), decile)
expected <- rowsum(cbind(fitted(m), 1 - fitted(m)), decile)
hl <- sum((observed - expected)^2 / expected)
l <- lrm(formula(m), d)
goodness <- list(
  chi2 = l$stats[["Model L.R."]], df = l$stats[["d.f."]], nagelkerke_r2 = l$stats[["R2"]],
  cox_snell_r2 = 1 - exp((m$deviance - m$null.deviance) / nrow(d)),
  hosmer_lemeshow_chi2 = hl, hosmer_lemeshow_p_value = pchisq(hl, 8, lower.tail = FALSE))
mean_risk <- function(b, level) {
  X <- model.matrix(m); X[, "sexM"] <- level; mean(plogis(X %*% b))
}
delta <- function(f, back) {
  g <- numDeriv::grad(f, coef(m))
  back(f(coef(m)) + c(0, -1, 1) * qnorm(0.975) * sqrt(drop(g %*% vcov(m) %*% g)))
}
risks <- list(
  risk = delta(function(b) qlogis(mean_risk(b, 1)), plogis),
  difference = delta(function(b) mean_risk(b, 1) - mean_risk(b, 0), identity),
  ratio = delta(function(b) log(mean_risk(b, 1) / mean_risk(b, 0)), exp))
d$old <- d$age >= 70
apart <- update(m, . ~ . - sex + old / sex, data = d)
rows <- c("oldFALSE:sexM", "oldTRUE:sexM")
subgroups <- list(
  odds_ratios = exp(cbind(coef(apart), confint.default(apart))[rows, ]),
  interaction_p = anova(update(m, . ~ . + old, data = d), apart, test = "LRT")[2, "Pr(>Chi)"])
at <- function(age) rcspline.eval(age, c(52, 60, 68, 84), inclx = TRUE)
w <- drop(at(80) - at(60))
contrast <- exp(sum(w * coef(m)[2:4]) + c(0, -1, 1) * qnorm(0.975) * sqrt(drop(w %*% vcov(m)[2:4, 2:4] %*% w)))
overall <- drop1(m, test = "LRT")[c("sex", "creatinine", "mgus"), "Pr(>Chi)"]

# A prediction model: recurrence or death within three years, among those followed that long
cohort <- function(d, days, event, size) {
  known <- event == 1 | days >= 1096
  data.frame(relapse = as.integer(event == 1 & days < 1096), age = d$age, size, nodes = d$nodes,
             grade3 = as.integer(d$grade == 3), pgr = d$pgr, hormon = d$hormon)[known, ]
}
sizes <- c("small", "medium", "large")
first <- with(rotterdam, cohort(rotterdam, ifelse(recur == 1, rtime, dtime), pmax(recur, death), sizes[size]))
second <- with(gbsg, cohort(gbsg, rfstime, status, sizes[cut(size, c(0, 20, 50, Inf))]))
keep(first, "rotterdam.csv"); keep(second, "gbsg.csv")
full <- glm(relapse ~ age + size + log1p(nodes) + grade3 + log1p(pgr) + hormon, binomial, first,
            control = list(epsilon = 1e-13))
y <- second$relapse; score <- predict(full, second); p <- plogis(score)
other <- predict(update(full, . ~ size + log1p(nodes)), second)
wilson <- function(hit) c(mean(hit), prop.test(sum(hit), length(hit), correct = FALSE)$conf.int)
called <- p >= 0.5
roc_of <- function(x) pROC::roc(y, x, quiet = TRUE)
test <- pROC::roc.test(roc_of(score), roc_of(other), method = "delong")
knots <- quantile(score, c(0.05, 0.35, 0.65, 0.95))
ends <- qlogis(seq(plogis(quantile(score, 0.01)), plogis(quantile(score, 0.99)), length.out = 100))[c(1, 50, 100)]
smooth <- predict(glm(y ~ rcspline.eval(score, knots, inclx = TRUE), binomial, control = list(epsilon = 1e-13)),
                  data.frame(score = ends), se.fit = TRUE)
benefit <- function(p) sapply(c(0.2, 0.4, 0.6), function(t) mean((p >= t) * (y - (1 - y) * t / (1 - t))))
validation <- list(
  sensitivity = wilson(called[y == 1]), specificity = wilson(!called[y == 0]),
  ppv = wilson(y[called] == 1), npv = wilson(y[!called] == 0),
  observed_expected = sum(y) / sum(p) * exp(c(0, -1, 1) * qnorm(0.975) * sqrt((1 - mean(y)) / sum(y))),
  delong = c(test$statistic[[1]], test$p.value, test$conf.int),
  smooth = plogis(smooth$fit + outer(smooth$se.fit, c(0, -1, 1) * qnorm(0.975))),
  net_benefit = benefit(p), treat_all = benefit(1),
  recalibrated = fitted(glm(y ~ score, binomial))[1:5],
  intercept_only = fitted(glm(y ~ offset(score), binomial))[1:5])

write_json(list(describe = describe, goodness = goodness, risks = risks, subgroups = subgroups,
                contrast = contrast, overall = overall, validation = validation),
           "answers.json", digits = 12, auto_unbox = TRUE, pretty = TRUE)
