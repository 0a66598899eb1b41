find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

# The package in the build tree: links to the sources, the module, and the stubs that are generated from it.
set(package ${CMAKE_CURRENT_BINARY_DIR}/symgraph)
file(GLOB_RECURSE scripts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/symgraph symgraph/*.py symgraph/py.typed)
foreach(script IN LISTS scripts)
  cmake_path(GET script PARENT_PATH folder)
  file(MAKE_DIRECTORY ${package}/${folder})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/symgraph/${script} ${package}/${script} SYMBOLIC)
endforeach()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
nanobind_add_module(symgraph-python NB_SUPPRESS_WARNINGS ${sources})
symgraph_compile_options(symgraph-python)
symgraph_unity_build(symgraph-python)
set_target_properties(symgraph-python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY $<1:${package}>
  INSTALL_RPATH "$ORIGIN/lib;$ORIGIN/lib/symgraph")
target_include_directories(symgraph-python PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(symgraph-python PRIVATE SYMGRAPH_VERSION="${PROJECT_VERSION}")
target_link_libraries(symgraph-python PRIVATE symgraph)

add_custom_command(OUTPUT ${package}/_core.pyi
  COMMAND ${Python_EXECUTABLE} -B ${PROJECT_SOURCE_DIR}/tools/python_stubs.py ${CMAKE_CURRENT_BINARY_DIR}
  DEPENDS symgraph-python ${PROJECT_SOURCE_DIR}/tools/python_stubs.py symgraph/_base/operators.py
  COMMENT "Generating the Python stubs")
add_custom_target(symgraph-stubs ALL DEPENDS ${package}/_core.pyi)

if(SKBUILD)
  install(TARGETS symgraph-python DESTINATION .)
  install(DIRECTORY ${package}/ DESTINATION . FILES_MATCHING PATTERN *.pyi PATTERN __pycache__ EXCLUDE)
endif()
if(SYMGRAPH_TESTS)
  add_test(NAME Python COMMAND ${Python_EXECUTABLE} -m pytest --quiet -p no:cacheprovider ${PROJECT_SOURCE_DIR}/tests/python)
  set_tests_properties(Python PROPERTIES ENVIRONMENT PYTHONPATH=${CMAKE_CURRENT_BINARY_DIR} TIMEOUT 600)
endif()
