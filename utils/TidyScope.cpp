// A plugin for clang-tidy that keeps its walks of the syntax tree out of system
// headers. Findings there are discarded anyway, but the naming check and the
// map of parents would read all of MLIR's headers again for each file.

#include "clang/AST/ASTConsumer.h"
#include "clang/AST/ASTContext.h"
#include "clang/Basic/SourceManager.h"
#include "clang/Frontend/FrontendPluginRegistry.h"

using namespace clang;

namespace {

struct ScopeSetter : ASTConsumer {
  void HandleTranslationUnit(ASTContext &context) override {
    std::vector<Decl *> ours;
    // Unlike decls(), this loads nothing from the precompiled header.
    for (Decl *decl : context.getTranslationUnitDecl()->noload_decls())
      if (SourceLocation loc = decl->getLocation();
          loc.isValid() && !context.getSourceManager().isInSystemHeader(loc))
        ours.push_back(decl);
    context.setTraversalScope(ours);
  }
};

struct ScopeAction : PluginASTAction {
  std::unique_ptr<ASTConsumer> CreateASTConsumer(CompilerInstance &,
                                                 StringRef) override {
    return std::make_unique<ScopeSetter>();
  }
  bool ParseArgs(const CompilerInstance &,
                 const std::vector<std::string> &) override {
    return true;
  }
  ActionType getActionType() override { return AddBeforeMainAction; }
};

} // namespace

static FrontendPluginRegistry::Add<ScopeAction>
    registration("tidy-scope", "Walks only what is outside system headers");
