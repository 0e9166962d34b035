"""Groups requests by subject: by their words, and by the passages that they retrieve.

Each is linked to those most like it, and that graph is cut by spectral clustering. Chains of like
questions then hold a subject together, although its two ends share no word.
"""

import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.cluster import AgglomerativeClustering, KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction import DictVectorizer
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

Matrix = Any
Numbers = NDArray[Any]

# These were chosen on seeds that benchmarks/gaps.py does not report on.
_PASSAGE_WEIGHT, _DIRECT_WEIGHT, _LEAST_RARITY = 0.8, 0.3, 0.3
_NEIGHBOURS, _MOST_LANDMARKS, _DIMENSIONS = 12, 5_000, 120
_GROUPS_BY_ROOT = 1.8
# Either is enough to join two groups: the cosine of their words, or the share of links between.
_SAME_WORDS, _LINKED = 0.5, 0.06
# The share of a term's uses that must be in failing groups for it to join those that it names.
_OWN_TERM = 0.6
LEAST_LIKENESS = 0.07


def vectors(rows: Sequence[dict[str, float]], counted: int | None = None) -> tuple[Matrix, Numbers]:
    """Unit rows in which rare features weigh more, and the features' names.

    Only those that two of the first `counted` rows share are kept.
    """
    vectorizer = DictVectorizer(dtype=np.float32)
    # Two columns that every row lacks, since scikit-learn refuses a matrix with fewer.
    matrix = sparse.csr_array(vectorizer.fit_transform([*rows, {"": 1, " ": 1}]))[:-1]
    own = matrix[:counted]
    holding = np.bincount(own.indices, minlength=matrix.shape[1])
    rarity = _LEAST_RARITY + np.log((own.shape[0] + 1) / (holding + 1))
    matrix.data *= np.where(holding > 1, rarity, 0)[matrix.indices]
    matrix.eliminate_zeros()
    return normalize(matrix), vectorizer.get_feature_names_out()


def centres(rows: Matrix, groups: Numbers) -> Matrix:
    return normalize(membership(groups) @ rows)


def membership(groups: Numbers) -> Matrix:
    return sparse.csr_array((np.ones(len(groups), np.float32), (groups, np.arange(len(groups)))))


def likeness_to_others(rows: Matrix, groups: Numbers) -> Numbers:
    """The cosine of each row with the rest of its group."""
    sums = membership(groups) @ rows
    dots = (rows @ sums.T).toarray()[np.arange(len(groups)), groups]
    own = np.diff(rows.indptr) > 0
    rest = (sums * sums).sum(axis=1)[groups] - 2 * dots + own
    return np.asarray((dots - own) / np.sqrt(np.maximum(rest, 0.1)))


class SubjectGraph:
    def __init__(self, words: Matrix, passages: Matrix, first_askings: Numbers) -> None:
        self.words = words
        self.features = normalize(sparse.hstack([words, _PASSAGE_WEIGHT * passages], "csr"))
        # Linking to a fixed number of distinct questions keeps the work linear, and keeps a
        # popular question from having only its own repeats for neighbours.
        self._landmarks = first_askings[:_MOST_LANDMARKS]
        with ThreadPoolExecutor(1) as beside:
            # The graph alone cannot tell apart more unconnected subjects than it has dimensions.
            direct = beside.submit(_reduced, self.features.copy(), 1, 2)  # SciPy may sort in place.
            self._links = self._nearest()
            self._points = np.hstack(
                [self._spectral(), _DIRECT_WEIGHT * normalize(direct.result())]
            )

    def split(self, suspicion: Numbers) -> Numbers:
        """Each request's group. Groups are finer where requests are likelier to have failed."""
        landmarks, points = self._landmarks, self._points
        count = min(len(landmarks), max(round(_GROUPS_BY_ROOT * np.sqrt(len(landmarks))), 20))
        with warnings.catch_warnings(category=ConvergenceWarning, action="ignore"):
            means = KMeans(count, n_init=1, max_iter=20, random_state=0)
            means.fit(points[landmarks], sample_weight=suspicion[landmarks])
        return renumbered(means.predict(points))

    def absorbed(self, groups: Numbers, fragments: Numbers, suspicion: Numbers) -> Numbers:
        """Joins each fragment to the nearest group that fares alike, if that is very near."""
        fares = np.bincount(groups, suspicion) / np.bincount(groups)
        sums = membership(groups) @ self.features
        dots, names = (sums @ sums.T).toarray(), np.arange(sums.shape[0])
        for fragment in fragments:
            lengths = np.sqrt(dots.diagonal()) + 1e-9
            alike = dots[fragment] / lengths / lengths[fragment]
            alike[abs(fares - fares[fragment]) > 0.6] = alike[fragment] = 0
            if alike[nearest := alike.argmax()] >= _SAME_WORDS:
                names[names == fragment] = nearest
                dots[nearest] += dots[fragment]
                dots[:, nearest] += dots[:, fragment]
                dots[fragment] = dots[:, fragment] = 0
        return renumbered(names[groups])

    def merged(self, groups: Numbers, chosen: Numbers, topical: Numbers) -> Numbers:
        """Joins those of the chosen groups that share a `topical` term, their words or links."""
        if len(chosen) < 2:
            return groups
        members = membership(groups)
        links = (members @ self._links @ members[:, self._landmarks].T).toarray()
        # Beyond the share that each would get by its size, which in a small week is large.
        beyond = normalize(links, "l1") - normalize(links.sum(axis=0, keepdims=True), "l1")
        linked = np.maximum(beyond, 0)[np.ix_(chosen, chosen)]
        sums = members @ self.words
        # Words that the other groups use too are a manner of asking, and no subject.
        own = sums[chosen].sum(axis=0) / (sums.sum(axis=0) + 1e-9)
        middles = normalize(sums[chosen] @ sparse.diags_array(own**2))
        words = (middles @ middles.T).toarray() / _SAME_WORDS
        # Unrelated gaps often retrieve the same stray passages, so links need some words too.
        alike = words + np.minimum((linked + linked.T) / 2 / _LINKED, 3 * words)
        telling = self.words.sign()[:, topical & (own >= _OWN_TERM)]
        named = normalize(members[chosen], "l1") @ telling > 0.5
        alike += (named @ named.T).toarray()
        joining = AgglomerativeClustering(
            None, metric="precomputed", linkage="average", distance_threshold=1
        )
        names = np.arange(members.shape[0])
        names[chosen] = len(names) + joining.fit_predict(np.maximum(2 - alike, 0))
        return renumbered(names[groups])

    def _spectral(self) -> Numbers:
        among = self._links[self._landmarks]
        among = among + among.T
        scale = sparse.diags_array(1 / np.sqrt(among.sum(axis=1) + 1e-9))
        return np.asarray(normalize(self._links @ normalize(_reduced(scale @ among @ scale, 2))))

    def _nearest(self) -> Matrix:
        landmarks = self.features[self._landmarks].T.tocsr()
        count, blocks = min(_NEIGHBOURS, landmarks.shape[1]), []
        for start in range(0, self.features.shape[0], 500):
            alike = (self.features[start : start + 500] @ landmarks).toarray()
            best = np.argpartition(-alike, count - 1, axis=1)[:, :count]
            values = np.take_along_axis(alike, best, axis=1).ravel()
            rows = np.arange(len(best) + 1) * count
            blocks.append(sparse.csr_array((values, best.ravel(), rows), alike.shape))
        return sparse.vstack(blocks, "csr")


def renumbered(groups: Numbers) -> Numbers:
    return np.unique(groups, return_inverse=True)[1]


def _reduced(matrix: Matrix, power: int, passes: int = 6) -> Numbers:
    size = min(_DIMENSIONS, *matrix.shape)
    left, values, _ = randomized_svd(matrix, size, n_iter=passes, random_state=0)
    return np.asarray(left * values**power, np.float32)
