solder_layer(solder_fuzz_readers Readers.cpp Fuzzer.cpp)
target_link_libraries(solder_fuzz_readers PRIVATE solder_reference solder_runtime solder_trace)

solder_test(readers-test ReadersTest.cpp LIBS solder_fuzz_readers)

if(SOLDER_SANITIZE MATCHES "fuzzer-no-link")
  add_executable(fuzz-readers Fuzzer.cpp)
  target_link_libraries(fuzz-readers PRIVATE solder_fuzz_readers)
  target_link_options(fuzz-readers PRIVATE -fsanitize=fuzzer)
endif()
