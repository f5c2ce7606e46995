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
        ("FL2-A", "CD34PE", "CD34", "CD34-PE"),
        ("FL4-A", "CD79aPC7", "CD79a", "CD79a-PC7"),
        ("FL10 INT", "45 KO", "CD45", "CD45-KrO"),
        ("APC-A", "anti-CD19 (HIB19)", "CD19", "CD19-APC"),
        ("FL1-A", "CD279 PD-1 BV421", "CD279", "CD279-BV421"),
        ("FL1-A", "CD4 (CD8)", "CD4 (CD8)", "CD4 (CD8)"),
        ("FL1-A", "sCD3", "CD3", "CD3"),
        ("FL1-A", "cCD3", "cyCD3", "cyCD3"),
        ("FL8-A", "CD10 APC-C750", "CD10", "CD10-APC-C750"),
        ("cFluor B548-A", "CD8 : cFluor B548 - Area", "CD8", "CD8-cFluorB548"),
        ("Sm147Di", "147Sm_CD20_v", "CD20", "CD20-147Sm"),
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
        ("YG582-A", "PE"),
    ],
)
def test_a_detector_is_no_marker(written):
    assert parse_channel(*written).kind is Kind.UNNAMED


@pytest.mark.parametrize(
    "written",
    [(name, "") for name in ["", "Time", "Event_length", "Unnamed: 0", "Event #", "tSNE1", "UMAP_2", "Width", "HDR-T"]]
    + [
        (name, "")
        for name in ["X", "tSNE_of_CD45_X", "OmiqFileIndex", "Orig_Row_Number", "Diagnosis", "Batch", "Well ID"]
    ]
    + [("Cd114Di", "114Cd_CD45_BC"), ("T0", "TLSW"), ("Pd102Di", "102Pd_BC1"), ("Time", "Time (51.20 sec.)")],
)
def test_technical_channels_stay_out_of_the_features(written):
    channels = parse_channels([written, ("FSC-A", "")])
    assert [is_feature(channel, channels) for channel in channels] == [False, True]


def test_repeated_names_get_labels_of_their_own():
    channels = parse_channels([("FL1", "IgG1"), ("FL2", "IgG1"), ("FL3", ""), ("FL3", "")])
    assert [channel.label for channel in channels] == ["IgG1 (FL1)", "IgG1 (FL2)", "FL3", "FL3 #2"]


def test_further_aliases_apply():
    assert parse_channel("PE-A", "Leu-4", aliases={"leu4": "CD3"}).label == "CD3-PE"


def test_of_a_detector_exported_twice_only_the_compensated_one_is_a_feature():
    channels = parse_channels([("FITC-A", "CD3"), ("FJComp-FITC-A", "CD3")])
    assert [(each.label, is_feature(each, channels)) for each in channels] == [
        ("FITC-A raw", False),
        ("CD3-FITC", True),
    ]
