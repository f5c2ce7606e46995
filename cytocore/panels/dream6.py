"""The panel of the DREAM6/FlowCAP-II AML study, with its features named as in the study's own tables."""

from dataclasses import replace

from cytocore.panels.names import Kind, parse_channels
from cytocore.panels.panel import Layout, PanelTube, has_same_dyes, likeness, tube_like

DETECTORS = ["FS Lin", "SS Log", "FL1 Log", "FL2 Log", "FL3 Log", "FL4 Log", "FL5 Log"]
LABELS = {
    "T1": "IgG1-FITC IgG1-PE CD45-ECD IgG1-PC5 IgG1-PC7",
    "T2": "Kappa-FIT Lambda-PE CD45-ECD CD19-PC5 CD20-PC7",
    "T3": "CD7-FITC CD4-PE CD45-ECD CD8-PC5 CD2-PC7",
    "T4": "CD15-FITC CD13-PE CD45-ECD CD16-PC5 CD56-PC7",
    "T5": "CD14-FITC CD11c-PE CD45-ECD CD64-PC5 CD33-PC7",
    "T6": "HLA-DR-FITC CD117-PE CD45-ECD CD34-PC5 CD38-PC7",
    "T7": "CD5-FITC CD19-PE CD45-ECD CD3-PC5 CD10-PC7",
    "T8": "NS1 NS2 NS3 NS4 NS5",
}
CONTROL_STAINS = ["", "", "", "", "7AAD", "", ""]


def _tube(name: str) -> PanelTube:
    labels = ["FSC", "SSC", *LABELS[name].split()]
    is_control = name == "T8"
    written = list(zip(DETECTORS, CONTROL_STAINS if is_control else labels, strict=True))
    channels = zip(tube_like(name, tuple(parse_channels(written))).channels, labels, strict=True)
    return PanelTube(name, tuple(replace(c, label=label, is_feature=True) for c, label in channels), is_control)


DREAM6 = tuple(map(_tube, LABELS))


def is_dream6(layout: Layout) -> bool:
    measured = [channel for channel in layout if channel.kind is not Kind.TECHNICAL]
    return len(measured) == len(DETECTORS) and any(
        likeness(tube, layout) == 1 and has_same_dyes(tube, layout) for tube in DREAM6
    )
