import numpy as np

from cytocore.predictors.populations import differs


def test_only_a_population_that_differs_between_the_classes_is_named():
    y, noise = np.arange(54) % 2, np.random.default_rng(0).random(54)
    assert differs(0.002 * y + 0.001 * noise, y)
    assert not differs(0.1 * noise, y)
    assert not differs(np.where((y == 1) & (np.arange(54) < 12), 0.2, 0), y)  # quartiles of 0% in both classes
