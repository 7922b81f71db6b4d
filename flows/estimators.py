"""The scikit-learn estimators that `cohortrank.estimators` offers."""

from cohortrank.compute.integration.anchor import AnchoredCentring
from cohortrank.compute.integration.combat import ComBat
from cohortrank.compute.integration.ranks import MedianRankScores, QuantileDiscretization
from cohortrank.compute.integration.standard import FunctionalProfiles, StudyZScores
from cohortrank.compute.prediction.estimators import (
    BayesianCompoundCovariate,
    BestOf,
    BinaryTree,
    Classifier,
    CompoundCovariate,
    DiagonalDiscriminant,
    GreedyPairs,
    LowErrorGenes,
    NearestCentroid,
    NearestNeighbours,
    RecursiveElimination,
    ShrunkenCentroids,
    SignificantGenes,
    SupportVectorMachine,
    TopGenes,
    TopScoringPairs,
)

__all__ = [
    "AnchoredCentring",
    "BayesianCompoundCovariate",
    "BestOf",
    "BinaryTree",
    "Classifier",
    "ComBat",
    "CompoundCovariate",
    "DiagonalDiscriminant",
    "FunctionalProfiles",
    "GreedyPairs",
    "LowErrorGenes",
    "MedianRankScores",
    "NearestCentroid",
    "NearestNeighbours",
    "QuantileDiscretization",
    "RecursiveElimination",
    "ShrunkenCentroids",
    "SignificantGenes",
    "StudyZScores",
    "SupportVectorMachine",
    "TopGenes",
    "TopScoringPairs",
]
