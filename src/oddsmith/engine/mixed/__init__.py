"""Two classes with normal random effects, by maximum likelihood.

A row's log-odds are x'b + z'U u. Its D random columns z are those of every grouping side by side,
u holds a standard normal value for each of them at the row's own levels, and U (D, D) is block
diagonal and upper triangular. So the effects U u have the covariance U U'. The free entries of U
are the extras. They have no bounds: a variance of zero is an ordinary point, about which the loss
is even.

The effects are integrated out by one of four `Integral`s: `nested`, which is exact, `laplace`,
`partial` and `propagation`. `choice` says which.

Only `family` is free of Numba.
"""
