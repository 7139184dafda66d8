"""The learners that bring their own features. Each is a MODEL of that name."""

from collections.abc import Callable

from evenband.decoding.learners.cca import Cca
from evenband.decoding.learners.learner import Learner
from evenband.decoding.learners.network import Network
from evenband.decoding.learners.trees import Trees

LEARNERS: dict[str, Callable[[], Learner]] = {"cca": Cca, "trees": Trees, "network": Network}
