"""Lung anatomy from chest CT and HiP-CT. Research software, not a medical device."""

__version__ = "0.4.0"
