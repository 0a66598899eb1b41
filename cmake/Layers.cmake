# Headers sit beside their sources; links in the build tree give them their <symgraph/...> spelling.
set(SYMGRAPH_INCLUDE_DIR ${PROJECT_BINARY_DIR}/include)
file(MAKE_DIRECTORY ${SYMGRAPH_INCLUDE_DIR}/symgraph)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/symgraph.hpp ${SYMGRAPH_INCLUDE_DIR}/symgraph/symgraph.hpp SYMBOLIC)

# The flags of code that stands for a user's: the examples and the manual.
function(symgraph_client_options target)
  target_compile_features(${target} PRIVATE cxx_std_20)
  target_include_directories(${target} PRIVATE ${SYMGRAPH_INCLUDE_DIR})
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra>")
  if(SYMGRAPH_WERROR)
    target_compile_options(${target} PRIVATE $<IF:$<COMPILE_LANGUAGE:CXX>,-Werror,--Werror=all-warnings>)
  endif()
endfunction()

# The flags of all other targets. Private structs are initialised in part on purpose, and formulas say where they want a
# fused multiply-add.
function(symgraph_compile_options target)
  symgraph_client_options(${target})
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:-Wno-missing-field-initializers;-ffp-contract=off>")
endfunction()

# symgraph_unity_build(TARGET [FOLDERS...]) compiles a target's sources as one unit for each `a|b|c` of folders, and one for
# the rest. Compiled one by one, they spend most of their time on the same headers and templates. A file that Highway
# compiles for each instruction set stands alone, as do those with flags of their own.
function(symgraph_unity_build target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cpp$")
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(RELATIVE_PATH source OUTPUT_VARIABLE path)
    set(group ${target})
    foreach(unit IN LISTS ARGN)
      if(path MATCHES "^(${unit})/")
        string(REGEX MATCH "^[a-z_]+" first ${unit})
        set(group ${target}_${first})
      endif()
    endforeach()
    file(STRINGS ${source} stands_alone REGEX "^#define HWY_TARGET_INCLUDE")
    if(NOT stands_alone)
      set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
    endif()
  endforeach()
  # GCC takes a file that is included for a header, in which types of an unnamed namespace would be a mistake.
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)
endfunction()

# Embeds each .inl file of a layer as a string literal, <symgraph/PATH.inl.text>, for compiling on a GPU at run time.
function(symgraph_embed_kernels)
  file(GLOB_RECURSE kernels CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} *.inl)
  foreach(kernel IN LISTS kernels)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${kernel})
    file(READ ${PROJECT_SOURCE_DIR}/${kernel} text)
    file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/embedded/symgraph/${kernel}.text CONTENT "R\"inl(@text@)inl\"\n" @ONLY)
  endforeach()
endfunction()

# symgraph_layer(NAME [EXCLUDE regex] [UNITS folders...] [LIBRARIES ...]) compiles the current folder into the library.
function(symgraph_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" EXCLUDE "UNITS;LIBRARIES")
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${SYMGRAPH_INCLUDE_DIR}/symgraph/${name} SYMBOLIC)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
  if(layer_EXCLUDE)
    list(FILTER sources EXCLUDE REGEX ${layer_EXCLUDE})
  endif()
  symgraph_embed_kernels()
  add_library(symgraph_${name} OBJECT ${sources})
  symgraph_compile_options(symgraph_${name})
  symgraph_unity_build(symgraph_${name} ${layer_UNITS})
  target_include_directories(symgraph_${name} PRIVATE ${PROJECT_BINARY_DIR}/embedded)
  # -O3 costs a third more build time, and only kernels gain from it.
  target_compile_options(symgraph_${name} PRIVATE $<$<CONFIG:Release>:-O2> -fno-semantic-interposition)
  symgraph_add_objects(symgraph_${name} symgraph_fmt symgraph_maps ${layer_LIBRARIES})
endfunction()

# symgraph_add_objects(TARGET LIBRARY...) makes an object library, and what it needs, part of the library.
function(symgraph_add_objects target)
  # Clang does not carry a namespace's visibility from a function's declaration to its definition, and would hide both.
  if(NOT (BUILD_SHARED_LIBS AND CMAKE_CXX_COMPILER_ID MATCHES "Clang"))
    set_target_properties(${target} PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
  endif()
  target_link_libraries(${target} PRIVATE ${ARGN})
  set_property(GLOBAL APPEND PROPERTY SYMGRAPH_OBJECTS $<TARGET_OBJECTS:${target}>)
  set_property(GLOBAL APPEND PROPERTY SYMGRAPH_LINKED ${ARGN})
endfunction()

# Makes symgraph of those objects, and symgraph_internal, whose every symbol the tests can reach.
function(symgraph_add_libraries)
  get_property(objects GLOBAL PROPERTY SYMGRAPH_OBJECTS)
  get_property(linked GLOBAL PROPERTY SYMGRAPH_LINKED)
  add_library(symgraph ${objects})
  add_library(symgraph::symgraph ALIAS symgraph)
  add_library(symgraph_internal STATIC EXCLUDE_FROM_ALL ${objects})
  foreach(target IN ITEMS symgraph symgraph_internal)
    target_compile_features(${target} PUBLIC cxx_std_20)
    target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${SYMGRAPH_INCLUDE_DIR}>)
    target_link_libraries(${target} PRIVATE "$<BUILD_INTERFACE:${linked}>")
  endforeach()
  if(BUILD_SHARED_LIBS)
    target_link_options(symgraph PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
  endif()
  # A wheel holds no links, and nothing but its own module uses its library.
  if(NOT SKBUILD)
    set_target_properties(symgraph PROPERTIES SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  endif()
endfunction()
