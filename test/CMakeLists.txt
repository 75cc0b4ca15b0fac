configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)

# Only the tests need GoogleTest, so the tools build without it.
find_package(GTest CONFIG)
if(GTest_FOUND)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS unit/*.cpp)
  add_executable(luminal-unit-tests EXCLUDE_FROM_ALL ${sources})
  luminal_use_mlir(luminal-unit-tests)
  target_include_directories(luminal-unit-tests PRIVATE unit)
  target_link_libraries(luminal-unit-tests PRIVATE LuminalPipelines GTest::gmock)
endif()
