"""The way to a lesion for a bronchoscope."""

from lungseg.bronchi.routes.finding import USUAL_SCOPE_MM, find_routes
from lungseg.bronchi.routes.route import Fork, Route

__all__ = ["USUAL_SCOPE_MM", "Fork", "Route", "find_routes"]
