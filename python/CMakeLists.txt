# The package `luminal`. With PYTHONPATH=build/python it is importable where it
# is built, and an edit of its Python sources needs no build.
if(LUMINAL_PYTHON)
  set(Python_EXECUTABLE ${LUMINAL_PYTHON})
endif()
find_package(Python 3.11 QUIET COMPONENTS Interpreter Development.Module)
if(Python_FOUND)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
    OUTPUT_VARIABLE nanobind_folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  find_package(nanobind CONFIG QUIET HINTS ${nanobind_folder})
endif()
if(NOT nanobind_FOUND)
  message(STATUS "Without Python 3.11, its headers and nanobind, the Python package is left out")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
nanobind_add_module(LuminalPython NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS NB_DOMAIN luminal ${sources})
target_link_libraries(LuminalPython PRIVATE LuminalSession)
set_source_files_properties(native/Module.cpp PROPERTIES
  COMPILE_DEFINITIONS "LUMINAL_VERSION=\"${PROJECT_VERSION}\"")
# It lies in lib/, from where it finds the tools in bin/.
set_target_properties(LuminalPython PROPERTIES OUTPUT_NAME _native)
add_dependencies(LuminalPython LuminalAutodiff LuminalGenerated luminal-opt luminal-worker)

set(package ${CMAKE_CURRENT_BINARY_DIR}/luminal)
file(REMOVE_RECURSE ${package})
file(MAKE_DIRECTORY ${package})
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/luminal luminal/*)
list(REMOVE_ITEM entries __pycache__)
foreach(entry ${entries})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/luminal/${entry} ${package}/${entry} SYMBOLIC)
endforeach()
get_target_property(suffix LuminalPython SUFFIX)
file(CREATE_LINK ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/_native${suffix} ${package}/_native${suffix} SYMBOLIC)

# `torch.compile` finds a backend by its entry point.
set(info ${CMAKE_CURRENT_BINARY_DIR}/luminal_mlir.dist-info)
file(WRITE ${info}/METADATA "Metadata-Version: 2.1\nName: luminal-mlir\nVersion: ${PROJECT_VERSION}\n")
file(WRITE ${info}/entry_points.txt "[torch_dynamo_backends]\nluminal = luminal.torch:backend\n")
