"""Measures by name."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from manylabel._core.checks import check_weights
from manylabel._core.errors import check_choice
from manylabel._core.types import Array, Matrix
from manylabel.metrics.conventions import get_convention
from manylabel.metrics.curves import AREAS, Curves
from manylabel.metrics.inputs import check_predicted, check_scores, check_truth
from manylabel.metrics.likelihood import capped_log_loss, mean_log_loss
from manylabel.metrics.means import Means
from manylabel.metrics.ranking import Ranking
from manylabel.metrics.sets import AVERAGES, RATIOS, Confusion, Ratio

_ROW_ORDER = ("ranking_loss", "one_error", "coverage", "label_ranking_average_precision")

SET_MEASURES = (
    *(f"{ratio}_{average}" for average in AVERAGES for ratio in RATIOS),
    "hamming_loss",
    "subset_accuracy",
    "subset_loss",
)
SCORE_MEASURES = (
    "log_loss",
    *(f"{area}_{average}" for area in AREAS for average in ("macro", "micro")),
    *_ROW_ORDER,
    *(f"{kind}_at_{k}" for kind in ("precision", "ndcg") for k in (1, 3, 5)),
)


class Evidence:
    """Checked truth and predictions, with the work that measures share done at most once."""

    def __init__(
        self,
        Y: Matrix,
        predicted: Matrix = None,
        scores: Matrix = None,
        *,
        convention: str | None = None,
        sample_weight: Matrix = None,
        label_names: Sequence[str] | None = None,
    ) -> None:
        self.convention = get_convention(convention)
        self.truth = check_truth(Y, label_names)
        self.weights = check_weights(sample_weight, self.truth.n_samples)
        self.means = Means(self.truth, self.weights)
        self._predicted, self._scores = predicted, scores

    @cached_property
    def confusion(self) -> Confusion:
        return Confusion(self.truth, check_predicted(self.truth, self._predicted), self.means)

    @cached_property
    def scores(self) -> Array:
        return check_scores(self.truth, self._scores)

    @cached_property
    def ranking(self) -> Ranking:
        return Ranking(self.truth, self.scores, self.means)

    @cached_property
    def curves(self) -> Curves:
        return Curves(self.truth, self.scores, self.weights)


@dataclass(frozen=True)
class Measure:
    """One measure. ``kind`` is its name without the average, the beta or the k.

    ``average`` says what it is a mean over: "samples" (rows), "macro" (labels) or "micro" (cells).
    """

    name: str
    kind: str
    average: str
    ratio: Ratio | None = None
    k: int = 0

    @property
    def greater_is_better(self) -> bool:
        return not self.kind.endswith(("loss", "error", "coverage"))

    @property
    def needs_scores(self) -> bool:
        return self.ratio is None and self.name not in SET_MEASURES

    def __call__(
        self,
        Y: Matrix,
        output: Matrix,
        *,
        convention: str | None = None,
        sample_weight: Matrix = None,
        warn: bool = False,
    ) -> float:
        """Measure ``output``, which is scores if `needs_scores` and predicted sets otherwise."""
        evidence = Evidence(Y, output, output, convention=convention, sample_weight=sample_weight)
        if warn and self.average == "macro" and self.needs_scores:
            evidence.curves.warn_left_out(self.kind, evidence.convention)
        elif warn and self.average == "macro":
            evidence.confusion.warn_left_out(evidence.convention)
        return self.of(evidence)

    def of(self, evidence: Evidence) -> float:
        if self.ratio is not None:
            return evidence.confusion.ratio(self.ratio, self.average, evidence.convention)
        match self.kind:
            case "hamming_loss":
                return evidence.confusion.hamming_loss()
            case "subset_accuracy":
                return evidence.confusion.subset_accuracy()
            case "subset_loss":
                return 1 - evidence.confusion.subset_accuracy()
            case "log_loss":
                return mean_log_loss(evidence.truth, evidence.scores, evidence.means)
            case "read_log_loss":
                return capped_log_loss(evidence.truth, evidence.scores, evidence.means)
            case "auprc" | "auroc":
                return evidence.curves.area(self.kind, self.average, evidence.convention)
            case "precision_at":
                return evidence.ranking.precision_at(self.k)
            case "ndcg_at":
                return evidence.ranking.ndcg_at(self.k)
            case _:
                return float(getattr(evidence.ranking, self.kind)())


def get_measure(name: str) -> Measure:
    """The measure for a key of `evaluate`, or one such as "f0.5_macro" or "ndcg_at_10"."""
    if found := re.fullmatch(r"f(\d+(?:\.\d+)?)_(samples|macro|micro)", str(name)):
        return Measure(name, "fbeta", found[2], Ratio.fbeta(float(found[1])))
    if found := re.fullmatch(r"(precision_at|ndcg_at)_([1-9]\d{0,8})", str(name)):
        return Measure(name, found[1], "samples", k=int(found[2]))
    check_choice("The measure", name, (*SET_MEASURES, *SCORE_MEASURES, "read_log_loss"))
    kind, _, average = name.rpartition("_")
    if average in AVERAGES:
        return Measure(name, kind, average, RATIOS.get(kind))
    return Measure(name, name, "micro" if name in ("hamming_loss", "log_loss") else "samples")
