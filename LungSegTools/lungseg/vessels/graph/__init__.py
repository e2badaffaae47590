"""The vessel graph: branches with their centrelines and radii, their order, edits, and files."""
