# What `cmake --install` puts under a prefix, which may then be moved.

include(CMakePackageConfigHelpers)

set(LUMINAL_TOOLS luminal-lsp-server luminal-opt luminal-runner luminal-worker)
luminal_layers(layers)

# Luminal::Dialect for LuminalDialect, and so on.
foreach(target IN LISTS layers ITEMS LuminalAutodiff LuminalCRuntime LuminalMLIR LuminalPlugin)
  string(REGEX REPLACE "^Luminal" "" name ${target})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
endforeach()
foreach(layer IN LISTS layers)
  target_compile_features(${layer} INTERFACE $<INSTALL_INTERFACE:cxx_std_20>)
endforeach()
# MLIR's shared libraries need not be where the system looks.
set_target_properties(${LUMINAL_TOOLS} LuminalAutodiff LuminalPlugin
                      PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

# Always bin and lib: the plugin finds its worker in ../bin.
install(TARGETS ${layers} LuminalMLIR ${LUMINAL_TOOLS} LuminalAutodiff LuminalPlugin
        EXPORT LuminalCompiler
        RUNTIME DESTINATION bin LIBRARY DESTINATION lib ARCHIVE DESTINATION lib
        INCLUDES DESTINATION include)
install(TARGETS LuminalCRuntime EXPORT LuminalCRuntime
        LIBRARY DESTINATION lib INCLUDES DESTINATION include)
if(TARGET luminal-conformance)
  set_target_properties(luminal-conformance PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS luminal-conformance RUNTIME DESTINATION bin OPTIONAL)
endif()
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ ${PROJECT_BINARY_DIR}/include/
        DESTINATION include
        FILES_MATCHING PATTERN *.h PATTERN *.inc PATTERN *.td PATTERN CMakeFiles EXCLUDE)

set(package lib/cmake/Luminal)
get_target_property(linked LuminalTarget LINK_LIBRARIES)
set(LUMINAL_HAS_SPIRV_CROSS OFF)
if(spirv-cross-c-shared IN_LIST linked)
  set(LUMINAL_HAS_SPIRV_CROSS ON)
endif()
configure_package_config_file(cmake/LuminalConfig.cmake.in LuminalConfig.cmake
                              INSTALL_DESTINATION ${package} NO_SET_AND_CHECK_MACRO)
write_basic_package_version_file(LuminalConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(EXPORT LuminalCompiler NAMESPACE Luminal:: DESTINATION ${package})
install(EXPORT LuminalCRuntime NAMESPACE Luminal:: DESTINATION ${package})
install(FILES ${PROJECT_BINARY_DIR}/LuminalConfig.cmake
              ${PROJECT_BINARY_DIR}/LuminalConfigVersion.cmake DESTINATION ${package})
