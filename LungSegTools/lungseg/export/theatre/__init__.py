"""What goes into theatre: the 3D viewer and the one-page sheet."""
