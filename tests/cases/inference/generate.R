# Rebuilds expected.json: what ../reference lacks. Run from this folder: Rscript generate.R
library(splines); library(sandwich)
read <- function(name) read.csv(sprintf("../reference/data/%s.csv", name), na.strings = "")
logit <- function(f, d) { environment(f) <- environment()
  first <- glm(f, binomial, d, epsilon = 1e-14, maxit = 100)
  glm(f, binomial, d, start = coef(first), epsilon = 1e-14) }  # so that vcov is at the estimate
Z <- qnorm(0.975)
se <- function(V) unname(sqrt(diag(V)))
ratio <- function(fit, a, b, V = vcov(fit)) {
  rhs <- delete.response(terms(fit))
  x <- model.matrix(rhs, a, xlev = fit$xlevels) - model.matrix(rhs, b, xlev = fit$xlevels)
  unname(exp(c(x %*% coef(fit)) + outer(sqrt(rowSums(x %*% V * x)), c(0, -Z, Z))))
}
influence <- function(fit) unname(cbind(hatvalues(fit), cooks.distance(fit), residuals(fit)))
out <- list(versions = sapply(c("base", "sandwich", "car", "VGAM", "logistf"), function(p) format(packageVersion(p)), simplify = FALSE))

b <- read("birthwt"); b$race <- factor(b$race)
full <- logit(low ~ age + lwt + race + smoke + age:smoke, b)
main <- logit(low ~ age + lwt + race + smoke, b)
V <- vcovHC(full, type = "HC0")
link <- predict(full, b[1:5, ], se.fit = TRUE)
p <- fitted(full); J <- colMeans(model.matrix(full) * p * (1 - p))
out$births <- list(
  hc0 = se(V), hc0_wald = car::Anova(full, test.statistic = "Wald", vcov. = V)$Chisq,
  hc0_age = ratio(full, data.frame(age = 30, lwt = 0, race = "1", smoke = 0:1), data.frame(age = 20, lwt = 0, race = "1", smoke = 0:1), V),
  race_3_vs_2 = ratio(full, data.frame(age = 0, lwt = 0, race = "3", smoke = 0), data.frame(age = 0, lwt = 0, race = "2", smoke = 0)),
  lwt_per_10 = unname(exp(10 * c(coef(full)["lwt"], confint.default(full)["lwt", ]))),
  intervals = unname(plogis(link$fit + outer(link$se.fit, c(0, -Z, Z)))),
  share = plogis(qlogis(mean(p)) + c(0, -Z, Z) * c(sqrt(J %*% vcov(full) %*% J)) / (mean(p) * (1 - mean(p)))),
  influence = influence(main)[1:20, ], vif = unname(car::vif(main)[, "GVIF"]),
  nested = deviance(logit(low ~ I(age + lwt / 5), b)) - deviance(full),
  crude_race = unname(exp(cbind(coef(logit(low ~ race, b)), confint.default(logit(low ~ race, b))))[-1, ]))

k <- read("kyphosis"); k$y <- k$Kyphosis == "present"
line <- logit(y ~ Age + Start, k)
knots <- unname(quantile(k$Age, c(0.05, 0.35, 0.65, 0.95)))
curves <- list(
  "rcs(Age, 4)" = logit(y ~ ns(Age, knots = knots[2:3], Boundary.knots = knots[c(1, 4)]) + Start, k),
  "ns(Age, df=3)" = logit(y ~ ns(Age, df = 3) + Start, k),
  "bs(Age, df=5)" = logit(y ~ bs(Age, df = 5) + Start, k),
  "poly(Age, 3)" = logit(y ~ poly(Age, 3) + Start, k))
out$curves <- lapply(curves, function(fit) list(
  nonlinear = deviance(line) - deviance(fit),
  ratio = ratio(fit, data.frame(Age = 100, Start = 0), data.frame(Age = 20, Start = 0)),
  beyond = suppressWarnings(unname(predict(fit, data.frame(Age = c(-50, 300), Start = 10))))))

# A softmax is a Poisson model with a free level for each row, so sandwich applies to it.
w <- read("womenlf"); n <- nrow(w); w$site <- seq_len(n) %% 40
classes <- c("fulltime", "not.work", "parttime")
X <- diag(3)[, -1] %x% model.matrix(~ hincome + children, w)
row <- rep(seq_len(n), 3); hit <- as.numeric(rep(w$partic, 3) == rep(classes, each = n))
counts <- glm(hit ~ 0 + X + factor(row), poisson, epsilon = 1e-14, maxit = 100)
counts <- update(counts, start = coef(counts))
clustered <- function(by, adjust) se(vcovCL(counts, by, type = "HC0", cadjust = adjust))[1:6]
other <- VGAM::vglm(factor(partic) ~ hincome + children, VGAM::multinomial(refLevel = 2), w, epsilon = 1e-12, criterion = "coefficients")
out$softmax <- list(
  hc0 = clustered(row, FALSE), cluster = clustered(w$site[row], TRUE),
  parttime_vs_not_work = unname(exp(VGAM::coef(other) + outer(se(VGAM::vcov(other)), c(0, -Z, Z)))[c(4, 6), ]))

u <- read("ucb_admissions")
g <- merge(u[u$Admit == "Admitted", -1], aggregate(cbind(n = Freq) ~ Gender + Dept, u, sum))
grouped <- logit(cbind(Freq, n - Freq) ~ Gender + Dept, g)
out$trials <- list(data = g, estimate = unname(coef(grouped)), std_error = se(vcov(grouped)),
  tests = car::Anova(grouped)[["LR Chisq"]], influence = influence(grouped))

d <- read("pima"); d$gap <- is.na(d$skin); d$skin[d$gap] <- median(d$skin, na.rm = TRUE)
imputed <- logit(I(type == "Yes") ~ glu + skin + gap, d)
out$imputed <- list(estimate = unname(coef(imputed)), fitted = unname(fitted(imputed)[196:205]))

e <- read("endometrial")
control <- logistf::logistf.control(maxit = 5000, lconv = 1e-12, gconv = 1e-10, xconv = 1e-10)
firth <- logistf::logistf(HG ~ NV + PI + EH, e, alpha = 0.1, control = control,
  plcontrol = logistf::logistpl.control(maxit = 5000, lconv = 1e-11, xconv = 1e-10))
out$firth <- list(limits_90 = unname(cbind(firth$ci.lower, firth$ci.upper)),
  nested = 2 * abs(diff(unname(logistf::logistftest(firth, ~ NV + PI - 1, control = control)$loglik))))

jsonlite::write_json(out, "expected.json", auto_unbox = TRUE, digits = I(12), pretty = TRUE)
