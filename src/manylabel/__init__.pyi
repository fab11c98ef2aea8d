# The public names. Type checkers read this file, and so does the package, to load each on demand.

from manylabel import metrics as metrics
from manylabel._core.errors import InputError as InputError
from manylabel._core.errors import LimitError as LimitError
from manylabel._core.errors import ManylabelError as ManylabelError
from manylabel._core.errors import ManylabelWarning as ManylabelWarning
from manylabel._core.errors import MissingExtraError as MissingExtraError
from manylabel._core.limits import limits as limits
from manylabel.data.dataset import Dataset as Dataset
from manylabel.data.fetch import fetch_dataset as fetch_dataset
from manylabel.data.io import read_dataset as read_dataset
from manylabel.data.io import write_dataset as write_dataset
from manylabel.data.splits import MultilabelStratifiedKFold as MultilabelStratifiedKFold
from manylabel.data.splits import stratified_split as stratified_split
from manylabel.data.statistics import describe as describe
from manylabel.learners.kernel.least_squares import KernelLeastSquares as KernelLeastSquares
from manylabel.learners.kernel.svm import KernelSVM as KernelSVM
from manylabel.learners.linear.learner import LinearSVM as LinearSVM
from manylabel.learners.linear.learner import Logistic as Logistic
from manylabel.methods.binary_relevance import BinaryRelevance as BinaryRelevance
from manylabel.methods.calibrated_label_ranking import (
    CalibratedLabelRanking as CalibratedLabelRanking,
)
from manylabel.methods.classifier_chain import ClassifierChain as ClassifierChain
from manylabel.methods.ensemble_of_binary_relevance import (
    EnsembleOfBinaryRelevance as EnsembleOfBinaryRelevance,
)
from manylabel.methods.ensemble_of_chains import EnsembleOfChains as EnsembleOfChains
from manylabel.methods.ensemble_of_pruned_sets import EnsembleOfPrunedSets as EnsembleOfPrunedSets
from manylabel.methods.label_powerset import LabelPowerset as LabelPowerset
from manylabel.methods.meta_stacking import MetaStacking as MetaStacking
from manylabel.methods.mlknn import MLkNN as MLkNN
from manylabel.methods.pruned_sets import PrunedSets as PrunedSets
from manylabel.methods.rakel import RAkEL as RAkEL
from manylabel.methods.subset_mapping import SubsetMapping as SubsetMapping
from manylabel.metrics import evaluate as evaluate
from manylabel.study.comparison import compare as compare
from manylabel.synthetic.generator import generate as generate
from manylabel.tagger.model_file import load_model as load_model
from manylabel.tagger.model_file import save_model as save_model
from manylabel.tagger.tagger import Tagger as Tagger
from manylabel.tuning.auto import AutoClassifier as AutoClassifier
from manylabel.tuning.calibration import CalibratedProbabilities as CalibratedProbabilities
from manylabel.tuning.decision import TunedDecision as TunedDecision
from manylabel.tuning.parameters import TunedParameters as TunedParameters

__version__: str
