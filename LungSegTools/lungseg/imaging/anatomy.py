"""The one table of names, label values, colours and codes."""

from dataclasses import dataclass, replace

Colour = tuple[int, int, int]
RIGHT, LEFT = 1, 2
RUL, RML, RLL, LUL, LLL = 1, 2, 3, 4, 5
TRACHEA, RIGHT_MAIN, LEFT_MAIN, INTERMEDIUS = 100, 101, 102, 103
LOBAR_OFFSET = 110  # a lobe's bronchus, artery or vein has the lobe's label plus this
CENTRAL = 100  # the pulmonary trunk and main arteries, or the stems of the four veins
ARTERY, VEIN = 1, 2


@dataclass(frozen=True)
class Code:
    """A SNOMED CT concept."""

    value: str
    meaning: str


ANATOMICAL_STRUCTURE = Code("123037004", "Anatomical Structure")
SIDE_CODES = {RIGHT: Code("24028007", "Right"), LEFT: Code("7771000", "Left")}
_LUNG = Code("39607008", "Lung")
_UPPER = Code("45653009", "Upper lobe of lung")
_MIDDLE = Code("72481006", "Middle lobe of right lung")
_LOWER = Code("90572001", "Lower lobe of lung")
_SEGMENT = Code("72674008", "Segment of lung")
_BRONCHUS = Code("955009", "Bronchus")


@dataclass(frozen=True)
class Structure:
    """One label value. `key` is the short name that users type and files store; 0 means no side or lobe."""

    label: int
    key: str
    name: str
    colour: Colour
    code: Code
    side: int = 0
    lobe: int = 0

    @property
    def title(self) -> str:
        """Number and name together, since numbering schemes differ."""
        return self.name if self.key.lower() == self.name.lower() else f"{self.key} {self.name}"

    @property
    def modifier(self) -> Code | None:
        """The side as a code, unless the concept names it already."""
        return None if self.code == _MIDDLE else SIDE_CODES.get(self.side)


def _table(*structures: Structure) -> dict[int, Structure]:
    return {structure.label: structure for structure in structures}


# The colours within each table, and those of a plan, stay apart for readers who lack any one kind of cone.
LESION_COLOUR, MARGIN_COLOUR, RESECTION_COLOUR = (255, 190, 0), (245, 255, 255), (40, 165, 140)
# As in Slicer's own table: by the blood that they carry, so the arteries are blue.
ARTERY_COLOUR, VEIN_COLOUR = (45, 85, 205), (200, 45, 45)
LUNGS = _table(
    Structure(RIGHT, "Right lung", "Right lung", (86, 160, 211), _LUNG, RIGHT),
    Structure(LEFT, "Left lung", "Left lung", (230, 145, 90), _LUNG, LEFT),
)
LOBES = _table(
    Structure(RUL, "RUL", "right upper lobe", (255, 175, 35), _UPPER, RIGHT, RUL),
    Structure(RML, "RML", "right middle lobe", (115, 235, 215), _MIDDLE, RIGHT, RML),
    Structure(RLL, "RLL", "right lower lobe", (155, 135, 255), _LOWER, RIGHT, RLL),
    Structure(LUL, "LUL", "left upper lobe", (15, 115, 35), _UPPER, LEFT, LUL),
    Structure(LLL, "LLL", "left lower lobe", (135, 75, 115), _LOWER, LEFT, LLL),
)
AIRWAYS = _table(
    Structure(1, "Airways", "Airways", (190, 222, 235), Code("110726009", "Trachea and bronchus"))
)

# Lobe, number, name, colour, and the subsegment letters. A number has the same colour in both lungs.
_SEGMENT_ROWS: list[tuple[int, str, str, Colour, str]] = [
    (RUL, "1", "apical", (255, 215, 55), "ab"),
    (RUL, "2", "posterior", (95, 75, 175), "ab"),
    (RUL, "3", "anterior", (75, 175, 135), "ab"),
    (RML, "4", "lateral", (195, 195, 255), "ab"),
    (RML, "5", "medial", (135, 75, 15), "ab"),
    (RLL, "6", "superior", (55, 255, 195), "abc"),
    (RLL, "7", "medial basal", (35, 115, 95), "ab"),
    (RLL, "8", "anterior basal", (135, 115, 255), "ab"),
    (RLL, "9", "lateral basal", (135, 155, 15), "ab"),
    (RLL, "10", "posterior basal", (175, 115, 155), "abc"),
    (LUL, "1+2", "apicoposterior", (255, 215, 55), "abc"),
    (LUL, "3", "anterior", (75, 175, 135), "abc"),
    (LUL, "4", "superior lingular", (195, 195, 255), "ab"),
    (LUL, "5", "inferior lingular", (135, 75, 15), "ab"),
    (LLL, "6", "superior", (55, 255, 195), "abc"),
    (LLL, "7+8", "anteromedial basal", (135, 115, 255), "ab"),
    (LLL, "9", "lateral basal", (135, 155, 15), "ab"),
    (LLL, "10", "posterior basal", (175, 115, 155), "abc"),
]
_SIDE_LETTER = {RIGHT: "R", LEFT: "L"}


def _numbered(letter: str, code: Code) -> list[Structure]:
    return [
        Structure(label, f"{_SIDE_LETTER[side]}{letter}{number}", name, colour, code, side, lobe)
        for label, (lobe, number, name, colour, _) in enumerate(_SEGMENT_ROWS, 1)
        for side in [LOBES[lobe].side]
    ]


def _shaded(colour: Colour, step: int) -> Colour:
    towards = (0, 255, 0)[step]
    red, green, blue = (round(c + (towards - c) * (0.0, 0.45, 0.35)[step]) for c in colour)
    return red, green, blue


SEGMENTS = _table(*_numbered("S", _SEGMENT))
# A subsegment's label is ten times its segment's, plus 1 for a, 2 for b or 3 for c. Ten times the
# segment's label alone is a segment that the tree does not divide.
SUBSEGMENTS = _table(
    *(
        Structure(
            10 * s.label + n, s.key + letter, s.name, _shaded(s.colour, max(n - 1, 0)), s.code, s.side, s.lobe
        )
        for s, row in zip(SEGMENTS.values(), _SEGMENT_ROWS, strict=True)
        for n, letter in enumerate(["", *row[4]])
    )
)
# The scheme that keeps left S1 and S2, and S7 and S8, apart; 21 and 22 where the tree does not divide them.
SEGMENTS_20 = SEGMENTS | _table(
    Structure(11, "LS1", "apical", (255, 215, 55), _SEGMENT, LEFT, LUL),
    Structure(16, "LS8", "anterior basal", (135, 115, 255), _SEGMENT, LEFT, LLL),
    Structure(19, "LS2", "posterior", (95, 75, 175), _SEGMENT, LEFT, LUL),
    Structure(20, "LS7", "medial basal", (35, 115, 95), _SEGMENT, LEFT, LLL),
    replace(SEGMENTS[11], label=21),
    replace(SEGMENTS[16], label=22),
)
BRONCHI = _table(
    *_numbered("B", _BRONCHUS),
    Structure(TRACHEA, "Trachea", "Trachea", (214, 214, 214), Code("44567001", "Trachea")),
    Structure(RIGHT_MAIN, "RMB", "right main bronchus", (168, 184, 204), _BRONCHUS, RIGHT),
    Structure(LEFT_MAIN, "LMB", "left main bronchus", (204, 184, 168), _BRONCHUS, LEFT),
    Structure(INTERMEDIUS, "BI", "bronchus intermedius", (138, 158, 178), _BRONCHUS, RIGHT),
    *(
        Structure(
            LOBAR_OFFSET + n,
            f"{lobe.key}B",
            f"{lobe.name} bronchus",
            _shaded(lobe.colour, 1),
            _BRONCHUS,
            lobe.side,
            n,
        )
        for n, lobe in LOBES.items()
    ),
)


def _vessels(letter: str, word: str, central: Structure) -> dict[int, Structure]:
    colour, code = central.colour, central.code
    return _table(
        *(replace(s, name=f"{s.name} {word}", colour=colour) for s in _numbered(letter, code)),
        central,
        *(
            Structure(LOBAR_OFFSET + n, lobe.key + letter, f"{lobe.name} {word}", colour, code, lobe.side, n)
            for n, lobe in LOBES.items()
        ),
    )


ARTERIES = _vessels(
    "A",
    "artery",
    Structure(
        CENTRAL,
        "PA",
        "pulmonary trunk and main arteries",
        ARTERY_COLOUR,
        Code("81040000", "Pulmonary artery"),
    ),
)
VEINS = _vessels(
    "V",
    "vein",
    Structure(CENTRAL, "PV", "main pulmonary veins", VEIN_COLOUR, Code("122972007", "Pulmonary vein")),
)
VESSEL_KINDS = {ARTERY: "arteries", VEIN: "veins"}
LESION = _table(Structure(1, "Lesion", "Lesion", LESION_COLOUR, Code("52988006", "Lesion")))
RESECTION = _table(Structure(1, "Resection", "Resection", RESECTION_COLOUR, _LUNG))
# The table behind each kind of label map, by the stem of its file.
TABLES = {
    "lungs": LUNGS,
    "lobes": LOBES,
    "airways": AIRWAYS,
    "bronchi": BRONCHI,
    "segments": SEGMENTS,
    "subsegments": SUBSEGMENTS,
    "segments20": SEGMENTS_20,
    "arteries": ARTERIES,
    "veins": VEINS,
    "lesion": LESION,
    "resection": RESECTION,
}


def segments_of(lobe: int) -> list[int]:
    """The labels of a lobe's segments."""
    return [segment.label for segment in SEGMENTS.values() if segment.lobe == lobe]


def lobes_of(side: int) -> list[int]:
    """The labels of a lung's lobes, from the top down."""
    return [lobe.label for lobe in LOBES.values() if lobe.side == side]
