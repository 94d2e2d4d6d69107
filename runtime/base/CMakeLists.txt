solder_layer(solder_base Formula.cpp FormulaDivision.cpp FormulaText.cpp)
