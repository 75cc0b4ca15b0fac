#include "Protocol.h"

using namespace mlir;
using namespace mlir::luminal;
namespace json = llvm::json;

/// Reads an enumerator, of which `last` is the highest.
template <typename Enum>
static bool mapKind(json::ObjectMapper &fields, Enum &kind, Enum last) {
  int64_t number = 0;
  if (!fields.map("kind", number) || number < 0 ||
      number > llvm::to_underlying(last))
    return false;
  kind = static_cast<Enum>(number);
  return true;
}

static llvm::Error decodeObject(StringRef text,
                                function_ref<bool(json::ObjectMapper &)> read) {
  llvm::Expected<json::Value> value = json::parse(text);
  if (!value)
    return value.takeError();
  json::Path::Root root("message");
  json::ObjectMapper fields(*value, root);
  return fields && read(fields) ? llvm::Error::success() : root.getError();
}

std::string Request::encode() const {
  json::Value value = json::Object{{"kind", static_cast<int>(kind)},
                                   {"regions", regions},
                                   {"slot", slot},
                                   {"keep", keep},
                                   {"inputs", inputs},
                                   {"runs", runs},
                                   {"warm_ups", warmUps},
                                   {"seconds", seconds},
                                   {"limit", limit},
                                   {"build", build},
                                   {"target", target},
                                   {"device", device},
                                   {"seed", seed},
                                   {"evict_bytes", evictBytes},
                                   {"plugins", plugins}};
  return llvm::formatv("{0}", value);
}

llvm::Expected<Request> Request::decode(StringRef text) {
  Request r;
  if (llvm::Error error = decodeObject(text, [&](json::ObjectMapper &fields) {
        return mapKind(fields, r.kind, Kind::Time) &&
               fields.map("regions", r.regions) && fields.map("slot", r.slot) &&
               fields.map("keep", r.keep) && fields.map("inputs", r.inputs) &&
               fields.map("runs", r.runs) &&
               fields.map("warm_ups", r.warmUps) &&
               fields.map("seconds", r.seconds) &&
               fields.map("limit", r.limit) && fields.map("build", r.build) &&
               fields.map("target", r.target) &&
               fields.map("device", r.device) && fields.map("seed", r.seed) &&
               fields.map("evict_bytes", r.evictBytes) &&
               fields.map("plugins", r.plugins);
      }))
    return error;
  return r;
}

std::string Reply::encode() const {
  json::Value value = json::Object{{"kind", static_cast<int>(outcome.kind)},
                                   {"seconds", outcome.seconds},
                                   {"kernel_seconds", outcome.kernelSeconds},
                                   {"reason", outcome.reason},
                                   {"kernels", kernels},
                                   {"own_bytes", ownBytes}};
  return llvm::formatv("{0}", value);
}

llvm::Expected<Reply> Reply::decode(StringRef text) {
  Reply r;
  if (llvm::Error error = decodeObject(text, [&](json::ObjectMapper &fields) {
        return mapKind(fields, r.outcome.kind, Outcome::Kind::Unavailable) &&
               fields.map("seconds", r.outcome.seconds) &&
               fields.map("kernel_seconds", r.outcome.kernelSeconds) &&
               fields.map("reason", r.outcome.reason) &&
               fields.map("kernels", r.kernels) &&
               fields.map("own_bytes", r.ownBytes);
      }))
    return error;
  return r;
}
