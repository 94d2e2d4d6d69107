solder_test(cpu-test SOURCES MathTest.cpp ScheduleTest.cpp LIBS Solder::solder)

# Each instruction set has its own masks, conversions and math.
foreach(isa avx2 sse2)
  add_test(NAME cpu-test/${isa} COMMAND cpu-test)
  set_tests_properties(cpu-test/${isa}
                       PROPERTIES ENVIRONMENT "${SOLDER_TEST_ENVIRONMENT};SOLDER_CPU_ISA=${isa}")
endforeach()
