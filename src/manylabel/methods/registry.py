"""The short names of methods and learners, as the command line and `compare` take them.

Every exported method is here. Its short name is its file's, unless the papers abbreviate it.
"""

from manylabel._core.exports import MODULE_OF

_ABBREVIATIONS = {
    "binary_relevance": "br",
    "calibrated_label_ranking": "clr",
    "classifier_chain": "cc",
    "ensemble_of_binary_relevance": "ebr",
    "ensemble_of_chains": "ecc",
    "ensemble_of_pruned_sets": "eps",
    "label_powerset": "lp",
    "meta_stacking": "ms",
    "pruned_sets": "ps",
    "subset_mapping": "sm",
}

METHODS = {
    _ABBREVIATIONS.get(file, file): name
    for name, module in MODULE_OF.items()
    if (file := module.removeprefix("manylabel.methods.")) != module
}

LEARNERS = {
    "logistic": "Logistic",
    "linear-svm": "LinearSVM",
    "kernel-svm": "KernelSVM",
    "kernel-ls": "KernelLeastSquares",
}
