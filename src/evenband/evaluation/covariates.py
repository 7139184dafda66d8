"""Age, sex, site and the like: how the groups differ, and what that alone predicts."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy import stats

from evenband.data.columns import UNKNOWN
from evenband.data.names import natural_key
from evenband.data.splits import Fold, label_belongs_to_person
from evenband.data.target import Target, holds_numbers
from evenband.decoding.predictions import prediction_table
from evenband.evaluation.cross_validation import Notes, Predictions
from evenband.evaluation.scoring import as_headlined
from evenband.evaluation.uncertainty import interval, mean_hits
from evenband.results.cohort import Covariate, Spread, Subgroup

_MOST_LEVELS = 12  # of a category; the rarer ones are put together
_OTHER = "any other"
_FEWEST_FOR_R2 = 5  # distinct numbers
_FEWEST_EXPECTED = 5  # in a cell, for the chi-squared test


class Covariates:
    def __init__(self, values: pd.DataFrame, table: pd.DataFrame, target: Target) -> None:
        """`values` has a row for each recording, and `table` for each window that is scored."""
        self.table, self.target = table, target
        self.values = values.loc[table["recording"].unique()]
        self._who = table["subject"].fillna(table["recording"])

    def groups(self) -> list[Covariate]:
        """A person counts once in each group that they are in."""
        labels = self.table["label"]
        groups = _halves(labels, self._who) if self.target.is_number else labels
        names = self.target.classes or groups[labels.sort_values().index].unique()
        is_tested, found = label_belongs_to_person(self.table), []
        for name in self.values:
            values = self._by_window(name)
            is_measure = holds_numbers(values)
            rows = pd.DataFrame({"who": self._who, "group": groups, "value": values})
            if is_measure:
                means = rows.groupby(["group", "who"], as_index=False)["value"].mean().dropna()
                each = {group: means["value"][means["group"] == group] for group in names}
                covariate = Covariate(name=name, spread={g: _spread(x) for g, x in each.items()})
                result = _test_of_means(list(each.values()))
            else:
                rows = rows.assign(value=self._levels(name)).drop_duplicates()
                counts = pd.crosstab(rows["value"], rows["group"]).reindex(columns=names)
                counts = counts.loc[sorted(counts.index, key=_in_order)]
                covariate = Covariate(name=name, counts=counts.to_dict("index"))
                result = _test_of_counts(counts.drop(UNKNOWN, errors="ignore"))
            if result and is_tested:
                covariate.test, covariate.p_value = result
            found.append(covariate)
        return found

    def subgroups(
        self, predictions: pd.DataFrame, aliases: Mapping[str, str]
    ) -> dict[str, dict[str, Subgroup]]:
        """By covariate and value; a measure is split at its median. `aliases` are of recordings."""
        found, is_by_person = {}, label_belongs_to_person(predictions)
        for name in self.values:
            levels = self._levels(name).groupby(self.table["recording"]).first().rename(aliases)
            parts = dict(iter(predictions.groupby(predictions["recording"].map(levels).to_numpy())))
            found[name] = {
                level: self._scored(as_headlined(parts[level], is_by_person))
                for level in sorted(parts, key=_in_order)
            }
        return found

    def predictions(self, folds: Sequence[Fold]) -> Predictions:
        """Of a logistic or ridge regression on these columns alone, fitted anew in each fold."""
        from sklearn.compose import ColumnTransformer
        from sklearn.impute import SimpleImputer
        from sklearn.linear_model import LogisticRegression, Ridge
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import OneHotEncoder, StandardScaler

        X = pd.DataFrame(dict(enumerate(map(self._by_window, self.values))))
        is_measure = np.array([holds_numbers(X[column]) for column in X])
        measures = make_pipeline(
            SimpleImputer(add_indicator=True, keep_empty_features=True), StandardScaler()
        )
        categories = OneHotEncoder(handle_unknown="ignore")
        columns = [("measures", measures, is_measure), ("categories", categories, ~is_measure)]
        is_number = self.target.is_number
        linear = (
            Ridge() if is_number else LogisticRegression(class_weight="balanced", max_iter=1000)
        )
        model = make_pipeline(ColumnTransformer(columns), linear)
        y, tables = self.target.codes(self.table["label"]), []
        # Windows repeat what is known of a person, and would outweigh the penalty.
        is_new = ~X.assign(who=self._who, label=y).duplicated().to_numpy()
        X = X.to_numpy(object)
        for number, fold in enumerate(folds):
            train, test = (fold.rows(self.table, part) for part in ("train", "test"))
            model.fit(X[train[is_new[train]]], y[train[is_new[train]]])
            outputs = (
                model.predict(X[test])[:, None] if is_number else model.predict_log_proba(X[test])
            )
            tested = prediction_table(self.table.iloc[test], outputs, self.target)
            tables.append(tested.assign(fold=number))
        return Predictions(pd.concat(tables, ignore_index=True), Notes())

    def by_person(self) -> pd.DataFrame:
        """A measure's mean over a person's recordings, and each value that a category takes."""
        subjects = self.table.groupby("recording")["subject"].first()
        ways = {
            name: "mean" if holds_numbers(values) else lambda own: "; ".join(own.unique())
            for name, values in self.values.items()
        }
        return self.values.groupby(subjects).agg(ways)

    def _by_window(self, name: str) -> pd.Series:
        return self.table["recording"].map(self.values[name])

    def _levels(self, name: str) -> pd.Series:
        values = self._by_window(name)
        if holds_numbers(values):
            return _halves(values, self._who)
        sizes = self._who.groupby(values).nunique().sort_values(ascending=False, kind="stable")
        return values.where(values.isin(sizes.index[:_MOST_LEVELS]), _OTHER)

    def _scored(self, rows: pd.DataFrame) -> Subgroup:
        hits = mean_hits(rows)
        found = Subgroup(n_people=hits["subject"].fillna(hits["recording"]).nunique())
        if self.target.is_number:
            found.mae = float(hits["hit"].mean())
            if hits["label"].nunique() >= _FEWEST_FOR_R2:
                errors = (rows["prediction"] - rows["label"]) ** 2
                found.r2, found.ci = (
                    float(1 - errors.mean() / rows["label"].var(ddof=0)),
                    interval(rows)[0],
                )
            return found
        recalls = hits.groupby("label")["hit"].mean()
        found.recall = {
            name: float(recalls[name]) for name in self.target.classes if name in recalls
        }
        if len(recalls) == len(self.target.classes):
            found.balanced_accuracy, found.ci = float(recalls.mean()), interval(rows)[0]
        return found


def _halves(numbers: pd.Series, who: pd.Series) -> pd.Series:
    """Split at the people's median, or just below it if that is also the highest."""
    each = numbers.groupby(who).median().dropna()  # a mean of equal numbers may differ from them
    cut = each.quantile(0.5, interpolation="lower")
    cut = each[each < cut].max() if each.min() < cut == each.max() else cut
    halves = pd.Series(np.where(numbers > cut, f"over {cut:g}", f"{cut:g} or less"), numbers.index)
    return halves.where(numbers.notna(), UNKNOWN)


def _in_order(level: str) -> tuple[bool, bool, bool, object]:
    return level == UNKNOWN, level == _OTHER, level.startswith("over "), natural_key(level)


def _spread(values: pd.Series) -> Spread:
    mean, sd = (None if np.isnan(x) else float(x) for x in (values.mean(), values.std()))
    return Spread(n=len(values), mean=mean, sd=sd)


def _test_of_means(groups: Sequence[pd.Series]) -> tuple[str, float] | None:
    if len(groups) < 2 or min(map(len, groups)) < 2 or pd.concat(groups).nunique() < 2:
        return None
    if len(groups) == 2:
        return "Mann-Whitney", float(stats.mannwhitneyu(*groups).pvalue)
    return "Kruskal-Wallis", float(stats.kruskal(*groups).pvalue)


def _test_of_counts(counts: pd.DataFrame) -> tuple[str, float] | None:
    cells = counts.loc[:, counts.any()].to_numpy()
    if min(cells.shape) < 2:
        return None
    if cells.shape == (2, 2):
        return "Fisher's exact", float(stats.fisher_exact(cells).pvalue)
    found = stats.chi2_contingency(cells)
    if found.expected_freq.min() >= _FEWEST_EXPECTED:
        return "chi-squared", float(found.pvalue)
    draws = stats.random_table(cells.sum(1), cells.sum(0)).rvs(9999, random_state=0)
    by_luck = ((draws - found.expected_freq) ** 2 / found.expected_freq).sum((1, 2))
    return "chi-squared by permutation", float(
        (1 + (by_luck >= found.statistic - 1e-9).sum()) / 10_000
    )
