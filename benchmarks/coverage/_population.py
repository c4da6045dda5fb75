"""One population for clusters, surveys and trials, and the verdicts on all that a fit to it prints.

Rows depend on one another through a normal copula, so the model holds exactly for each row alone,
and every truth is known. The treatment t and the number x matter; the category g and the
subgroup s do not.
"""

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

import oddsmith
from benchmarks.coverage.simulation import Verdicts, accepts, covers
from oddsmith.runtime.arrays import Array

INTERCEPT, OF_T, OF_X = -0.4, 0.5, 0.6
TERMS = "t + x + g"
_NODES, _MASSES = np.polynomial.hermite_e.hermegauss(40)  # x is standard normal
_MASSES = _MASSES / _MASSES.sum()
_NEW_ROWS = pd.DataFrame({"t": [0, 1], "x": 0.5})


def risk(t: Array | float, x: Array | float) -> Array:
    return np.asarray(expit(INTERCEPT + OF_T * t + OF_X * x))


def normals(rng: np.random.Generator, cluster: Array, correlation: float) -> Array:
    """Draw a standard normal for each row, with that correlation within a cluster."""
    shared, own = rng.normal(size=cluster.max() + 1)[cluster], rng.normal(size=len(cluster))
    return np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * own


def clustered_rows(
    rng: np.random.Generator,
    sizes: Array,
    n_treated: int | None,
    correlation: float = 0.13,
    n_levels: int = 3,
) -> pd.DataFrame:
    """Treat that many whole clusters or, given None, half of the rows.

    Half of the variance of x and of g lies between clusters. `chance` is what decided y.
    """
    cluster = np.arange(len(sizes)).repeat(sizes)
    if n_treated is None:
        t = rng.integers(2, size=len(cluster))
    else:
        t = (rng.permutation(len(sizes)) < n_treated)[cluster] * 1
    x, chance = normals(rng, cluster, 0.5), ndtr(normals(rng, cluster, correlation))
    level = (n_levels * ndtr(normals(rng, cluster, 0.5))).astype(int)
    columns = {"cluster": cluster, "t": t, "x": x, "g": np.array(list("abcdefgh"))[level]}
    columns |= {"s": rng.integers(2, size=len(x)), "chance": chance, "y": (chance < risk(t, x)) * 1}
    return pd.DataFrame(columns)


def of_coefficients(model: oddsmith.Model) -> Verdicts:
    """Judge the first equation's slopes, and the test of g."""
    table = model.coefficients().drop_duplicates("term").set_index("term")
    verdicts = {
        f"coefficient of {term}": covers(*table.loc[term, ["wald_low", "wald_high"]], truth)
        for term, truth in (("t", OF_T), ("x", OF_X))
    }
    return verdicts | {"test of g": accepts(model.term_tests().set_index("term")["p_value"]["g"])}


def of_everything(
    model: oddsmith.Model,
    table: pd.DataFrame,
    treated_share: float,
    *,
    shares: bool = False,
    weights: Array | None = None,
) -> Verdicts:
    """Judge all that a binary model prints.

    Averages are judged against the population's or, given `weights`, against those of these very
    rows. The expected share is the population's only if the table is a survey's, as `shares` says.
    """
    verdicts = dict(of_coefficients(model))
    ratio = model.odds_ratio("x", 1, -1).iloc[0]
    verdicts["odds ratio, x = 1 against -1"] = covers(ratio["low"], ratio["high"], np.exp(2 * OF_X))
    x, t = table["x"].to_numpy(), table["t"].to_numpy()
    if weights is None:
        masses = np.outer([1 - treated_share, treated_share], _MASSES).ravel()
        xs, ts = np.tile(_NODES, 2), np.repeat([0, 1], len(_NODES))
    else:
        masses, xs, ts = weights / weights.sum(), x, t
    means, as_they_are = risk(np.array([[0], [1]]), xs) @ masses, risk(ts, xs)
    treated = model.risks("t", [0, 1]).to_frame().iloc[1]
    truths = {"risk": means[1], "difference": means[1] - means[0], "ratio": means[1] / means[0]}
    for scale, truth in truths.items():
        limits = treated[f"{scale}_low"], treated[f"{scale}_high"]
        verdicts[f"adjusted risk if treated: {scale}"] = covers(*limits, truth)
    effects = model.marginal_effects().set_index("term")[["low", "high"]]
    slope = (as_they_are * (1 - as_they_are)) @ masses
    verdicts["marginal effect of x"] = covers(*effects.loc["x"], OF_X * slope)
    verdicts["marginal effect of a level of g"] = covers(*effects.iloc[-1], 0)
    new = _NEW_ROWS.assign(g=table["g"].mode()[0])
    for arm, row in enumerate(model.predict_interval(new).to_dict("records")):
        limits = row["low_1"], row["high_1"]
        verdicts[f"probability at t = {arm}"] = covers(*limits, risk(arm, 0.5).item())
    share = model.expected(table).iloc[1]
    truth = as_they_are @ masses if shares or weights is not None else risk(t, x).mean()
    verdicts["expected share"] = covers(share["share_low"], share["share_high"], truth)
    return verdicts


def of_subgroups(model: oddsmith.Model) -> Verdicts:
    row = model.subgroups("t", "s").to_frame().iloc[-1]
    return {
        "odds ratio in a subgroup": covers(row["low"], row["high"], np.exp(OF_T)),
        "test of the subgroups' interaction": accepts(row["interaction_p"]),
    }
