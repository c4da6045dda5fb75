"""Degrees of freedom that differ from one estimate to another (Satterthwaite 1946)."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from oddsmith.runtime.arrays import FloatArray


@dataclass(frozen=True, slots=True, eq=False)
class Satterthwaite:
    """Those of each parameter, and from them those of any function of the parameters.

    A function with gradient c gets the weighted harmonic mean

        df(c) = Σ w_j / Σ (w_j / df_j),    w_j = (c_j errors_j)².

    Each intercept is taken at the columns' means, so that a column's origin does not matter. The
    exact value for every c would need each cluster's information, which a model may not keep.
    """

    df: FloatArray  # (size,)
    errors: FloatArray  # (size,) from the inverse information
    centre: FloatArray  # (k, p + e): each column's mean; zero for an intercept or an extra

    def roots(self) -> tuple[sp.csr_array, sp.csr_array]:
        """Upper triangular A and B, both (size, size), for which df(c) = |c A|² / |c B|²."""
        size, width = self.centre.size, self.centre.shape[1]
        places = np.arange(size)
        shifts = sp.csr_array(
            (self.centre.ravel(), (places - places % width, places)), (size, size)
        )
        whole = (sp.eye_array(size) - shifts) @ sp.diags_array(self.errors)
        return sp.csr_array(whole), sp.csr_array(whole @ sp.diags_array(self.df**-0.5))

    def of(self, jacobian: FloatArray | sp.csr_array) -> FloatArray:
        """Return the degrees of freedom of each row of an (m, size) Jacobian."""
        return self.ratio(*(((jacobian @ root) ** 2).sum(axis=1) for root in self.roots()))

    def ratio(self, whole: FloatArray, per_df: FloatArray) -> FloatArray:
        """Divide |c A|² by |c B|². A function that has no error gets the most degrees of freedom."""
        most = np.full(whole.shape, self.df.max())
        return np.divide(whole, per_df, out=most, where=per_df > 0)
