solder_layer(solder_base Elements.cpp Formula.cpp FormulaDivision.cpp FormulaText.cpp)
