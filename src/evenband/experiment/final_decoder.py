"""The decoder to use: fitted as in each fold of a study, but on everyone."""

from evenband.data.splits import final_fold
from evenband.decoding.familiar import Familiar
from evenband.decoding.stored import DESCRIPTION, save_decoder
from evenband.dsp.bands import Band
from evenband.evaluation.cross_validation import fit_fold
from evenband.experiment.anonymity import training_record
from evenband.experiment.models import Model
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


def write_decoder(
    study: Study, model: Model, row: Row, output: OutputFolder, within: str = ""
) -> None:
    files = [f"{within}{name}" for name in (DESCRIPTION, WEIGHTS)]
    if output.has(*files):
        return
    say(f"Fitting {model.name} on all the data")
    learner = model.learner(Context(study.job, study.corpus, title=", on all data"))
    everyone = final_fold(study.windows.table, study.corpus.task)
    decoder = fit_fold(learner, study.store, everyone, study.job.seed).decoder
    spec = decoder.spec
    band = Band(spec.task.band[0], spec.bandwidth)
    has_own_reference = spec.is_averaged or isinstance(spec.task.reference, list)
    familiar = Familiar.of(spec.taken(study.windows), band, has_own_reference)
    decoder.embedder.spec = spec.model_copy(update={"familiar": familiar})
    decoder.score = row.model_dump(mode="json", include=_OF_ITS_SCORE)
    seen = [dataset for source in model.sources for dataset in source.trained_on]
    is_complete = all(source.is_recorded for source in model.sources)
    decoder.trained_on = training_record(study.corpus, seen, is_complete)
    with output.writing(*files) as folder:
        save_decoder(decoder, folder / within)
