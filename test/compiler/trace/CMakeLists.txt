solder_test(trace-tests JsonTest.cpp RulesTest.cpp LIBS solder_trace)
