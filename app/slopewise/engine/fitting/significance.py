"""The paired test by which one candidate is judged clearly better than another."""

import numpy as np
from scipy.special import ndtri, stdtr

from slopewise.engine.data.distribution import cell_sums
from slopewise.engine.data.table import Codes, Floats


def z_score(savings: Floats, clusters: Codes | None = None) -> float:
    """Returns the mean of the rows' savings in standard errors, or 0 if that cannot be told.

    Rows that err together, such as those of one period, share a cluster and count once:

        t = √G · mean(S) / sd(S),  where S holds the total saving of each of the G clusters

    Clusters may be few, so Student's t is restated as the normal z with the same tail.
    """
    if clusters is not None:
        labels, codes = np.unique(clusters, return_inverse=True)
        [savings] = cell_sums(codes, [savings], len(labels))
    if len(savings) < 2 or not (np.abs(savings) < 1e100).all() or not savings.std():
        return 0
    t = savings.mean() / savings.std(ddof=1) * np.sqrt(len(savings))
    return float(-ndtri(stdtr(len(savings) - 1, -t)))
