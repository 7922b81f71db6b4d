"""`python -m benchmarks.prediction_intervals [RUNS]`: the coverage of `classify`'s 95% intervals."""

import sys

import numpy as np
import pandas as pd

from cohortrank.compute.prediction.folds import Scheme
from cohortrank.compute.prediction.intervals import estimate_accuracy_interval
from cohortrank.compute.prediction.metrics import pooled
from cohortrank.compute.prediction.recipes import Settings
from cohortrank.compute.prediction.selection import GeneRule
from cohortrank.compute.prediction.training import Samples
from cohortrank.compute.prediction.validation import Trial, fit_on_all

GENE_COUNT, MARKER_COUNT, TEST_SAMPLE_COUNT = 1000, 10, 3000
CLASS_SIZES = [(10, 10), (20, 20), (60, 60), (45, 15), (20, 20, 20)]
SIGNALS = {"none": 0, "moderate": 7, "strong": 11}
"""The shift of a marker gene in standard deviations, times the square root of the sample count."""
CLASSIFIERS = ("dlda", "3nn", "centroid")


def simulate_values(rng, labels, shift):
    """Samples × genes, with unequal variances, three latent factors, and markers for all classes but one."""
    population = np.random.default_rng(0)
    loadings, precisions = population.normal(0, 0.3, (3, GENE_COUNT)), population.gamma(3, 1, GENE_COUNT)
    values = rng.standard_normal((len(labels), GENE_COUNT)) + rng.standard_normal((len(labels), 3)) @ loadings
    values += shift * (np.arange(GENE_COUNT) // MARKER_COUNT == labels[:, None] - 1)
    return (8 + values / np.sqrt(precisions)).astype(np.float32)


def measure_coverage(class_sizes, signal, scheme_names, run_count):
    """A row for each run, scheme and classifier. The truth is the final model's accuracy on new samples."""
    rng, class_count = np.random.default_rng([signal, *class_sizes]), len(class_sizes)
    labels = np.repeat(np.arange(class_count), class_sizes)
    test_labels, shift = np.resize(labels, TEST_SAMPLE_COUNT), signal / np.sqrt(len(labels))
    test_values, rows = simulate_values(rng, test_labels, shift), []
    for seed in range(run_count):
        samples = Samples(simulate_values(rng, labels, shift), None, False)
        for name in scheme_names:
            is_bootstrap = name == "632"
            scheme = (
                Scheme("bootstrap", 20, 1, seed) if is_bootstrap else Scheme.named(name, len(labels), 1, seed)
            )
            trial = Trial(labels, class_count, None, scheme, CLASSIFIERS, Settings((GeneRule(),)))
            if name == scheme_names[0]:
                truths = [
                    model.scores(test_values).argmax(axis=1) == test_labels
                    for model in fit_on_all(samples, trial)
                ]
            split = trial.split(samples, labels)
            for recipe, is_correct in zip(trial.recipes, truths, strict=True):
                votes = pooled(labels, trial.folds.tests[1], recipe.fit(split).held_out(split), is_bootstrap)[
                    2
                ]
                hits = votes[np.arange(len(labels)), labels]
                # The accuracy, and the sensitivity of the last class, which is the smallest.
                estimates = hits.mean(), hits[labels == labels[-1]].mean()
                truth = np.array([is_correct.mean(), is_correct[test_labels == labels[-1]].mean()])
                low, high = estimate_accuracy_interval(
                    estimates, (len(labels), class_sizes[-1]), scheme.effective_fold_count
                )
                rows.append((name, truth[0], *(low <= truth) & (truth <= high), high[0] - low[0]))
    return pd.DataFrame(rows, columns=["cv", "truth", "coverage", "sensitivity_coverage", "width"])


def main(run_count):
    tables = {
        (signal_name, str(sizes)): measure_coverage(sizes, signal, ("loo", "10", "5", "2", "632"), run_count)
        for signal_name, signal in SIGNALS.items()
        for sizes in CLASS_SIZES
    }
    cells = pd.concat(tables, names=["signal", "sizes"]).groupby(["signal", "sizes", "cv"], sort=False).mean()
    print(cells.round(3).to_string())
    print(cells.groupby(["cv", "signal"], sort=False).agg(["min", "mean"]).round(3).to_string())
    print(f"A coverage of 0.95 has a standard error of at most {np.sqrt(0.0475 / run_count):.3f}.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200)
