"""What the names of each lobe are expected to look like: built in, or taught by reviewed cases."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from lungseg.bronchi.names.expected import LOBE_PATTERNS, Name, Pattern
from lungseg.bronchi.names.shape_prior import PLANES
from lungseg.errors import InputError
from lungseg.files import read_json, write_json
from lungseg.imaging.anatomy import LOBES, segments_of
from lungseg.networks import taught

FORMAT_VERSION = 1


@dataclass(frozen=True)
class LobePrior:
    """The course, share and stems of a lobe's bronchi, and by label the place of each segment, as in `PLANES`."""

    pattern: Pattern
    planes: Mapping[int, tuple[float, ...]]

    @classmethod
    def built_in(cls, lobe: int) -> "LobePrior":
        return cls(LOBE_PATTERNS[lobe], {label: PLANES[label] for label in segments_of(lobe)})


@dataclass(frozen=True)
class Priors:
    """`lobes` has those that were taught. `name` is the model's, as results record it."""

    lobes: Mapping[int, LobePrior] = field(default_factory=dict)
    name: str = ""

    def of(self, lobe: int) -> LobePrior:
        return self.lobes.get(lobe) or LobePrior.built_in(lobe)

    def to_json(self) -> dict[str, Any]:
        lobes = {
            LOBES[lobe].key: {
                "names": [asdict(name) | {"plane": prior.planes[name.label]} for name in prior.pattern.names],
                "common_stems": [[list(stem), cost] for stem, cost in prior.pattern.common_stems.items()],
                "other_stem_cost": prior.pattern.other_stem_cost,
            }
            for lobe, prior in self.lobes.items()
        }
        return {"name": self.name, "lobes": lobes}

    @classmethod
    def from_json(cls, data: Mapping[str, Any] | None) -> "Priors":
        """None stands for the built-in ones."""
        if not data:
            return cls()
        stored = {lobe: data["lobes"].get(structure.key) for lobe, structure in LOBES.items()}
        return cls(
            {lobe: _lobe_from_json(lobe, entry) for lobe, entry in stored.items() if entry}, data["name"]
        )

    def write(self, path: Path) -> None:
        write_json(path, FORMAT_VERSION, self.to_json(), indent=1)

    @classmethod
    def read(cls, path: Path) -> "Priors":
        try:
            return cls.from_json(read_json(path, FORMAT_VERSION) | {"name": path.name})
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(f"{path.name} is damaged; run: lungseg active go-back names") from error

    @classmethod
    def in_use(cls) -> "Priors":
        """Those that were adopted on this computer."""
        return cls.read(path) if (path := taught.in_use("names")) else cls()


def _lobe_from_json(lobe: int, entry: Mapping[str, Any]) -> LobePrior:
    def numbers(values: Any, count: int) -> Any:
        return tuple(np.asarray_chkfinite(values, float).reshape(count).tolist())

    names = tuple(
        Name(
            name["label"],
            numbers(name["heading"], 3),
            float(name["share"]),
            tuple(numbers(vector, 3) for vector in name["territory"]),
            float(name["missing_cost"]),
        )
        for name in entry["names"]
    )
    if [name.label for name in names] != list(segments_of(lobe)):
        raise ValueError("these are not the lobe's segments")
    stems = {tuple(stem): float(cost) for stem, cost in entry["common_stems"]}
    planes = {name["label"]: numbers(name["plane"], 4) for name in entry["names"]}
    return LobePrior(Pattern(names, stems, float(entry["other_stem_cost"])), planes)
