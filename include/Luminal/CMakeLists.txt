luminal_tablegen(Dialect/Ops.td Dialect/Dialect.h.inc -gen-dialect-decls)
luminal_tablegen(Dialect/Ops.td Dialect/Dialect.cpp.inc -gen-dialect-defs)
luminal_tablegen(Dialect/Ops.td Dialect/Ops.h.inc -gen-op-decls)
luminal_tablegen(Dialect/Ops.td Dialect/Ops.cpp.inc -gen-op-defs)
luminal_tablegen(Dialect/Base.td Dialect/Enums.h.inc -gen-enum-decls)
luminal_tablegen(Dialect/Base.td Dialect/Enums.cpp.inc -gen-enum-defs)
luminal_tablegen(Dialect/Base.td Dialect/Attributes.h.inc -gen-attrdef-decls)
luminal_tablegen(Dialect/Base.td Dialect/Attributes.cpp.inc -gen-attrdef-defs)
luminal_tablegen(Dialect/Base.td Dialect/Types.h.inc -gen-typedef-decls)
luminal_tablegen(Dialect/Base.td Dialect/Types.cpp.inc -gen-typedef-defs)

foreach(layer Transforms Conversion Search)
  luminal_tablegen(${layer}/Passes.td ${layer}/Passes.h.inc
                   -gen-pass-decls -name ${layer})
endforeach()

set(leftovers Conversion/Leftovers)
foreach(dialect stablehlo tm_tensor)
  luminal_tablegen(${leftovers}.td ${leftovers}/${dialect}.h.inc
                   -gen-dialect-decls -dialect=${dialect})
  luminal_tablegen(${leftovers}.td ${leftovers}/${dialect}.cpp.inc
                   -gen-dialect-defs -dialect=${dialect})
endforeach()
luminal_tablegen(${leftovers}.td ${leftovers}/Ops.h.inc -gen-op-decls)
luminal_tablegen(${leftovers}.td ${leftovers}/Ops.cpp.inc -gen-op-defs)
luminal_tablegen(${leftovers}.td ${leftovers}/Attributes.h.inc -gen-attrdef-decls)
luminal_tablegen(${leftovers}.td ${leftovers}/Attributes.cpp.inc -gen-attrdef-defs)
