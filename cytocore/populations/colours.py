"""The colours of populations and groups, in the explorer and in its figures alike."""

# Neighbours in the list differ strongly, because similar populations follow each other and touch on the map.
COLOURS = (
    "#0072b2", "#e69f00", "#009e73", "#cc3311", "#8856c7", "#56b4e9", "#a6761d", "#e7298a", "#66a61e", "#332288",
    "#ff7f5c", "#17becf", "#882255", "#c9c227", "#117733", "#f29ec4", "#555555", "#9bb7ff", "#b15928", "#5fd3a0",
    "#c51fd1", "#666600", "#00616b", "#d8a878",
)  # fmt: skip
