"""The pulmonary arteries and veins of a case: their names, variants and corrections."""

from lungseg.bronchi.vasculature.named import Variant, Vasculature
from lungseg.imaging.anatomy import ARTERY, VEIN

__all__ = ["ARTERY", "VEIN", "Variant", "Vasculature"]
