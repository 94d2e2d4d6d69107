foreach(library solder solder-runtime)
  add_test(NAME packaging/exports-of-${library}
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/exports.sh $<TARGET_FILE:${library}>)
endforeach()

# Compiled here too, so that clang-tidy knows how.
add_library(solder_consumer OBJECT consumer/lazy.cpp consumer/planned.c)
target_link_libraries(solder_consumer PRIVATE Solder::solder Solder::runtime)

if(SOLDER_INSTALL)
  foreach(route install pkg-config archive deb fetch-content)
    add_test(NAME packaging/${route}
             COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/consume.sh ${route} ${PROJECT_BINARY_DIR})
  endforeach()
  # They share install_manifest.txt.
  set_tests_properties(packaging/install packaging/pkg-config packaging/archive packaging/deb
                       PROPERTIES RESOURCE_LOCK install)
  # This one builds the library again, so it starts first.
  set_tests_properties(packaging/fetch-content PROPERTIES COST 1000)
endif()

get_directory_property(tests TESTS)
set_tests_properties(${tests} PROPERTIES LABELS packaging SKIP_RETURN_CODE 77 TIMEOUT 3000)
