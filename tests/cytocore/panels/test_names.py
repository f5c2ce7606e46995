import pytest

from cytocore.panels.names import Kind, is_feature, parse_channel, parse_channels


@pytest.mark.parametrize(
    ("detector", "description", "marker", "label"),
    [
        ("FL4 Log", "CD16-PC5", "CD16", "CD16-PC5"),
        ("FL4 Log", " cd16 PE-Cy5", "CD16", "CD16-PC5"),
        ("CD16-PC5", "", "CD16", "CD16-PC5"),
        ("Nd142Di", "142Nd_CD19", "CD19", "CD19-142Nd"),
        ("Nd142Di", "CD19", "CD19", "CD19-142Nd"),
        ("CD3(Cd112)Dd", "", "CD3", "CD3-112Cd"),
        ("CD117", "", "CD117", "CD117"),
        ("PE-A", "CD38 (15ul)", "CD38", "CD38-PE"),
        ("PE-Cy7-A", "CD3 + CD10 (3-5ul)", "CD3+CD10", "CD3+CD10-PC7"),
        ("FL1 Log", "Kappa-FIT", "Kappa", "Kappa-FITC"),
        ("FL1 Log", "sKappa-FITC", "Kappa", "Kappa-FITC"),
        ("FL1 Log", "HLA DR-FITC", "HLA-DR", "HLA-DR-FITC"),
        ("FL2 Log", "CD11C PE", "CD11c", "CD11c-PE"),
        ("FL1-A", "cd45ra APC-Alexa Fluor 750-A", "CD45RA", "CD45RA-APC-AF750"),
        ("FL1-H", "CD4 FITC", "CD4", "CD4-FITC-H"),
        ("Comp-PerCP-Cy5-5-A :: CD19", "", "CD19", "CD19-PerCP-Cy5.5"),
        ("BL 530/30-A", "CD21;FITC;530/30@488/B", "CD21", "CD21-FITC"),
        ("VL 525/50-A", "B220", "B220", "B220"),
        ("FS Lin", "FS Lin", "FSC", "FSC"),
        ("SS INT LIN", "", "SSC", "SSC-A"),
        ("FSC.H", "FSC-Height", "FSC", "FSC-H"),
    ],
)
def test_spellings_of_a_marker_agree(detector, description, marker, label):
    channel = parse_channel(detector, description)
    assert (channel.marker, channel.label) == (marker, label)


@pytest.mark.parametrize(
    "written",
    [
        ("FL1 Log", "FL1 Log"),
        ("Pacific Blue-A", ""),
        ("FL1-A", "FITC-A"),
        ("FL1-H", "FL1-Height"),
        ("Xe131Di", "131Xe"),
    ],
)
def test_a_detector_is_no_marker(written):
    assert parse_channel(*written).kind is Kind.UNNAMED


@pytest.mark.parametrize(
    "written",
    [(name, "") for name in ["", "Time", "Event_length", "Unnamed: 0", "Event #", "tSNE1", "UMAP_2", "Width", "HDR-T"]]
    + [("Pd102Di", "102Pd_BC1"), ("Time", "Time (51.20 sec.)")],
)
def test_technical_channels_stay_out_of_the_features(written):
    channels = parse_channels([written, ("FSC-A", "")])
    assert [is_feature(channel, channels) for channel in channels] == [False, True]


def test_repeated_names_get_labels_of_their_own():
    channels = parse_channels([("FL1", "IgG1"), ("FL2", "IgG1"), ("FL3", ""), ("FL3", "")])
    assert [channel.label for channel in channels] == ["IgG1 (FL1)", "IgG1 (FL2)", "FL3", "FL3 #2"]


def test_further_aliases_apply():
    assert parse_channel("PE-A", "Leu-4", aliases={"leu4": "CD3"}).label == "CD3-PE"
