"""The short names of methods and learners, as the command line and `compare` take them.

To add a method, write its file, export it from the package, and give it a line here.
"""

METHODS = {
    "br": "BinaryRelevance",
    "cc": "ClassifierChain",
    "ebr": "EnsembleOfBinaryRelevance",
    "ecc": "EnsembleOfChains",
    "ms": "MetaStacking",
    "sm": "SubsetMapping",
    "lp": "LabelPowerset",
    "ps": "PrunedSets",
    "eps": "EnsembleOfPrunedSets",
    "rakel": "RAkEL",
    "clr": "CalibratedLabelRanking",
    "mlknn": "MLkNN",
}

LEARNERS = {
    "logistic": "Logistic",
    "linear-svm": "LinearSVM",
    "kernel-svm": "KernelSVM",
    "kernel-ls": "KernelLeastSquares",
}
