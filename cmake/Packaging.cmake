# `cmake --install`, with files for find_package(Solder) and pkg-config, and `cpack`. Every path in
# the installed files is relative, so the tree can be moved.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(cmake_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Solder)
set(pkgconfig_folder ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
set(staging ${PROJECT_BINARY_DIR}/packaging)

install(TARGETS solder solder-runtime EXPORT SolderTargets
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY compiler/api/include/ runtime/include/ TYPE INCLUDE)
install(FILES LICENSE README.md TYPE DOC)
if(TARGET solder-cli)
  install(TARGETS solder-cli)
endif()

install(EXPORT SolderTargets NAMESPACE Solder:: DESTINATION ${cmake_folder})
write_basic_package_version_file(${staging}/SolderConfigVersion.cmake
                                 COMPATIBILITY SameMajorVersion)
install(FILES cmake/SolderConfig.cmake ${staging}/SolderConfigVersion.cmake
        DESTINATION ${cmake_folder})

file(RELATIVE_PATH headers_from_pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
function(solder_install_pkgconfig library description)
  configure_file(cmake/solder.pc.in ${staging}/${library}.pc @ONLY)
  install(FILES ${staging}/${library}.pc DESTINATION ${pkgconfig_folder})
endfunction()
solder_install_pkgconfig(solder "${PROJECT_DESCRIPTION}")
solder_install_pkgconfig(solder-runtime "Runs Solder's plan files, without the compiler")

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ DEB)
  set(CPACK_PACKAGE_NAME solder)
  set(CPACK_PACKAGE_VENDOR "The Solder project")
  set(CPACK_PACKAGE_CONTACT "The Solder project")
  set(CPACK_SYSTEM_NAME linux-${CMAKE_SYSTEM_PROCESSOR})
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_DEPENDS
      "libc6 (>= 2.36), libstdc++6 (>= 12), libgomp1, zlib1g, libdlpack-dev")
  include(CPack)
endif()
