"""One task's windows and folds, and the scores of models on them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from itertools import combinations

import pandas as pd

from evenband.data.columns import read_covariates
from evenband.data.corpus import Corpus
from evenband.data.flat import without_flat
from evenband.data.provenance import overlap
from evenband.data.sessions import has_single_stretches
from evenband.data.splits import (
    SUBSETS,
    Fold,
    label_belongs_to_person,
    make_folds,
    unit_of,
)
from evenband.data.windows import Windows
from evenband.decoding.centring import check_centrable
from evenband.decoding.features import FeatureStore
from evenband.decoding.learners.learner import Fitted, Learner
from evenband.decoding.new_data import keys_to_keep
from evenband.decoding.predictions import write_table
from evenband.errors import EvenbandError
from evenband.evaluation.cohort import kept_and_lost
from evenband.evaluation.confounds import Shared, find_confounds, shared_by_classes
from evenband.evaluation.covariates import Covariates
from evenband.evaluation.cross_validation import (
    PARQUET,
    Notes,
    Predictions,
    fit_fold,
    predict_folds,
)
from evenband.evaluation.curve import CurvePlan, over_people
from evenband.evaluation.roster import roster
from evenband.evaluation.scoring import as_headlined, chance, score
from evenband.evaluation.uncertainty import paired_difference
from evenband.experiment.anonymity import Pseudonyms, anonymous, without_folders
from evenband.experiment.artefacts import ARTEFACTS, reader_of, with_eog
from evenband.experiment.explaining import channels_named, evoked_responses, explainer_of, sites_of
from evenband.experiment.given import COVARIATES, CovariatesAlone
from evenband.experiment.job import Job
from evenband.experiment.models import Auto, Model, event_offset
from evenband.experiment.overview import notches_of
from evenband.experiment.resolving import resolve_model
from evenband.experiment.scorable import scorable_windows, usual_controls
from evenband.experiment.sources import Context, EncoderSource, Stored, overlap_of
from evenband.progress import progress, say
from evenband.results.curve import ONE_STRETCH, LearningCurve
from evenband.results.explanation import Erp
from evenband.results.scores import EYES, Comparison, Confound, FoldGroups, Results, Row, Scores
from evenband.storage import write_json
from evenband.storage.folder import OutputFolder
from evenband.text import counted, listed

RESULTS = "results.json"
PREDICTIONS = "predictions.csv"
AVERAGES = "erp.csv"
METHODS = "methods.md"
PEOPLE = "people.csv"


class Study:
    def __init__(
        self, corpus: Corpus, job: Job, is_anonymous: bool = False, repeats: int = 1
    ) -> None:
        self.corpus, self.job = corpus, job
        self._is_within = corpus.task.split == "within"
        is_fixed = self._is_within or not isinstance(corpus.task.split, str)
        if repeats < 1 or (repeats > 1 and is_fixed):
            raise EvenbandError(
                f"--repeats is {repeats}. Give 1 or more, and 1 where `split` lists the groups or "
                'is "within".'
            )
        windows, self.repeats = self._scorable(), repeats
        self.folds = self._folds(windows)
        self.windows, top, self.restrictions = self._shared(windows)
        self._covariates: Covariates | None = None
        if corpus.task.covariates:
            self._covariates = Covariates(read_covariates(corpus), windows.table, windows.target)
        self.files = [
            RESULTS,
            METHODS,
            PREDICTIONS,
            *[PEOPLE] * label_belongs_to_person(windows.table),
        ]
        self.confounds = find_confounds(corpus, self.windows)
        if self._is_within and windows.classes and has_single_stretches(windows.table):
            self.confounds.append(Confound(name="drift", description=ONE_STRETCH))
        self.store = FeatureStore(self.windows, keys_to_keep(corpus), job.runtime, top)
        self._pseudonyms = Pseudonyms(self.windows.table) if is_anonymous else None
        self._shown = channels_named(job.config.erp.channels, self.windows)
        self._not_scored: list[str] = []
        self._curve_plan: CurvePlan | None = None
        self._fits_for_curves: dict[str, list[Fitted]] = {}

    def _scorable(self) -> Windows:
        return scorable_windows(self.corpus)

    def _folds(self, windows: Windows) -> list[Fold]:
        draws = (make_folds(windows.table, self.corpus.task, n) for n in range(self.repeats))
        return [fold for folds in draws for fold in folds]

    def _shared(self, windows: Windows) -> Shared:
        return shared_by_classes(without_flat(windows))

    def plan_curves(self, models: Sequence[Model], sizes: Sequence[object]) -> None:
        """`write` will then adapt each of these to the first trials of every test person."""
        self._curve_plan = CurvePlan.of(self.store, self._first_draw, sizes)
        self._fits_for_curves = {m.name: [] for m in models if m.role not in ("twin", "artefact")}

    def check_one_decoder(self) -> None:
        if self._is_within and self.windows.table["subject"].nunique() > 1:
            raise EvenbandError(
                'split = "within" scores a model for each person, which says nothing of one '
                "decoder for all. Use `evaluate` for those scores, `fit` on one person's files, "
                'or split = "subject".'
            )

    @property
    def _first_draw(self) -> list[Fold]:
        return self.folds[: len(self.folds) // self.repeats]

    def with_controls(self, models: Sequence[Model], calibrate: bool = False) -> list[Model]:
        names = self.job.config.controls
        if names is None:
            names = usual_controls(self.corpus, self.windows)
        if names:  # only "none" leaves the eyes and muscles unchecked
            names = (*names, *self._artefact_controls())
        last: list[Model] = []
        if self._covariates:
            names = tuple(name for name in names if name != COVARIATES)
            name = COVARIATES + " (control)" * any(model.name == COVARIATES for model in models)
            last = [CovariatesAlone(name, "covariates", self._covariates)]
        models = [self.met(model, self.job) for model in models]
        given = {model.name for model in models}
        controls = {each.name: each for each in (resolve_model(name, self.job) for name in names)}
        models += [each.for_windows(self.windows) for n, each in controls.items() if n not in given]
        for model in models:
            if model.role == "artefact":
                self._check_artefact(model.name)
        if self.job.mode != "probe" and any(model.role == "stack" for model in models):
            say("`auto` is always probed. To fine-tune, give an encoder: --model evenband-tiny.")
        if not calibrate:
            return models + last
        if self.job.mode != "probe" or not all(model.has_frozen_features for model in models):
            raise EvenbandError(
                "--calibrate centres frozen features, so it does not go with fine-tuning, a "
                "supervised network or your own classifier. Leave one of them out."
            )
        if self._is_within:
            raise EvenbandError('--calibrate is for new people. Leave it out of split = "within".')
        check_centrable(self.windows.table, unit_of(self.corpus.task))
        centred = (m.centred() for m in models if m.role not in ("twin", "artefact"))
        return [*models, *last, *centred]

    def met(self, model: Model, job: Job) -> Model:
        """`auto` gains evenband-base where the files show that it saw none of the test people."""
        model, is_listed = model.for_windows(self.windows), job.config.auto.model_fields_set
        if not isinstance(model, Auto) or is_listed or not self.corpus.task.data:
            return model
        if self.seen_by([base := Stored.shipped()]):
            say(f"`auto` does without {base.name}, which was trained on some of this data.")
            return model
        return model.with_base(base, job)

    def _artefact_controls(self) -> Iterator[str]:
        for name in ARTEFACTS:
            try:
                self._check_artefact(name)
                yield name
            except EvenbandError as error:
                self._not_scored.append(str(error))

    def _check_artefact(self, name: str) -> None:
        reader_of(name, self._store_of(name).windows, self.store.task.band, self.store.top)

    def _store_of(self, name: str) -> FeatureStore:
        return self._store_with_eog if name == EYES else self.store

    @cached_property
    def _store_with_eog(self) -> FeatureStore:
        """After ocular cleaning, the question is only what is left in the EEG."""
        store = self.store
        windows = self.windows if store.task.ocular else with_eog(self.corpus, self.windows)
        if windows is self.windows:
            return store
        return FeatureStore(
            windows, store.task.updated({"reference": None}), store.runtime, store.top
        )

    def seen_by(self, sources: Sequence[EncoderSource]) -> list[str]:
        """The test groups that their pretraining saw."""
        trained_on = [dataset for source in sources for dataset in source.trained_on]
        return overlap(trained_on, self.corpus, self._tested) if trained_on else []

    @property
    def _tested(self) -> Fold:
        test = tuple({name: 0 for fold in self.folds for name in fold.test})
        only = frozenset(key for fold in self.folds for key in fold.only or ()) or None
        return replace(self.folds[0], test=test, only=only)

    def refuse_overlap(self, models: Sequence[Model], allowing: str = "--allow-overlap") -> None:
        for source in (source for model in models for source in model.sources):
            if seen := self.seen_by([source]):
                groups = counted(len(seen), f"test {self.folds[0].unit}")
                raise EvenbandError(
                    f"{source.name} was pretrained on {groups} ({listed(seen, 5)}), so its score "
                    "could be inflated. Give its recipe, such as fame-tiny, to pretrain inside "
                    f"each fold; or use {allowing}, which marks every output."
                )

    def learner_for(
        self, model: Model, job: Job, folds: Sequence[Fold]
    ) -> Callable[[Fold], Learner]:
        context = Context(job, self.corpus)
        shared = cache(partial(model.learner, context))

        def learner(fold: Fold) -> Learner:
            if not any(source.depends_on_fold for source in model.sources):
                return shared()
            title = f", fold {folds.index(fold) + 1} of {len(folds)}"
            return model.learner(replace(context, fold=fold, title=title))

        return learner

    def predictions(self, model: Model, seed: int) -> Predictions:
        say(f"Scoring {model.name}" + (f", seed {seed}" if seed != self.job.seed else ""))
        table, notes = self._predicted(model, seed)
        table = table.assign(model=model.name, seed=seed)
        if self.repeats > 1:
            table["repeat"] = table["fold"] // (len(self.folds) // self.repeats)
        return Predictions(self._pseudonyms.in_table(table) if self._pseudonyms else table, notes)

    def _predicted(self, model: Model, seed: int) -> Predictions:
        if isinstance(model, CovariatesAlone):
            return model.covariates.predictions(self.folds)
        learner_for = self.learner_for(model, replace(self.job, seed=seed), self.folds)
        store = self._store_of(model.name)
        fits: Iterable[Fitted] = (fit_fold(learner_for(f), store, f, seed) for f in self.folds)
        if model.name in self._fits_for_curves and seed == self.job.seed:
            fits = self._fits_for_curves[model.name] = list(fits)
        return predict_folds(fits, store, self.folds)

    def row(self, model: Model, runs: Sequence[Predictions]) -> Row:
        """From the predictions of each seed."""
        scores = score(pd.concat(run.table for run in runs), self.windows.target)
        return Row(
            **dict(scores),
            over_people=over_people(pd.Series(scores.per_subject)) if self._is_within else None,
            model=model.name,
            role=model.role,
            mode=runs[0].notes.mode,
            overlap=overlap_of(model.sources, self.corpus, self._tested),
            twin_of=model.twin_of,
            chosen=[chosen for run in runs for chosen in run.notes.chosen],
            chosen_on=runs[0].notes.chosen_on,
            remarks=runs[0].notes.remarks,
            procedure=runs[0].notes.procedure,
        )

    def chance(self) -> Scores:
        table, target, tested = self.windows.table, self.windows.target, []
        for number, fold in enumerate(self.folds):
            mean = table["label"][fold.rows(table, "train")].mean() if target.is_number else None
            repeat = number // (len(self.folds) // self.repeats)
            tested.append(
                table.iloc[fold.rows(table, "test")].assign(
                    prediction=mean, fold=number, repeat=repeat
                )
            )
        return chance(pd.concat(tested), target)

    def write(self, models: Sequence[Model], output: OutputFolder, seeds: range) -> Results:
        rows, tables, curves, has_validation = [], {}, [], False
        for model in models:
            runs = [self._resumed(model, seed, output) for seed in seeds]
            rows.append(row := self.row(model, runs))
            tables[model.name] = pd.concat(run.table for run in runs).assign(overlap=row.overlap)
            has_validation |= runs[0].notes.has_validation
            if model.name in self._fits_for_curves:
                curves.append(self._curve(model, output))
        tested, offset = self._tested.rows(self.windows.table, "test"), event_offset(self.corpus)
        explainer = explainer_of(self.store, tested, offset, self._pseudonyms)
        aliases = self._pseudonyms.aliases["recording"] if self._pseudonyms else {}
        for row in (row for row in rows if row.role != "covariates"):
            row.explanation = explainer.explain(tables[row.model])
            if self._covariates:
                row.subgroups = self._covariates.subgroups(tables[row.model], aliases)
        del explainer  # it may be large
        comparisons = []
        headlined = {name: as_headlined(table) for name, table in tables.items()}
        for first, second in combinations(sorted(rows, key=lambda row: -row.headline.score), 2):
            gain, ci = paired_difference(headlined[first.model], headlined[second.model])
            comparisons.append(
                Comparison(model=first.model, against=second.model, difference=gain, ci=ci)
            )
        record, identities = self.job.record(self.corpus), {m.name: m.identity() for m in models}
        results = Results(
            **dict(anonymous(record) if self._pseudonyms else record),
            results=[
                *rows,
                Row(**dict(self.chance()), model="chance", role="chance", mode=self.job.mode),
            ],
            comparisons=comparisons,
            cohort=kept_and_lost(self.corpus, self.windows),
            groups=self._covariates.groups() if self._covariates else None,
            confounds=self.confounds,
            restrictions=self.restrictions,
            notches=notches_of(self.corpus),
            not_scored=self._not_scored,
            erp=self._write_erp(output),
            curves=curves or None,
            sites=sites_of(self.windows),
            repeats=self.repeats,
            classes=self.windows.classes,
            positive=self.windows.target.positive,
            unit=self.folds[0].unit,
            folds=[self._groups(fold, has_validation) for fold in self.folds],
            seeds=list(seeds),
            models=without_folders(identities) if self._pseudonyms else identities,
        )
        output.write(PREDICTIONS, write_table, pd.concat(tables.values()))
        if results.is_by_person:
            # With their age, sex and site, a numbered person could be recognised.
            known = None if self._pseudonyms else self._covariates
            people = roster(tables, self.windows.target, known.by_person() if known else None)
            output.write(PEOPLE, write_table, people)
        output.write(RESULTS, write_json, results.content())
        return results

    def _write_erp(self, output: OutputFolder) -> Erp | None:
        """A decoder's folder is to be handed on, and gets no averages of anyone's signal."""
        offset = event_offset(self.corpus)
        if offset is None or self._pseudonyms or self.windows.target.is_number:
            return None
        erp, averages = evoked_responses(self.store, self._first_draw, offset, self._shown)
        output.write(AVERAGES, write_table, averages.table)
        return erp

    def _curve(self, model: Model, output: OutputFolder) -> LearningCurve:
        plan, seed, folds = self._curve_plan, self.job.seed, self._first_draw
        assert plan is not None
        fits = self._fits_for_curves.pop(model.name)  # none, if its scores were resumed

        def tables() -> Iterator[pd.DataFrame]:
            learner_for = self.learner_for(model, self.job, self.folds)
            with progress(f"Adapting {model.name} to each person", len(plan.sessions)) as advance:
                for number, fold in enumerate(folds):
                    learner = learner_for(fold)
                    fitted = fits[number] if fits else fit_fold(learner, self.store, fold, seed)
                    for person in filter(plan.sessions.__contains__, fold.test):
                        yield from plan.predictions(person, fitted.decoder, learner, seed)
                        advance()

        def compute() -> Predictions:
            return Predictions(pd.concat(tables()), Notes())

        return plan.curve(model.name, self._kept(model, [seed, plan.sizes], compute, output).table)

    def _resumed(self, model: Model, seed: int, output: OutputFolder) -> Predictions:
        return self._kept(model, seed, lambda: self.predictions(model, seed), output)

    def _kept(
        self, model: Model, what: object, compute: Callable[[], Predictions], output: OutputFolder
    ) -> Predictions:
        if model.role == "method":  # nothing tells whether a user's code has changed
            return compute()
        key = [model.name, model.identity(), what, self.job.runtime.device.type]
        return output.memo(key, compute, PARQUET)

    def _groups(self, fold: Fold, with_validation: bool) -> FoldGroups:
        fold = fold.with_validation(self.windows.table) if with_validation else fold
        groups = {subset: getattr(fold, subset) for subset in SUBSETS}
        if self._pseudonyms:
            groups = {
                subset: self._pseudonyms.of(fold.unit, names) for subset, names in groups.items()
            }
        return FoldGroups(**groups)
