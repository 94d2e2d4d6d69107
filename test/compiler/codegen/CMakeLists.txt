solder_test(codegen-test SOURCES IsolationTest.cpp LIBS solder_codegen solder_mlir)
