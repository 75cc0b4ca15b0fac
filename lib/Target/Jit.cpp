#include "Jit.h"

#include "Backend.h"
#include "Luminal/Runtime/Tensor.h"
#include "llvm/ExecutionEngine/Orc/AbsoluteSymbols.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"

#include <bit>

using namespace mlir::luminal;
namespace orc = llvm::orc;

// LLVM calls these where a CPU has no instruction for a conversion, and the C
// library lacks them. A half travels in the low bits of a float's register.

static float inRegister(uint16_t bits) {
  return std::bit_cast<float>(uint32_t{bits});
}
template <typename From>
static float toHalf(From value) {
  return inRegister(runtime::toF16Bits(value));
}
template <typename From>
static float toBrainFloat(From value) {
  return inRegister(runtime::toBF16Bits(value));
}
template <typename To>
static To fromHalf(float half) {
  return runtime::fromF16Bits(std::bit_cast<uint32_t>(half));
}

static llvm::Error defineConversions(orc::LLJIT &engine) {
  orc::SymbolMap symbols;
  auto define = [&](llvm::StringRef name, auto *function) {
    symbols[engine.mangleAndIntern(name)] = {
        orc::ExecutorAddr::fromPtr(function),
        llvm::JITSymbolFlags::Exported | llvm::JITSymbolFlags::Callable};
  };
  define("__extendhfsf2", &fromHalf<float>);
  define("__extendhfdf2", &fromHalf<double>);
  define("__truncsfhf2", &toHalf<float>);
  define("__truncdfhf2", &toHalf<double>);
  define("__truncsfbf2", &toBrainFloat<float>);
  define("__truncdfbf2", &toBrainFloat<double>);
  return engine.getMainJITDylib().define(orc::absoluteSymbols(symbols));
}

llvm::Expected<std::shared_ptr<const void>> Jit::link(llvm::StringRef object,
                                                      llvm::StringRef name) {
  if (!engine) {
    initializeBackend();
    auto created = orc::LLJITBuilder()
                       .setPlatformSetUp(orc::setUpInactivePlatform)
                       .create();
    if (!created)
      return created.takeError();
    engine = std::move(*created);
    engine->getMainJITDylib().addToLinkOrder(
        *engine->getProcessSymbolsJITDylib());
    if (llvm::Error error = defineConversions(*engine))
      return error;
  }
  if (llvm::Error error =
          engine->addObjectFile(llvm::MemoryBuffer::getMemBufferCopy(object)))
    return error;
  llvm::Expected<orc::ExecutorAddr> address = engine->lookup(name);
  if (!address)
    return address.takeError();
  return std::shared_ptr<const void>(engine, address->toPtr<const void *>());
}
