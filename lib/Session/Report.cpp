#include "Luminal/Session/Report.h"

#include "llvm/Support/JSON.h"

namespace mlir::luminal::session {

static constexpr int64_t kFormatVersion = 1;

std::string Report::toJson() const {
  std::string text;
  llvm::raw_string_ostream stream(text);
  llvm::json::OStream out(stream, /*IndentSize=*/2);
  out.object([&] {
    out.attribute("version", kFormatVersion);
    out.attribute("kernels", kernels);
    out.attribute("arena_bytes", arenaBytes);
    out.attribute("regions", search.regions);
    out.attribute("distinct_regions", search.distinctRegions.size());
    out.attribute("candidates_measured", search.candidatesMeasured);
    out.attribute("candidates_rejected", search.candidatesRejected);
    out.attributeArray("rules_used", [&] {
      for (const std::string &rule : search.rulesUsed)
        out.value(rule);
    });
    if (search.regionSize)
      out.attribute("region_size", *search.regionSize);
    if (search.recomputeEffort)
      out.attribute("recompute_effort", *search.recomputeEffort);
    out.attributeArray("samples", [&] {
      for (const RegionStatistics &region : search.distinctRegions)
        for (const Sample &sample : region.samples)
          out.value(llvm::json::Object{{"region", region.name},
                                       {"modelled_ms", sample.modelled * 1e3},
                                       {"measured_ms", sample.measured * 1e3}});
    });
    out.attribute("compile_s", compileSeconds);
    if (medianSeconds)
      out.attribute("median_ms", *medianSeconds * 1e3);
  });
  return text + "\n";
}

} // namespace mlir::luminal::session
