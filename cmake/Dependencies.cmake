# Libraries are found by their files, under names of our own. A project that includes this one keeps its own fmt::fmt
# and its own cache entries, whatever their versions.

set(SYMGRAPH_DEPS_DIR ${PROJECT_SOURCE_DIR}/.deps CACHE PATH "Where the pinned libraries are fetched to")
# The pinned libraries are used from copies in this folder. Their own also holds a C++ runtime that must not be loaded.
set(SYMGRAPH_BUNDLE_DIR ${PROJECT_BINARY_DIR}/lib/symgraph)

set(symgraph_search "")
if(SYMGRAPH_FETCH)
  execute_process(COMMAND ${PROJECT_SOURCE_DIR}/tools/fetch.sh ${SYMGRAPH_DEPS_DIR} COMMAND_ERROR_IS_FATAL ANY)
  set(symgraph_search NO_DEFAULT_PATH PATHS ${SYMGRAPH_DEPS_DIR}/libraries ${SYMGRAPH_DEPS_DIR}/codecs
    ${SYMGRAPH_DEPS_DIR}/protobuf ${SYMGRAPH_DEPS_DIR}/assembler)
  file(MAKE_DIRECTORY ${SYMGRAPH_BUNDLE_DIR})

  add_library(symgraph_cxx SHARED ${PROJECT_SOURCE_DIR}/cmake/cxx_runtime.cpp)
  set_target_properties(symgraph_cxx PROPERTIES LIBRARY_OUTPUT_DIRECTORY $<1:${SYMGRAPH_BUNDLE_DIR}>)
  target_link_options(symgraph_cxx PRIVATE LINKER:--version-script=${PROJECT_BINARY_DIR}/cxx_runtime.map)
  set(versions "CXXABI_1.3.15 { global: __cxa_call_terminate; };\nCXXABI_1.3 {};\nGLIBCXX_3.4 {};\n")
  # Those of GCC 12, the oldest that builds symgraph. The system's library has their symbols.
  foreach(minor RANGE 1 13)
    string(APPEND versions "CXXABI_1.3.${minor} {};\n")
  endforeach()
  foreach(minor RANGE 1 30)
    string(APPEND versions "GLIBCXX_3.4.${minor} {};\n")
  endforeach()
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/cxx_runtime.map CONTENT "${versions}")
endif()

# Copies a pinned library into the bundle under a name of our own, so that a program may load another version of it too,
# and sets `result` to the copy. The libraries that it needs must have been bundled before it.
function(symgraph_bundle library result)
  set(patchelf ${SYMGRAPH_DEPS_DIR}/patchelf/bin/patchelf)
  execute_process(COMMAND ${patchelf} --print-soname ${library} OUTPUT_VARIABLE soname
    OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX REPLACE "^lib" libsymgraph_ renamed ${soname})
  set(copy ${SYMGRAPH_BUNDLE_DIR}/${renamed})
  get_property(renamings GLOBAL PROPERTY SYMGRAPH_RENAMINGS)
  if(NOT EXISTS ${copy} OR NOT ${copy} IS_NEWER_THAN ${SYMGRAPH_DEPS_DIR}/libraries/pins.txt)
    execute_process(COMMAND ${patchelf} --set-soname ${renamed} --output ${copy}.new ${library} COMMAND_ERROR_IS_FATAL ANY)
    execute_process(COMMAND ${patchelf} --replace-needed libstdc++.so.6 libsymgraph_cxx.so ${renamings} ${copy}.new
      COMMAND_ERROR_IS_FATAL ANY)
    file(RENAME ${copy}.new ${copy})
  endif()
  set_property(GLOBAL APPEND PROPERTY SYMGRAPH_RENAMINGS --replace-needed ${soname} ${renamed})
  set(${result} ${copy} PARENT_SCOPE)
endfunction()

# symgraph_dependency(NAME HEADER file [FOLDER name] [LIBRARIES name...] [DEFINITIONS ...] [TESTS_ONLY]) makes the
# target symgraph_NAME. The header may lie in that folder of an include path.
function(symgraph_dependency name)
  cmake_parse_arguments(PARSE_ARGV 1 wanted TESTS_ONLY "HEADER;FOLDER" "LIBRARIES;DEFINITIONS")
  add_library(symgraph_${name} INTERFACE IMPORTED GLOBAL)
  find_path(SYMGRAPH_${name}_INCLUDE_DIR ${wanted_HEADER} ${symgraph_search}
    PATH_SUFFIXES include include/${wanted_FOLDER} ${wanted_FOLDER} REQUIRED)
  target_include_directories(symgraph_${name} INTERFACE ${SYMGRAPH_${name}_INCLUDE_DIR})
  target_compile_definitions(symgraph_${name} INTERFACE ${wanted_DEFINITIONS})
  foreach(library IN LISTS wanted_LIBRARIES)
    find_library(SYMGRAPH_${library}_LIBRARY ${library} ${symgraph_search} PATH_SUFFIXES lib REQUIRED)
    set(file ${SYMGRAPH_${library}_LIBRARY})
    set(is_archive OFF)
    if(file MATCHES "\\.a$")
      set(is_archive ON)
    endif()
    if(SYMGRAPH_FETCH AND NOT is_archive)
      symgraph_bundle(${file} file)
      add_dependencies(symgraph_${name} symgraph_cxx)
    endif()
    target_link_libraries(symgraph_${name} INTERFACE ${file})
    # A shared library takes in what it needs of an archive.
    if(NOT wanted_TESTS_ONLY AND NOT (is_archive AND BUILD_SHARED_LIBS))
      set_property(GLOBAL APPEND PROPERTY SYMGRAPH_LIBRARY_FILES ${file})
    endif()
  endforeach()
endfunction()
