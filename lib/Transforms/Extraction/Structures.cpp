#include "Structures.h"

using namespace mlir;
using namespace mlir::luminal;

std::vector<Structure> luminal::findStructures(const RegionGraph &graph) {
  std::vector<Structure> structures;
  for (const TermClass *term : graph.source) {
    if (term->cut != Cut::AtFirst)
      continue;
    std::string key = choiceKey(Topic::Global, term->number);
    structures.push_back({{{{key, true}}, {{key, false}}}});
  }
  return structures;
}
