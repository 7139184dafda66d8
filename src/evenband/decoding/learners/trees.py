"""Extremely randomised trees (Geurts et al. 2006), kept as tensors."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from evenband.data.target import holds_numbers
from evenband.decoding.centring import mean_of
from evenband.decoding.heads import Head
from evenband.decoding.learners.probe import HeadLearner
from evenband.settings import Settings

_N_TREES = 40  # for each inner split
_MOST_LEAVES, _MOST_DEPTH, _LEAST_IN_A_LEAF = 512, 20, 3
_DOUBT = 0.02  # a share of the vote for every class, so that no logit is infinite


class ForestSettings(Settings):
    n_features: int
    n_classes: int
    n_trees: int
    n_nodes: int
    depth: int


class Forest(Head):
    """All trees' nodes, end to end. A leaf is its own child."""

    kind = "forest"
    settings_type = ForestSettings
    centre: Tensor  # stands in for a missing feature
    roots: Tensor
    feature: Tensor
    threshold: Tensor
    successors: Tensor  # a node's two children
    shares: Tensor  # of each class in a node, or its mean number

    def __init__(self, settings: ForestSettings) -> None:
        super().__init__(settings)
        self.register_buffer("centre", torch.zeros(settings.n_features))
        self.register_buffer("roots", torch.zeros(settings.n_trees, dtype=torch.int64))
        self.register_buffer("feature", torch.zeros(settings.n_nodes, dtype=torch.int64))
        self.register_buffer("threshold", torch.zeros(settings.n_nodes))
        self.register_buffer("successors", torch.zeros(2 * settings.n_nodes, dtype=torch.int64))
        self.register_buffer("shares", torch.zeros(settings.n_nodes, settings.n_classes))

    def scores(self, features: Tensor) -> Tensor:
        values = torch.where(features.isnan(), self.centre, features)
        firsts = torch.arange(values.shape[0], device=values.device)[:, None] * values.shape[1]
        tables = values.flatten(), firsts, self.roots, self.feature, self.threshold, self.successors
        if values.is_cpu and not torch.compiler.is_exporting():  # NumPy is quicker on small arrays
            leaves = torch.from_numpy(self._leaves(*(each.detach().numpy() for each in tables)))
        else:
            leaves = self._leaves(*tables)
        votes = self.shares[leaves].mean(1)
        return votes if self.settings.n_classes == 1 else (votes + _DOUBT).log()

    def _leaves(self, *tables: Any) -> Any:
        """`(batch, n_trees)`, in arrays or in tensors. `firsts` is where each window begins."""
        values, firsts, roots, feature, threshold, successors = tables
        nodes = roots + 0 * firsts
        for _ in range(self.settings.depth):
            nodes = successors[2 * nodes + (values[firsts + feature[nodes]] > threshold[nodes])]
        return nodes


class Trees(HeadLearner):
    feature_set = {"kind": "descriptors"}
    needs_classes = False

    def head(self, features: np.ndarray, labels: np.ndarray, n_classes: int, seed: int) -> Head:
        from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor

        centre = mean_of(features)
        balanced = partial(ExtraTreesClassifier, class_weight="balanced")
        forest = (ExtraTreesRegressor if holds_numbers(labels) else balanced)(
            _N_TREES,
            max_features="sqrt",
            max_depth=_MOST_DEPTH,
            min_samples_leaf=max(_LEAST_IN_A_LEAF, len(labels) // (2 * _MOST_LEAVES)),
            random_state=seed,
            n_jobs=torch.get_num_threads(),
        ).fit(np.where(np.isnan(features), centre, features), labels)
        return as_tensors(forest, centre, n_classes)


def as_tensors(forest: Any, centre: np.ndarray, n_classes: int) -> Forest:
    trees = [estimator.tree_ for estimator in forest.estimators_]
    counts = [tree.node_count for tree in trees]
    roots = np.cumsum([0, *counts[:-1]])
    children = np.concatenate([np.c_[tree.children_left, tree.children_right] for tree in trees])
    own, first = np.arange(len(children))[:, None], roots.repeat(counts)[:, None]
    shares = np.zeros((len(children), n_classes), np.float32)
    shares[:, getattr(forest, "classes_", [0])] = np.concatenate(
        [tree.value[:, 0] for tree in trees]
    )
    state = {
        "centre": centre,
        "roots": roots,
        "feature": np.concatenate([tree.feature for tree in trees]).clip(0),
        "threshold": np.concatenate([tree.threshold for tree in trees]),
        "successors": np.where(children < 0, own, children + first).ravel(),
        "shares": shares,
    }
    sizes = {"n_features": len(centre), "n_trees": len(trees), "n_nodes": len(children)}
    head = Forest(
        ForestSettings(**sizes, n_classes=n_classes, depth=max(t.max_depth for t in trees))
    )
    head.load_state_dict(
        {name: torch.tensor(values) for name, values in state.items()}, strict=False
    )
    return head
