"""Small networks of braindecode's own making, and ways to look into their adapters."""

import warnings
from contextlib import contextmanager

import torch

import evenband.models.outside.library
from evenband.experiment.job import Job
from evenband.experiment.resolving import resolve_model
from evenband.experiment.sources import Context

CAP = "Fp1 Fp2 F7 F3 Fz F4 F8 T7 C3 Cz C4 T8 P7 P3 Pz P4 P8 O1 O2".split()  # noqa: SIM905
SMALL = {
    "CBraMod": {"n_layer": 2, "dim_feedforward": 16, "emb_dim": 8},
    "Labram": {"num_layers": 2, "mlp_ratio": 0.1, "n_times": 600},
    "BIOT": {"embed_dim": 32, "num_heads": 2, "num_layers": 2, "n_chans": 16, "sfreq": 200},
    "EEGPT": {"embed_dim": 16, "depth": 2, "num_heads": 2, "chan_proj_type": "none"},
    "BENDR": {"encoder_h": 16, "contextualizer_hidden": 16, "transformer_layers": 2, "n_chans": 20},
    "LUNA": {"embed_dim": 16, "num_queries": 2, "depth": 2},
    "REVE": {"embed_dim": 32, "depth": 2, "heads": 2, "head_dim": 8},
}


def models():
    return evenband.models.outside.library.braindecode().models


def network(name, **changes):
    torch.manual_seed(1)
    arguments = {"n_outputs": 2, "n_chans": 19, "n_times": 400} | SMALL[name] | changes
    with warnings.catch_warnings(action="ignore"):
        return getattr(models(), name)(**arguments).eval()


def job(table=None):
    return Job.make(0, "cpu", "fp32", {"encoder": table or {}})


def encoder(model, table=None):
    return resolve_model(model, job(table)).source.encoder(Context(job(table)))


def microvolts(n_channels=19, n_times=400):
    return 20 * torch.randn(3, n_channels, n_times, generator=torch.Generator().manual_seed(0)) + 5


def run(adapter, signal, ch_names=CAP, positions=None):
    with watching(adapter) as seen, torch.no_grad():
        return seen, adapter(torch.as_tensor(signal).float(), ch_names, positions)


@contextmanager
def watching(adapter):
    """Yield the arguments of the last call to the network: `signal`, and its keywords."""
    seen = {}

    def note(_, arguments, keywords):
        seen.update(keywords, signal=arguments[0].numpy(force=True))

    entrance = adapter.network.encoder if adapter.class_name() == "BENDR" else adapter.network
    with entrance.register_forward_pre_hook(note, with_kwargs=True):
        yield seen
