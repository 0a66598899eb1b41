# Installs the licence texts of what the package bundles or compiles in, from the packages that supplied it.

set(notices share/doc/symgraph/notices)

if(SYMGRAPH_FETCH)
  file(GLOB records ${SYMGRAPH_DEPS_DIR}/libraries/conda-meta/*.json ${SYMGRAPH_DEPS_DIR}/codecs/conda-meta/*.json
    ${SYMGRAPH_DEPS_DIR}/protobuf/conda-meta/libprotobuf-*.json ${SYMGRAPH_DEPS_DIR}/assembler/conda-meta/*.json)
  list(FILTER records EXCLUDE REGEX "/(_openmp_mutex|catch2|libgcc|libgomp|libstdcxx|libzlib)-[^/]*$")
  foreach(record IN LISTS records)
    file(READ ${record} text)
    string(JSON name GET "${text}" name)
    string(JSON folder ERROR_VARIABLE ignored GET "${text}" extracted_package_dir)
    if(IS_DIRECTORY ${folder}/info/licenses)
      install(DIRECTORY ${folder}/info/licenses/ DESTINATION ${notices}/${name} OPTIONAL)
    else()
      install(CODE "message(WARNING \"conda's cache has lost the licence of ${name}; remove the dependency folder to fetch it again.\")")
    endif()
  endforeach()
endif()

if(SKBUILD)
  get_directory_property(nanobind DIRECTORY python DEFINITION nanobind_ROOT)
  file(GLOB licence ${nanobind}/../../nanobind-*.dist-info/licenses/LICENSE)
  install(FILES ${licence} DESTINATION ${notices}/nanobind)
  # robin-map has its licence only at the top of its headers.
  file(READ ${nanobind}/../ext/robin_map/include/tsl/robin_map.h header)
  string(REGEX REPLACE "\\*/.*" "*/\n" licence "${header}")
  file(WRITE ${PROJECT_BINARY_DIR}/robin-map/LICENSE "${licence}")
  install(DIRECTORY ${PROJECT_BINARY_DIR}/robin-map DESTINATION ${notices})
endif()
