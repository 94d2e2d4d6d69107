solder_test(host-test SOURCES ImageTest.cpp LocksTest.cpp SimulatorTest.cpp ThreadsTest.cpp LIBS solder_runtime)
# Its kernels run on the simulator's stacks.
set_source_files_properties(SimulatorTest.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize=address,thread)
