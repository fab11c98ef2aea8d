"""The fitted models that `AutoClassifier` blends."""

from dataclasses import dataclass

from manylabel._core.storable import expect, storable
from manylabel._core.types import Array, Matrix
from manylabel.methods.base import MultilabelClassifier
from manylabel.tuning.forest import Forest


@storable
@dataclass(frozen=True)
class Member:
    """A model, and how to read a rough probability from it."""

    model: MultilabelClassifier | Forest
    reads_margins: bool = False

    def __post_init__(self) -> None:
        expect(isinstance(self.model, MultilabelClassifier | Forest), "a model to blend")
        expect(not self.reads_margins or hasattr(self.model, "decision_function"), "margins")

    @property
    def shape(self) -> tuple[int, int]:
        """The number of features that the model takes, and of labels that it scores."""
        if isinstance(self.model, Forest):
            return self.model.n_features, self.model.n_labels
        return self.model.n_features_in_, self.model.n_labels_

    def __call__(self, X: Matrix) -> Array:
        if self.reads_margins and not isinstance(self.model, Forest):
            return from_margins(self.model.decision_function(X))
        return self.model.predict_proba(X)


def from_margins(margins: Array) -> Array:
    """Squared losses make a margin estimate 2p - 1. A constant label's huge margin is cut short."""
    scores: Array = (margins.clip(-3, 3) + 1) / 2
    return scores
