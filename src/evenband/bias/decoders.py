"""The decoders of equation 4: for each band, a three-layer perceptron beside a linear path.

A perceptron alone learns the largest directions of its input first, and in EEG those are slow. It
would report its own bias as the encoder's. The linear path is solved exactly, so a weak direction
counts as much as a strong one, and the perceptron adds what is not linear.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from evenband.bias.settings import AuditSettings
from evenband.data.batches import Shuffler
from evenband.training.loop import Schedule, make_optimizer, train
from evenband.training.runtime import Runtime

_STRENGTHS = torch.logspace(-6, 5, 23)  # of the ridge penalty, in a feature's own variance
_WEAKEST_DIRECTION = 1e-7  # below this variance lies rounding error
_WHITENING_FLOOR = 0.05
_MAX_PERCEPTRON_INPUTS = 256
_MAX_VALIDATION_ROWS = 2048
_STEPS_BETWEEN_CHECKS = 25
_PATIENCE = 3  # checks without a gain in any band
_SMALLEST_GAIN = 0.002


@dataclass(frozen=True)
class Rows:
    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


class Components:
    """Standardised features on all principal axes of the training rows. Scale drops out here."""

    def __init__(self, features: Tensor, rows: Rows) -> None:
        self.rows = rows
        deviation = features[rows.train].double().square().mean(0).sqrt()
        scaled = (features[:, deviation > 0] / deviation[deviation > 0]).float()
        fitted = scaled[rows.train].double() / len(rows.train) ** 0.5
        is_wide = fitted.shape[1] > len(fitted)
        variances, axes = torch.linalg.eigh(fitted @ fitted.T if is_wide else fitted.T @ fitted)
        kept = variances > _WEAKEST_DIRECTION
        variances, axes = variances[kept], axes[:, kept]
        if is_wide:
            axes = fitted.T @ axes / variances.sqrt()
        self.variances = variances.float()  # rising
        self.whitened = scaled @ (axes / variances.sqrt()).float()

    @property
    def rank(self) -> int:
        return len(self.variances)

    def shrinkage(self, strengths: Tensor) -> Tensor:
        return self.variances / (self.variances + strengths[:, None])

    def ridge(self, targets: Tensor) -> Tensor:
        """Predict `(n, n_bands, n_values)` centred targets, with a strength for each band.

        A training row's prediction is made without that row, so that what is built on it meets
        errors of the same size in training and in testing.
        """
        rows, known = self.rows, self.whitened[self.rows.train]
        weights = torch.einsum("nr,nbv->rbv", known, targets[rows.train]) / len(known)
        held, wanted = self.whitened[rows.validation], targets[rows.validation]
        errors = [
            (torch.einsum("nr,rbv->nbv", held * factors, weights) - wanted).square().sum((0, 2))
            for factors in self.shrinkage(_STRENGTHS)
        ]
        factors = self.shrinkage(_STRENGTHS[torch.stack(errors).argmin(0)]).T
        predicted = torch.einsum("nr,rbv->nbv", self.whitened, weights * factors[..., None])
        leverage = (known.square() @ factors / len(known)).clamp(max=0.999)[..., None]
        own = leverage * targets[rows.train]
        predicted[rows.train] = (predicted[rows.train] - own) / (1 - leverage)
        return predicted

    def perceptron_inputs(self) -> Tensor:
        damped = self.whitened * self.shrinkage(torch.tensor([_WHITENING_FLOOR])).sqrt()
        return damped[:, -_MAX_PERCEPTRON_INPUTS:]


class Perceptrons(nn.Module):
    """A three-layer perceptron for each band, run as one batched product. It starts at zero."""

    def __init__(self, n_bands: int, n_inputs: int, hidden: int, n_outputs: int) -> None:
        super().__init__()
        shapes = [(n_inputs, hidden), (hidden, hidden), (hidden, n_outputs)]
        weights = [torch.randn(n_bands, *shape) / shape[0] ** 0.5 for shape in shapes]
        weights[-1].zero_()
        self.weights = nn.ParameterList(weights)
        self.biases = nn.ParameterList(torch.zeros(n_bands, 1, shape[1]) for shape in shapes)

    def forward(self, inputs: Tensor) -> Tensor:
        """`(n, n_inputs)` to `(n, n_bands, n_outputs)`."""
        hidden = inputs.expand(len(self.weights[0]), -1, -1)
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            hidden = torch.baddbmm(bias, F.relu(hidden) if layer else hidden, weight)
        return hidden.transpose(0, 1).float()


def correction(
    components: Components, residuals: Tensor, settings: AuditSettings, runtime: Runtime, seed: int
) -> Tensor:
    """What perceptrons predict of the test rows' `residuals`, each band's at its best step."""
    rows = components.rows
    if not settings.steps or not components.rank:
        return torch.zeros_like(residuals[rows.test])
    inputs = components.perceptron_inputs().to(runtime.device)
    residuals = residuals.to(runtime.device)
    with runtime.seeded(seed):
        model = Perceptrons(
            residuals.shape[1], inputs.shape[1], settings.hidden, residuals.shape[2]
        )
    model.to(runtime.device)
    schedule = Schedule(batch_size=256, learning_rate=3e-3, clip=0)
    shuffler = Shuffler(len(rows.train), schedule.batch_size, seed)
    checked = np.random.default_rng(0).permutation(rows.validation)[:_MAX_VALIDATION_ROWS]

    def losses(chosen: np.ndarray) -> Tensor:
        return (model(inputs[chosen]) - residuals[chosen]).square().mean((0, 2))

    def losses_at(step: int) -> dict[str, Tensor]:
        return {"loss": losses(rows.train[shuffler(step)]).sum()}

    least = residuals[checked].square().mean((0, 2))
    best = [parameter.detach().clone() for parameter in model.parameters()]
    between, idle = min(_STEPS_BETWEEN_CHECKS, shuffler.steps_in(1), settings.steps), 0
    optimizer = make_optimizer(model, schedule)
    for record in train(
        model, losses_at, optimizer, schedule, range(settings.steps), runtime, seed
    ):
        if record["step"] % between:
            continue
        with torch.no_grad(), runtime.autocast():
            now = losses(checked)
            better = now < least - _SMALLEST_GAIN
            least = now.where(better, least)
            for kept, parameter in zip(best, model.parameters(), strict=True):
                kept[better] = parameter[better]
        idle = 0 if better.any() else idle + between
        if idle >= _PATIENCE * min(_STEPS_BETWEEN_CHECKS, 3 * between):
            break
    model.load_state_dict(dict(zip(model.state_dict(), best, strict=True)))
    with torch.no_grad(), runtime.autocast():
        return torch.cat([model(part) for part in inputs[rows.test].split(1024)]).cpu()
