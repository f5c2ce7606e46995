"""The usual spellings of dyes and markers."""

from cytocore.names import name_key


def by_spelling(names: dict[str, str]) -> dict[str, str]:
    return {name_key(spelling): name for name, others in names.items() for spelling in (name, *others.split())}


DYES = by_spelling(
    {
        "FITC": "FIT",
        "PE": "RD1 R-PE",
        "ECD": "PE-TexasRed PE-TxRed PE-TR",
        "PC5": "PE-Cy5",
        "PC5.5": "PE-Cy5.5",
        "PC7": "PE-Cy7",
        "PE-CF594": "",
        "PE-Dazzle594": "PE-Dazzle",
        "PerCP": "",
        "PerCP-Cy5.5": "PCP5.5 PCP-Cy5.5 PerCP5.5",
        "APC": "",
        "APC-Cy7": "APC7",
        "APC-Cy5.5": "",
        "APC-H7": "APC-Hilite7",
        "APC-AF700": "AA700",
        "APC-AF750": "AA750",
        "PacB": "PacificBlue PacBlue PB PB450",
        "PacO": "PacificOrange PacOrange PO",
        "KrO": "KromeOrange KO KO525",
        "AmCyan": "",
        "TxRed": "TexasRed",
        "VioBlue": "",
        "VioGreen": "",
        "V450": "HV450 HorizonV450",
        "V500": "HV500 HorizonV500 V500-C",
    }
)

# Families whose members differ in a wavelength, alone or as the acceptor of a tandem: BV421, APC-eF780.
DYE_FAMILIES = by_spelling(
    {
        "AF": "Alexa AlexaFluor Ax A",
        "BV": "BrilliantViolet",
        "BUV": "BrilliantUltraviolet",
        "BB": "BrilliantBlue",
        "DL": "DyLight",
        "eF": "eFluor e",
        "QD": "Qdot",
        "SB": "SuperBright",
        "Fire": "",
        "Vio": "",
        "RB": "",
        "RY": "",
        "R": "",
        "SparkBlue": "",
        "SparkNIR": "",
        "SparkViolet": "",
        "SNv": "SuperNova",
        "OC": "",
    }
    | {f"cFluor{laser}": "" for laser in ("UV", "V", "B", "BYG", "YG", "R")}
)

METALS = "Y|Rh|Pd|Cd|In|Sn|Te|I|Xe|Cs|Ba|La|Ce|Pr|Nd|Sm|Eu|Gd|Tb|Dy|Ho|Er|Tm|Yb|Lu|Os|Ir|Pt|Pb|Bi"

MARKERS = by_spelling(
    {
        "Kappa": "sKappa IgKappa sIgKappa IgK smIgK",
        "Lambda": "sLambda IgLambda sIgLambda IgL smIgL",
        "CD3": "CD3e",
        "CD8": "CD8a",
        "CD25": "IL-2Ra",
        "CD45": "LCA",
        "CD56": "NCAM",
        "CD117": "c-Kit",
        "CD127": "IL-7Ra",
        "CD183": "CXCR3",
        "CD184": "CXCR4",
        "CD185": "CXCR5",
        "CD194": "CCR4",
        "CD195": "CCR5",
        "CD196": "CCR6",
        "CD197": "CCR7",
        "CD235a": "GlyA GlycophorinA",
        "CD274": "PD-L1",
        "CD279": "PD-1",
        "HLA-DR": "DR",
        "Viability": "LiveDead LD",
    }
    | dict.fromkeys(["IgA", "IgD", "IgG", "IgG1", "IgG2a", "IgG2b", "IgM", "7-AAD", "MPO", "TdT"], "")
    | dict.fromkeys(["FMC7", "FoxP3", "Ki-67", "TCRab", "TCRgd"], "")
)
