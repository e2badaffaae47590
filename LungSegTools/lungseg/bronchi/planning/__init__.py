"""Planning a resection."""

from lungseg.bronchi.planning.kept import Plans
from lungseg.bronchi.planning.search import plan_resection

__all__ = ["Plans", "plan_resection"]
