"""One false-alarm budget for the whole suite.

Each statistical comparison is made at level 0.001 / COMPARISONS, so by Bonferroni's inequality a correct
program fails any of them with probability at most 0.001.
"""

from scipy import stats

COMPARISONS = 2000  # more than the suite makes
LEVEL = 0.001 / COMPARISONS
Z = stats.norm.isf(LEVEL / 2)


def assert_rate(successes, runs, probability):
    assert stats.binomtest(int(successes), runs, probability).pvalue > LEVEL, (successes / runs, probability)


def assert_mean(samples, expected):
    assert abs(samples.mean() - expected) <= Z * stats.sem(samples), (samples.mean(), expected)


def assert_same_mean(first, second):
    error = (stats.sem(first) ** 2 + stats.sem(second) ** 2) ** 0.5
    assert abs(first.mean() - second.mean()) <= Z * error, (first.mean(), second.mean())


def assert_same_distribution(first, second):
    assert stats.ks_2samp(first, second, method="asymp").pvalue > LEVEL, (first.mean(), second.mean())
