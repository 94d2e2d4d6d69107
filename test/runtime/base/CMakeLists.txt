solder_test(formula-test FormulaTest.cpp LIBS solder_base)
