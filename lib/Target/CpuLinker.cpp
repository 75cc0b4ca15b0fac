// JITLink resolves the object at made-up addresses. The functions that it calls
// are put too far away for any instruction to reach, so each is reached through
// a pointer, and those pointers are all that depends on where the image lies.

#include "CpuLinker.h"

#include "llvm/ExecutionEngine/JITLink/JITLink.h"
#include "llvm/Support/MemoryBuffer.h"

using namespace mlir::luminal;
using namespace llvm::jitlink;
using llvm::createStringError;
using llvm::Error;
using llvm::StringRef;
using llvm::orc::ExecutorAddr;
using runtime::CpuImage;

/// Both are beyond 32 bits, so that no instruction can hold them.
static constexpr uint64_t kImageAddress = uint64_t{1} << 40,
                          kImportAddress = uint64_t{1} << 44;
/// What `runtime::os::mapCode` promises.
static constexpr uint64_t kMostAlignment = 4096;

namespace {

/// Lays all blocks out in the image's bytes.
class ImageMemory : public JITLinkMemoryManager {
public:
  explicit ImageMemory(std::string &bytes) : bytes(bytes) {}

  void allocate(const JITLinkDylib *, LinkGraph &graph,
                OnAllocatedFunction done) override {
    std::vector<Block *> blocks;
    for (Section &section : graph.sections())
      if (section.getMemLifetime() != llvm::orc::MemLifetime::NoAlloc)
        llvm::append_range(blocks, section.blocks());
    // The same object must give the same image.
    auto order = [](Block *block) {
      Symbol *target =
          block->edges_empty() ? nullptr : &block->edges().begin()->getTarget();
      return std::tuple(block->getSection().getOrdinal(), block->getAddress(),
                        target ? nameBehind(*target) : "");
    };
    llvm::sort(blocks, [&](Block *a, Block *b) { return order(a) < order(b); });

    uint64_t size = 0;
    for (Block *block : blocks) {
      if (block->isZeroFill() || block->getAlignment() > kMostAlignment)
        return done(createStringError("an image cannot hold the section " +
                                      block->getSection().getName()));
      size = alignToBlock(size, *block);
      block->setAddress(ExecutorAddr(kImageAddress + size));
      size += block->getSize();
    }
    bytes.resize(size);
    for (Block *block : blocks) {
      char *start = &bytes[block->getAddress().getValue() - kImageAddress];
      llvm::copy(block->getContent(), start);
      block->setMutableContent({start, block->getSize()});
    }
    done(std::make_unique<Allocation>());
  }

  void deallocate(std::vector<FinalizedAlloc>,
                  OnDeallocatedFunction done) override {
    done(Error::success());
  }

private:
  struct Allocation : InFlightAlloc {
    void abandon(OnAbandonedFunction done) override { done(Error::success()); }
    void finalize(OnFinalizedFunction done) override { done(FinalizedAlloc()); }
  };

  /// The name of a symbol, or of the one that a nameless pointer points to.
  static StringRef nameBehind(Symbol &symbol) {
    Symbol *named = &symbol;
    if (!symbol.hasName() && symbol.isDefined() &&
        !symbol.getBlock().edges_empty())
      named = &symbol.getBlock().edges().begin()->getTarget();
    return named->hasName() ? *named->getName() : "";
  }

  std::string &bytes;
};

class ImageContext : public JITLinkContext {
public:
  ImageContext(CpuImage &image, StringRef entry, std::string &problem)
      : JITLinkContext(nullptr), memory(image.bytes), image(image),
        entry(entry), problem(problem) {}

  JITLinkMemoryManager &getMemoryManager() override { return memory; }
  void notifyFailed(Error error) override {
    problem = toString(std::move(error));
  }
  Error notifyResolved(LinkGraph &) override { return Error::success(); }
  void notifyFinalized(JITLinkMemoryManager::FinalizedAlloc) override {}

  void lookup(const LookupMap &names,
              std::unique_ptr<JITLinkAsyncLookupContinuation> next) override {
    AsyncLookupResult addresses;
    for (const auto &[name, flags] : names)
      addresses[name] = {ExecutorAddr(kImportAddress),
                         llvm::JITSymbolFlags::Exported};
    next->run(std::move(addresses));
  }

  Error modifyPassConfig(LinkGraph &, PassConfiguration &passes) override {
    passes.PostFixupPasses.emplace_back(
        [this](LinkGraph &graph) { return describe(graph); });
    return Error::success();
  }

private:
  /// Finds the image's entry and its imports.
  Error describe(LinkGraph &graph) {
    auto nameOf = [&](Symbol &symbol) {
      StringRef name = symbol.hasName() ? *symbol.getName() : "";
      if (graph.getTargetTriple().isOSBinFormatMachO())
        name.consume_front("_");
      return name;
    };
    for (Block *block : graph.blocks()) {
      for (Edge &edge : block->edges()) {
        bool isPointer =
            StringRef(graph.getEdgeKindName(edge.getKind())) == "Pointer64";
        if (!edge.isRelocation() ||
            (!isPointer && edge.getTarget().isDefined()))
          continue;
        if (!isPointer || !edge.getTarget().isExternal() || edge.getAddend())
          return createStringError("its code depends on where it lies");
        image.imports.push_back(
            {block->getFixupAddress(edge).getValue() - kImageAddress,
             nameOf(edge.getTarget()).str()});
      }
    }
    std::ranges::sort(image.imports, {}, &CpuImage::Import::offset);
    for (Symbol *symbol : graph.defined_symbols()) {
      if (nameOf(*symbol) == entry) {
        image.entry = symbol->getAddress().getValue() - kImageAddress;
        return Error::success();
      }
    }
    return createStringError("it does not define " + entry);
  }

  ImageMemory memory;
  CpuImage &image;
  StringRef entry;
  std::string &problem;
};

} // namespace

llvm::Expected<CpuImage> mlir::luminal::linkImage(StringRef object,
                                                  StringRef name) {
  // The copy is aligned, and the pool outlives every name in it.
  auto buffer = llvm::MemoryBuffer::getMemBufferCopy(object);
  auto names = std::make_shared<llvm::orc::SymbolStringPool>();
  auto graph = createLinkGraphFromObject(*buffer, names);
  if (!graph)
    return graph.takeError();
  // Nothing unwinds through a kernel.
  for (StringRef unused :
       {".eh_frame", "__TEXT,__eh_frame", "__LD,__compact_unwind"})
    if (Section *section = (*graph)->findSectionByName(unused))
      (*graph)->removeSection(*section);
  CpuImage image;
  std::string problem;
  link(std::move(*graph), std::make_unique<ImageContext>(image, name, problem));
  if (!problem.empty())
    return createStringError(llvm::Twine(problem));
  return image;
}
