"""How the covariance of the estimates is found."""
