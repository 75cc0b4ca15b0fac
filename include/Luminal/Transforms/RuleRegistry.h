// The rewrite rules of this process: those built in, and those of plugins.

#ifndef LUMINAL_TRANSFORMS_RULEREGISTRY_H
#define LUMINAL_TRANSFORMS_RULEREGISTRY_H

#include "mlir/Support/LLVM.h"
#include "llvm/Support/Error.h"

#include <memory>
#include <vector>

namespace mlir::luminal {

class RewriteRule;

/// Null for a name that is unknown or only permits a choice.
const RewriteRule *findRewriteRule(StringRef name);

/// Adds `rule` after the others of its stage, unless its name is malformed or
/// taken. No other thread may be using the rules.
llvm::Error addRewriteRule(std::unique_ptr<RewriteRule> rule);

/// Adds the rules of a library that follows RulePlugin.h, and the device of one
/// that follows luminal-c/Device.h. Loading a library again does nothing.
llvm::Error loadPlugin(StringRef path);
/// The same, but loading a library's rules again is an error.
llvm::Error loadRulePlugin(StringRef path);

/// A line with a hash of each loaded plugin. Empty if there are none.
StringRef fingerprintRulePlugins();

} // namespace mlir::luminal

#endif
