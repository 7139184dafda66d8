"""How the models were tested, and how sure the results are."""

from collections.abc import Iterator

from evenband.report.methods.signal import reference_in_words
from evenband.results.scores import Results
from evenband.text import counted, joined

AUDIT = (
    "We audited which frequencies can be recovered from the encoder's features, and their "
    "low-frequency bias, as in arXiv:2608.01898."
)


def validation(content: Results, is_decoder: bool) -> Iterator[str]:
    unit, first = content.unit, content.folds[0]
    n_folds = len(content.folds) // content.repeats
    if content.is_external:
        yield "The stored decoder was applied to the whole cohort, and nothing was fitted again."
    if not first.train:
        return
    who = "The other models" if content.is_external else "Models"
    if content.is_within:
        yield (
            f"A model was fitted for each of {counted(n_folds, 'subject')} on their earlier "
            "sessions or trials, and tested on their later ones."
        )
    elif n_folds > 1:
        yield (
            f"{who} were tested by {n_folds}-fold cross-validation, stratified by label and "
            f"grouped by {unit}: no {unit} was in both the training and the test data."
        )
    else:
        aside = f" chosen on {len(first.validation):,} others," * bool(first.validation)
        yield (
            f"{who} were trained on {counted(len(first.train), unit)},{aside} and tested once on "
            f"{len(first.test):,} others."
        )
    if unit != "subject" and not content.is_within:
        yield "People could be on both sides, so the scores do not speak of new people."
    if inner := {own for row in content.results for own in row.chosen_on}:
        held = joined(own if own == "time" else f"{own}s" for own in sorted(inner))
        yield f"Hyperparameters were chosen within the training data, on held-out {held}."
    if content.repeats > 1:
        yield f"The folds were drawn {content.repeats} times, and the scores averaged."
    if len(content.seeds) > 1:
        yield f"Each fit was repeated with {len(content.seeds)} seeds, and the scores averaged."
    if content.curves:
        sizes = sorted({point.trials for curve in content.curves for point in curve.points})
        yield (
            f"For the learning curve, a model was adapted to each test subject's first "
            f"{joined(sizes, 'or')} labelled trials, and scored on their later ones."
        )
    if is_decoder:
        yield "The stored decoder was then fitted in the same way on all the data."


def statistics(content: Results) -> Iterator[str]:
    own = content.results[0].headline
    sample = f"{own.ci_over}s as the sample"
    if content.is_by_person:
        yield "Each subject had one label, so their windows were combined into one prediction."
    if content.is_number:
        yield (
            "We report R², the mean absolute error and Pearson's correlation over the pooled test "
            f"data, beside predicting the training mean. 95% intervals are by jackknife, with "
            f"{sample}."
        )
    else:
        yield (
            f"The main measure was balanced accuracy over the pooled test data (chance is "
            f"{content.level:.3g}). 95% intervals use a cluster-robust standard error (Bell and "
            f"McCaffrey, 2002), with {sample}."
        )
    if "sensitivity" in (own.intervals or {}):
        yield (
            f"Sensitivity and specificity take “{content.positive}” as the positive class, and "
            "have score intervals (Wilson, 1927)."
        )
    if "auroc" in (own.intervals or {}):
        yield (
            "The area under the ROC curve has a score interval (Newcombe, 2006), whose upper limit "
            "is from a beta distribution."
        )
    yield (
        "One-sided p-values are from a permutation test of the held-out predictions, without "
        "refitting, in which neighbouring windows were kept together by person or by block."
    )
    if len(content.folds) > content.repeats:
        yield (
            "For cross-validated models, intervals and p-values allow for folds that share "
            "training data, by up to twice the variance (Bayle et al., 2020)."
        )
    if content.comparisons:
        yield "Models were compared by paired differences on the same test data."
        yield "Nothing was corrected for the number of models."
    if content.groups:
        tests = (f"{each.name} ({each.test or 'described only'})" for each in content.groups)
        yield f"Groups were compared on {joined(tests)}, and scored again within each subgroup."


def explanation(content: Results) -> Iterator[str]:
    if found := content.results[0].explanation:
        timed = ", its waveform and its power over time" if found.time else ""
        yield (
            f"In a sample of the test windows we measured each channel's spectrum{timed}. A "
            "measure's importance was the product of two correlations: with the label, and with "
            "the model's held-out output once 97% of the label's share of the variance had been "
            "regressed out. The second is an activation pattern (Haufe et al., 2014). A channel, "
            "band or time was given the importance of its best measure."
        )


def evoked_responses(content: Results) -> Iterator[str]:
    if (erp := content.erp) is None:
        return
    yield (
        f"Windows were averaged by class within each {erp.over}, and then over {erp.over}s, with "
        f"{reference_in_words(content.task['reference'])}. The spread is their standard error."
    )
    if decoding := erp.decoding:
        yield (
            "For decoding over time, a linear discriminant with 5% shrinkage was fitted to all "
            f"channels at each of {counted(len(decoding.times), 'time step')}, in the same folds, "
            f"on {counted(decoding.n_windows, 'window')}. Significance was by a cluster-mass "
            "permutation test (Maris and Oostenveld, 2007) of how far held-out class means lay on "
            f"their own side: {counted(decoding.n_permutations, 'permutation')}, with "
            f"{decoding.permuted}, at p ≤ 0.05."
        )
    if content.task["ocular"]:
        yield "For the averages, the ocular filter was fitted without labels on all the windows."


def software(content: Results) -> Iterator[str]:
    versions = (
        f"{name} {number}" + " (Gramfort et al., 2013)" * (name == "mne")
        for name, number in content.versions.items()
    )
    yield (
        f"We used {joined(versions)}, on {content.device.upper()} in {content.precision}, with "
        f"seed{'s' * (len(content.seeds) > 1)} {joined(content.seeds)}. The data's fingerprint is "
        f"{content.data.fingerprint}."
    )
