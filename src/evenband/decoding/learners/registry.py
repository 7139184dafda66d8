"""The learners that bring their own features. Each is a MODEL of that name."""

from collections.abc import Callable

from evenband.decoding.learners.learner import Learner

LEARNERS: dict[str, Callable[[], Learner]] = {}
