"""The three fissures, and the lobes that each parts."""

from dataclasses import dataclass

from lungseg.imaging.anatomy import LEFT, LLL, LUL, RIGHT, RLL, RML, RUL


@dataclass(frozen=True)
class Fissure:
    """`key` is what users type and files store. The lobes `above` are also the ones in front."""

    key: str
    side: int
    above: tuple[int, ...]
    below: tuple[int, ...]

    @property
    def name(self) -> str:
        return f"{self.key.replace('-', ' ')} fissure"

    @property
    def lobes(self) -> tuple[int, ...]:
        return self.above + self.below


RIGHT_OBLIQUE, RIGHT_HORIZONTAL, LEFT_OBLIQUE = 1, 2, 3
FISSURES = {
    RIGHT_OBLIQUE: Fissure("right-oblique", RIGHT, (RUL, RML), (RLL,)),
    RIGHT_HORIZONTAL: Fissure("right-horizontal", RIGHT, (RUL,), (RML,)),
    LEFT_OBLIQUE: Fissure("left-oblique", LEFT, (LUL,), (LLL,)),
}
