"""What R, patsy and Stata users write in a formula, and how it is written here."""

_CATEGORY = "Write C(column), or C(column, reference='level') to choose the baseline."
_SPLINE = "Write rcs(column, 4) for a smooth curve."

INSTEAD = {
    **dict.fromkeys(
        ["factor", "as.factor", "as_factor", "ordered", "relevel", "as.character", "c"], _CATEGORY
    ),
    **dict.fromkeys(["s", "pspline", "cc", "te", "lo", "lsp"], _SPLINE),
    **dict.fromkeys(
        ["as.numeric", "as.integer"], "Name the column as it is: numbers stay numbers."
    ),
    "offset": "Give the offset as an option: offset='column'.",
    "cbind": "Make the count of events the outcome, and give the option trials='column'.",
    "weights": "Give the weights as an option: weights='column'.",
    "cluster": "Give the clusters as an option: cluster='column'.",
    "ifelse": "Write the condition itself, as in I(age > 40), which is 1 or 0.",
    "where": "Write the condition itself, as in I(age > 40), which is 1 or 0.",
    "cut": "Write a step for each cut point, as in I(age > 20) + I(age > 40).",
    "interaction": "Write a:b, or a*b for the main effects too.",
    "is.na": "Fit with missing='impute', which adds an indicator of the gaps.",
    "Q": "Put the column's name in `backticks`.",
    "standardize": "Write scale(column).",
    "pol": "Write poly(column, 2).",
    "ln": "Write log().",
    "pmin": "Write minimum().",
    "min": "Write minimum().",
    "pmax": "Write maximum().",
    "max": "Write maximum().",
    "ceiling": "Write ceil().",
    "power": "Write I(x**2).",
    "pow": "Write I(x**2).",
    "square": "Write I(x**2).",
}
