#include "HtmlReport.h"

#include "Charts.h"
#include "Luminal/Session/Errors.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

namespace mlir::luminal::session {
namespace {

constexpr StringLiteral kHead = R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8"/>
<meta name="viewport" content="width=device-width, initial-scale=1"/>
<meta name="generator" content="luminal-report 1"/>
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; style-src 'unsafe-inline'"/>
<style>
body { font: 15px/1.45 sans-serif; color: #111; background: #fff;
       max-width: 64em; margin: 2em auto; padding: 0 1em }
h1, h3, td { overflow-wrap: anywhere }
h2 { margin-top: 1.8em; border-bottom: 1px solid #ccc }
h3 { font-size: 1em; margin: 1.6em 0 .4em }
svg { max-width: 100%; height: auto }
table { border-collapse: collapse; width: 100%; margin-bottom: .8em }
caption { text-align: left; font-style: italic }
th { width: 11em; text-align: left; font-weight: normal; color: #555 }
th, td { vertical-align: baseline; padding: .15em 0 }
td { font: 13px/1.5 monospace; white-space: pre-wrap }
.derivation tr { border-top: 1px solid #e4e4e4 }
</style>
)";

/// All text reaches the page through here.
void element(raw_ostream &out, StringRef tag, StringRef text) {
  std::string shown = printable(text, text.size());
  out << '<' << tag << '>';
  llvm::printHTMLEscaped(
      llvm::json::isUTF8(shown) ? shown : llvm::json::fixUTF8(shown), out);
  out << "</" << tag << ">\n";
}

void row(raw_ostream &out, StringRef label, StringRef text) {
  out << "<tr>";
  element(out, "th", label);
  element(out, "td", text);
  out << "</tr>\n";
}

void writeSummary(raw_ostream &out, const Report &report,
                  const Explanation &explanation) {
  const SearchStatistics &search = report.search;
  out << "<table>\n";
  row(out, "run", explanation.summary);
  if (report.medianSeconds)
    row(out, "benchmark",
        llvm::formatv("median {0:f4} ms", 1e3 * *report.medianSeconds).str());
  row(out, "arena", countOf(report.arenaBytes, "byte"));
  row(out, "regions",
      llvm::formatv("{0}, of which {1} distinct", search.regions,
                    search.distinctRegions.size())
          .str());
  row(out, "candidates",
      llvm::formatv("{0} measured, {1} rejected", search.candidatesMeasured,
                    search.candidatesRejected)
          .str());
  row(out, "compilation",
      llvm::formatv("{0:f2} s", report.compileSeconds).str());
  out << "</table>\n";
}

void writeSearch(raw_ostream &out, const RegionStatistics &region) {
  element(out, "h3",
          "@" + region.name + ", launched " + countOf(region.launches, "time"));
  std::string text =
      region.history.empty()
          ? "Not searched in this run"
          : countOf(region.candidatesMeasured, "candidate") + " measured";
  text += region.cached ? ", with a schedule from the cache." : ".";
  if (region.winnerSeconds > 0)
    text += llvm::formatv(" The winner takes {0:f4} ms.",
                          1e3 * region.winnerSeconds);
  if (region.pickSeconds > 0)
    text += llvm::formatv(" The cost model's pick takes {0:f4} ms.",
                          1e3 * region.pickSeconds);
  element(out, "p", text);
  if (!region.history.empty())
    drawHistory(out, region.history);
}

void writeKernel(raw_ostream &out, const KernelExplanation &kernel,
                 size_t number) {
  out << "<section id='kernel" << number << "'>\n";
  element(out, "h3", kernel.heading);
  out << "<table>\n";
  for (const auto &[label, text] : kernel.facts)
    row(out, label, text);
  out << "</table>\n";
  if (!kernel.steps.empty()) {
    out << "<table class='derivation'><caption>Derivation</caption>\n";
    for (const Step &step : kernel.steps)
      row(out, step.rule, llvm::join(step.lines, "\n"));
    out << "</table>\n";
  }
  out << "</section>\n";
}

} // namespace

std::string toHtml(StringRef title, const Report &report,
                   const Explanation &explanation) {
  std::string text;
  llvm::raw_string_ostream out(text);
  out << kHead;
  element(out, "title", title);
  out << "</head>\n<body>\n";
  element(out, "h1", title);
  writeSummary(out, report, explanation);

  element(out, "h2", "Kernels against the hardware limit");
  drawLimits(out, explanation.kernels);
  element(out, "p", "The " + explanation.limits + ".");

  element(out, "h2", "Best time against search time");
  for (const RegionStatistics &region : report.search.distinctRegions)
    writeSearch(out, region);

  element(out, "h2", "Kernels");
  for (auto [number, kernel] : llvm::enumerate(explanation.kernels))
    writeKernel(out, kernel, number);
  out << "</body>\n</html>\n";
  return text;
}

} // namespace mlir::luminal::session
