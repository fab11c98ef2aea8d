"""Multi-label classification: give each text or record its set of tags.

Names load on first use, so importing the package loads neither scikit-learn nor Numba.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "1.0.0"

_MODULE_OF = {
    "InputError": "_core.errors",
    "LimitError": "_core.errors",
    "ManylabelError": "_core.errors",
    "ManylabelWarning": "_core.errors",
    "MissingExtraError": "_core.errors",
    "limits": "_core.limits",
    "Dataset": "data.dataset",
    "fetch_dataset": "data.fetch",
    "read_dataset": "data.io",
    "write_dataset": "data.io",
    "MultilabelStratifiedKFold": "data.splits",
    "stratified_split": "data.splits",
    "describe": "data.statistics",
    "KernelLeastSquares": "learners.kernel.least_squares",
    "KernelSVM": "learners.kernel.svm",
    "LinearSVM": "learners.linear.learner",
    "Logistic": "learners.linear.learner",
    "BinaryRelevance": "methods.binary_relevance",
    "CalibratedLabelRanking": "methods.calibrated_label_ranking",
    "ClassifierChain": "methods.classifier_chain",
    "EnsembleOfBinaryRelevance": "methods.ensemble_of_binary_relevance",
    "EnsembleOfChains": "methods.ensemble_of_chains",
    "EnsembleOfPrunedSets": "methods.ensemble_of_pruned_sets",
    "LabelPowerset": "methods.label_powerset",
    "MetaStacking": "methods.meta_stacking",
    "MLkNN": "methods.mlknn",
    "PrunedSets": "methods.pruned_sets",
    "RAkEL": "methods.rakel",
    "SubsetMapping": "methods.subset_mapping",
    "evaluate": "metrics",
    "compare": "study.comparison",
    "generate": "synthetic.generator",
    "load_model": "tagger.model_file",
    "save_model": "tagger.model_file",
    "Tagger": "tagger.tagger",
    "AutoClassifier": "tuning.auto",
    "CalibratedProbabilities": "tuning.calibration",
    "TunedDecision": "tuning.decision",
    "TunedParameters": "tuning.parameters",
}

__all__ = list(_MODULE_OF)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name == "metrics":
            return import_module("manylabel.metrics")
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'manylabel' has no attribute {name!r}")
        return getattr(import_module(f"manylabel.{_MODULE_OF[name]}"), name)

    def __dir__() -> list[str]:
        return sorted([*_MODULE_OF, "metrics", "__version__"])
