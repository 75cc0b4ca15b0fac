// The names of the rules, and which of them are switched on.

#ifndef LUMINAL_TRANSFORMS_RULES_H
#define LUMINAL_TRANSFORMS_RULES_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/Support/Error.h"

#include <set>
#include <string>

namespace mlir::luminal {

struct RuleInfo {
  StringRef name;
  /// What the rule states or permits, in one line.
  StringRef statement;
};

/// Every rule: rewrites in the order of their stages, then permissions.
SmallVector<RuleInfo> listRules();

class RuleSet {
public:
  /// All rules but the named ones. An unknown name is an error.
  static llvm::Expected<RuleSet> without(ArrayRef<std::string> names);
  bool has(StringRef name) const { return !disabled.contains(name); }
  const std::set<std::string, std::less<>> &getDisabled() const {
    return disabled;
  }

private:
  std::set<std::string, std::less<>> disabled;
};

} // namespace mlir::luminal

#endif
