"""A lesion: its outline from a click, its size, and its distances from the parts of a lung."""

from lungseg.bronchi.lesion.density import with_density
from lungseg.bronchi.lesion.outline import outline_lesion
from lungseg.bronchi.lesion.rays import NoLesion
from lungseg.bronchi.lesion.second_click import correct_outline
from lungseg.bronchi.lesion.shape import Lesion

__all__ = ["Lesion", "NoLesion", "correct_outline", "outline_lesion", "with_density"]
