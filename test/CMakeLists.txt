configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)

# Only the tests need GoogleTest, so the tools build without it.
find_package(GTest CONFIG)
if(GTest_FOUND)
  # The drivers' suite is part of the unit tests, and a program for the authors of plugins.
  add_library(LuminalConformance OBJECT EXCLUDE_FROM_ALL conformance/DriverTest.cpp
              unit/Runtime/AddReversed.cpp)
  target_include_directories(LuminalConformance PUBLIC unit)
  target_link_libraries(LuminalConformance PUBLIC LuminalRuntime GTest::gmock)
  add_executable(luminal-conformance EXCLUDE_FROM_ALL conformance/InstructionTest.cpp
                 conformance/Main.cpp)
  target_link_libraries(luminal-conformance PRIVATE LuminalConformance)

  file(GLOB_RECURSE sources CONFIGURE_DEPENDS unit/*.cpp)
  list(FILTER sources EXCLUDE REGEX /AddReversed.cpp$)
  add_executable(luminal-unit-tests EXCLUDE_FROM_ALL ${sources})
  luminal_use_mlir(luminal-unit-tests)
  target_include_directories(luminal-unit-tests PRIVATE unit)
  target_link_libraries(luminal-unit-tests PRIVATE LuminalPipelines LuminalConformance)
  # The drivers' tests put a mock under the runtime's private classes.
  file(GLOB runtime_tests unit/Runtime/*.cpp)
  set_source_files_properties(${runtime_tests} PROPERTIES INCLUDE_DIRECTORIES ${PROJECT_SOURCE_DIR}/lib)
  target_include_directories(luminal-unit-tests SYSTEM PRIVATE ${LUMINAL_VULKAN_HEADERS})
  set_source_files_properties(unit/Main.cpp PROPERTIES COMPILE_DEFINITIONS
    "LUMINAL_PYTHON=\"${LUMINAL_PYTHON}\";LUMINAL_WITH_VULKAN=\"${PROJECT_SOURCE_DIR}/utils/with_vulkan.py\"")
  set_property(SOURCE unit/Main.cpp APPEND PROPERTY COMPILE_DEFINITIONS
    "LUMINAL_SIMULATOR_FOLDER=\"${PROJECT_BINARY_DIR}/lib/ptx-simulator\"")
  add_dependencies(luminal-unit-tests LuminalPtxSimulator)
endif()

# Runs emitted MSL for test/python/test_metal.py. A fortified longjmp refuses to
# jump between the stacks of its fibers.
add_library(LuminalMetalSimulator SHARED metal/MemoryChecker.cpp metal/Simulator.cpp)
target_compile_options(LuminalMetalSimulator PRIVATE -U_FORTIFY_SOURCE)
add_executable(luminal-random-schedule EXCLUDE_FROM_ALL metal/RandomSchedule.cpp)
luminal_use_mlir(luminal-random-schedule)
target_link_libraries(luminal-random-schedule PRIVATE LuminalPipelines)

add_subdirectory(cuda)

find_program(LUMINAL_LIT NAMES lit llvm-lit HINTS ${LLVM_TOOLS_BINARY_DIR})
set(run_tests ${LUMINAL_PYTHON} ${PROJECT_SOURCE_DIR}/utils/run_tests.py
    --build ${PROJECT_BINARY_DIR} --lit ${LUMINAL_LIT})
add_custom_target(check-luminal COMMAND ${run_tests} USES_TERMINAL)
add_custom_target(check-luminal-full COMMAND ${run_tests} --full USES_TERMINAL)
add_dependencies(check-luminal LuminalMetalSimulator LuminalPtxSimulator)
add_dependencies(check-luminal-full LuminalMetalSimulator luminal-machine-limits
                 luminal-random-schedule LuminalPtxSimulator)
if(GTest_FOUND)
  add_dependencies(check-luminal luminal-unit-tests luminal-conformance)
  add_dependencies(check-luminal-full luminal-unit-tests luminal-conformance)
endif()
get_target_property(bundled luminal-bundled TYPE)
if(bundled STREQUAL EXECUTABLE)
  add_dependencies(check-luminal-full luminal-bundled)
endif()
