lungseg_add_module(LungSegTools)

# The modules read from this file which packages to offer. Slicer installs the whole folder it is copied to.
configure_file(../pyproject.toml "${CMAKE_BINARY_DIR}/${Slicer_QTSCRIPTEDMODULES_LIB_DIR}/lungseg/pyproject.toml" COPYONLY)
configure_file(../LICENSE "${CMAKE_BINARY_DIR}/${Slicer_QTSCRIPTEDMODULES_LIB_DIR}/lungseg/LICENSE" COPYONLY)
