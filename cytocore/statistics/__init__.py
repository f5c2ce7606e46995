"""What is computed from one tube's events without any label, and can therefore be cached."""


def warm_up() -> None:
    """Compile the kernels, or load them from numba's cache."""
    import numpy as np

    from cytocore.statistics import expansion, histograms, moments, scatter, tallies

    events = np.ones((1, 2), dtype=np.float32)
    columns = expansion.Expansion.for_channels(1)
    moments.summary(events)
    histograms.histogram(events, [0], np.arange(histograms.BINS + 1.0)[None])
    expansion.rough_projection(events, columns, np.ones(3))
    scatter.scatter(events)
    tallies.tally(events, columns, np.ones((3, 1)), np.zeros(1), 2)
