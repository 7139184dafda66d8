"""The decoder to use: fitted as in each fold of a study, but on everyone."""

import copy

from evenband.data.corpus import Corpus
from evenband.data.splits import final_fold
from evenband.data.windows import Windows
from evenband.decoding.decoder import Decoder
from evenband.decoding.familiar import Familiar
from evenband.decoding.stored import DESCRIPTION, save_decoder
from evenband.dsp.bands import Band
from evenband.evaluation.cross_validation import fit_fold
from evenband.experiment.anonymity import training_record
from evenband.experiment.models import Model, event_offset
from evenband.experiment.sources import Context
from evenband.experiment.study import Study
from evenband.models.checkpoint import WEIGHTS
from evenband.progress import say
from evenband.results.scores import Row
from evenband.storage.folder import OutputFolder

_OF_ITS_SCORE = {
    *("model", "mode", "balanced_accuracy", "r2", "mae"),
    *("ci", "ci_over", "n_windows", "overlap"),
}


def as_if_live(corpus: Corpus) -> Corpus:
    """What follows a trial, such as the gaze's return, may tell its class. No stream has it."""
    task, segments = corpus.task, corpus.clean_segments()
    is_epoched = (segments["stop"] - segments["start"]).median() < 2 * task.n_times
    if task.lookahead is not None or not task.band[0] or event_offset(corpus) is None or is_epoched:
        return corpus
    say("Using nothing from after a trial's window, as a stream must (lookahead = false).")
    corpus = copy.copy(corpus)
    corpus.task = task.updated({"lookahead": False})
    return corpus


def with_familiar(decoder: Decoder, train: Windows) -> Decoder:
    spec = decoder.spec
    band = Band(spec.task.band[0], spec.bandwidth)
    has_own_reference = spec.is_averaged or isinstance(spec.task.reference, list)
    familiar = Familiar.of(spec.taken(train), band, has_own_reference)
    decoder.embedder.spec = spec.model_copy(update={"familiar": familiar})
    return decoder


def write_decoder(
    study: Study, model: Model, row: Row, output: OutputFolder, within: str = ""
) -> None:
    files = [f"{within}{name}" for name in (DESCRIPTION, WEIGHTS)]
    if output.has(*files):
        return
    say(f"Fitting {model.name} on all the data")
    learner = model.learner(Context(study.job, study.corpus, title=", on all data"))
    everyone = final_fold(study.windows.table, study.corpus.task)
    fitted = fit_fold(learner, study.store, everyone, study.job.seed)
    decoder = with_familiar(fitted.decoder, study.windows)
    decoder.score = row.model_dump(mode="json", include=_OF_ITS_SCORE)
    seen = [dataset for source in model.sources for dataset in source.trained_on]
    is_complete = all(source.is_recorded for source in model.sources)
    # Pretraining also reads the recordings that have no label.
    reads_all = any(source.depends_on_fold for source in model.sources)
    used = None if reads_all else study.windows.table["recording"]
    decoder.trained_on = training_record(study.corpus, used, seen, is_complete)
    with output.writing(*files) as folder:
        save_decoder(decoder, folder / within)
