"""Stand-ins for the subjects, when an estimator is given no `groups`."""

import numpy as np
from sklearn.cluster import KMeans

from evenband.data.target import strata
from evenband.data.windows import Windows
from evenband.decoding.centring import mean_of
from evenband.evaluation.measures import measured

_MOST_GROUPS = 12
_WINDOWS_A_GROUP = 4


def lookalikes(windows: Windows) -> np.ndarray:
    """A group for each window, by k-means on its spectra, in whatever order the windows come.

    A spectrum tells people and sessions apart, so most of a person's windows share a group. What
    the class adds is taken out first, or a whole class could be held out at once.
    """
    spectra = measured(windows, windows.ch_names, is_timed=False).spectrum.reshape(len(windows), -1)
    for rows in windows.table.groupby(strata(windows.table)).indices.values():
        spectra[rows] -= mean_of(spectra[rows])
    spectra = np.nan_to_num(spectra, copy=False)
    n_distinct = len(np.unique(spectra.sum(1)))
    n_groups = int(np.clip(n_distinct // _WINDOWS_A_GROUP, 1, _MOST_GROUPS))
    return KMeans(n_groups, random_state=0, copy_x=False).fit_predict(spectra)
