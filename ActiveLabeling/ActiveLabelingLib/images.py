"""Reading and outlining the next case while the annotator looks at the present one."""

from concurrent.futures import Future
from typing import TYPE_CHECKING

from lungseg.active.records import Source
from lungseg.extension import background
from lungseg.imaging.volume import Volume

if TYPE_CHECKING:
    from lungseg.active.nodules import Nodule

type Loaded = tuple[Volume, "Nodule"]


def _load(source: Source, ct: Volume | None) -> Loaded:
    from lungseg.active.inputs import locate, read_image

    ct = ct or read_image(source.image)
    return ct, locate(source, ct)


class Images:
    """Holds two images at most: the one in use and the one read ahead."""

    def __init__(self) -> None:
        self._current: tuple[Source, Loaded] | None = None
        self._ahead: tuple[Source, Future[Loaded]] | None = None

    def get(self, source: Source) -> Loaded:
        if self._current is None or self._current[0] != source:
            ct, ahead, self._ahead, self._current = self._held(source), self._ahead, None, None
            self._current = source, (ahead[1].result() if ahead and ahead[0] == source else _load(source, ct))
        return self._current[1]

    def read_ahead(self, source: Source) -> None:
        if source not in (held[0] for held in (self._current, self._ahead) if held):
            if self._ahead:
                self._ahead[1].cancel()
            ct = self._held(source)
            self._ahead = source, background.start(lambda: _load(source, ct))

    @property
    def reading(self) -> bool:
        return self._ahead is not None and not self._ahead[1].done()

    def clear(self) -> None:
        self._current = self._ahead = None

    def _held(self, source: Source) -> Volume | None:
        """The image in use, if this case is in it too."""
        return self._current[1][0] if self._current and self._current[0].image == source.image else None
