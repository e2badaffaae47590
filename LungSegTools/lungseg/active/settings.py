"""The choices that define a study. Nothing heavy is imported here, since the command line lists them."""

import re
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from lungseg.errors import InputError

LIDC_CHARACTERISTICS = (
    "subtlety",
    "internal_structure",
    "calcification",
    "sphericity",
    "margin",
    "lobulation",
    "spiculation",
    "texture",
)
# One digit key for each class.
MAX_CLASSES = 9
# The only label of a region or a chest, whose real answer is the paint or the corrections.
DONE = "done"
# An answer that is no class. Nothing is learnt from it.
CANNOT_TELL = "cannot tell"
MAX_READERS = 9
_NEGATIVE = re.compile(
    r"(benign|b[eé]nin|normal|healthy|control|negative|absent|non|no\b|not\b).*|0|false|neg|-"
)
_POSITIVE = re.compile(r"(malign|cancer|abnormal|positive|present|suspicious).*|1|true|yes|pos|\+")
# Each round predicts every waiting region, so only a sample of a large volume is queued at a time.
REGIONS_AT_ONCE = 100


def class_name(text: str) -> str:
    """A label as it is stored, whatever its letter case and spaces, and with 1.0 as 1."""
    return re.sub(r"^(\d+)[.,]0{1,2}$", r"\1", " ".join(text.split()).casefold())


def column_name(text: str) -> str:
    """A header as it is stored: "Internal structure" and "internalStructure" are internal_structure."""
    return "_".join(re.findall(r"[^\W_]+", text.casefold())).replace(
        "internalstructure", "internal_structure"
    )


def evident_positive(classes: tuple[str, ...]) -> str:
    """Of two classes, the one whose name or whose opposite's name shows it to be the finding; else ""."""
    if len(classes) != 2:
        return ""
    # Of 1 and 2, either may be the finding.
    if all(map(str.isdigit, classes)):
        return "1" if set(classes) == {"0", "1"} else ""
    first, second = (bool(_POSITIVE.fullmatch(name)) - bool(_NEGATIVE.fullmatch(name)) for name in classes)
    return "" if first == second else classes[second > first]


def double_reading(text: str) -> dict[str, Any]:
    """The settings for "all", "test", a share such as "20%", or "test,20%"."""
    parts = {part.strip() for part in text.casefold().split(",")}
    if parts == {"all"}:
        return {"double_share": 1.0, "double_tests": True}
    shares = [re.fullmatch(r"(\d+(?:\.\d+)?) ?%|(0?\.\d+)", part) for part in parts - {"test"}]
    if len(shares) > 1 or None in shares:
        raise InputError(f"'{text}' does not say which cases to read twice; use all, test, 20% or test,20%.")
    share = sum(float(found[2] or float(found[1]) / 100) for found in shares if found)
    return {"double_share": float(share), "double_tests": "test" in parts}


class Kind(StrEnum):
    NODULE = "nodule"
    SCAN = "scan"
    REGION = "region"
    # The results of one chest CT, to be checked in BronchialSegments.
    CHEST = "chest"

    @property
    def is_classified(self) -> bool:
        """Whether its answer is one of the study's classes, and not work done in another module."""
        return self in (Kind.NODULE, Kind.SCAN)


class Network(StrEnum):
    """`measures` is for nodules only; a study that uses it gives its whole scans to `cnn`."""

    MEASURES = "measures"
    CNN = "cnn"
    RESNET34 = "resnet34"


class Policy(StrEnum):
    DIVERSE = "diverse"
    ENTROPY = "entropy"
    AVERAGE = "average"
    RANDOM = "random"


@dataclass(frozen=True)
class Settings:
    """`positive` is the finding, of two classes. It is blank if nobody has said and their names do not show it.

    `characteristics` are columns to learn from. A `double_share` of the cases, and with `double_tests` every
    test case, is read by `readers` people.
    """

    classes: tuple[str, ...] = ("benign", "malignant")
    network: Network = Network.MEASURES
    characteristics: tuple[str, ...] = ()
    policy: Policy = Policy.DIVERSE
    batch_size: int = 10
    test_share: float = 0.2
    passes: int = 20
    seed: int = 0
    positive: str = ""
    readers: int = 1
    double_share: float = 1.0
    double_tests: bool = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "classes", tuple(map(class_name, self.classes)))
        object.__setattr__(
            self, "characteristics", tuple(dict.fromkeys(map(column_name, self.characteristics)))
        )
        if not all(self.classes) or not 2 <= len(set(self.classes)) == len(self.classes) <= MAX_CLASSES:
            raise InputError(f"A study needs 2 to {MAX_CLASSES} different classes, such as benign,malignant.")
        object.__setattr__(self, "positive", class_name(self.positive) or evident_positive(self.classes))
        if self.positive and (len(self.classes) != 2 or self.positive not in self.classes):
            raise InputError(
                f"The positive class must be one of two; the classes are {', '.join(self.classes)}."
            )
        if not 1 <= self.readers <= MAX_READERS or not 0 <= self.double_share <= 1:
            raise InputError(f"A case is read by 1 to {MAX_READERS} people, and a share is at most 100%.")
        if not 0 <= self.test_share <= 0.5:
            raise InputError("The share of test patients must be between 0 and 0.5.")
        if self.batch_size < 1 or self.passes < 1 or self.seed < 0:
            raise InputError("The batch size and the passes must be at least 1, and the seed at least 0.")

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Settings":
        types = {"classes": tuple, "characteristics": tuple, "network": Network, "policy": Policy}
        # In version 1 the second of two classes was the positive one.
        data = {"positive": data["classes"][1] if len(data["classes"]) == 2 else ""} | data
        return cls(**{name: types[name](value) if name in types else value for name, value in data.items()})

    def readers_of(self, case_id: int, is_test: bool) -> int:
        """How many people read a case. Steps of the golden ratio spread the share evenly, but in no rhythm."""
        is_drawn = (case_id + self.seed) * 0.6180339887498949 % 1 < self.double_share
        return self.readers if is_drawn or (is_test and self.double_tests) else 1

    def network_for(self, kind: Kind) -> Network:
        return Network.CNN if (kind, self.network) == (Kind.SCAN, Network.MEASURES) else self.network
