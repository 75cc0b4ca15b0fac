#include "Charts.h"

#include "llvm/Support/FormatVariadic.h"

#include <cmath>

namespace mlir::luminal::session {
namespace {

constexpr StringLiteral kBlue = "#2166ac", kOrange = "#d9730d", kGrey = "#777",
                        kFaint = "#e4e4e4";

/// One `svg` element, which ends with this object.
class Canvas {
public:
  Canvas(raw_ostream &out, StringRef name, double width, double height)
      : out(out) {
    out << llvm::formatv(
        "<svg xmlns='http://www.w3.org/2000/svg' role='img' aria-label='{0}' "
        "width='{1:f0}' height='{2:f0}' viewBox='0 0 {1:f0} {2:f0}' "
        "font-family='sans-serif' font-size='12'>\n",
        name, width, height);
  }
  ~Canvas() { out << "</svg>\n"; }

  void text(double x, double y, const Twine &words,
            StringRef anchor = "start") {
    out << llvm::formatv(
        "<text x='{0:f1}' y='{1:f1}' text-anchor='{2}'>{3}</text>\n", x, y,
        anchor, words.str());
  }
  void box(double x, double y, double width, double height, StringRef colour) {
    out << llvm::formatv("<rect x='{0:f1}' y='{1:f1}' width='{2:f1}' "
                         "height='{3:f1}' fill='{4}'/>\n",
                         x, y, width, height, colour);
  }

  raw_ostream &out;
};

/// An axis from 0 to a round number.
struct Scale {
  explicit Scale(double largest) {
    largest = std::max(largest, 1e-9);
    step = std::pow(10, std::floor(std::log10(largest / 5)));
    for (double factor : {2.0, 2.5, 2.0})
      if (largest / step > 5)
        step *= factor;
    ticks = static_cast<int>(largest / step) + 1;
  }
  double fraction(double value) const { return value / (step * ticks); }
  std::string label(int tick) const {
    std::string text;
    llvm::raw_string_ostream(text) << llvm::format("%g", tick * step);
    return text;
  }

  double step;
  int ticks;
};

/// A cost model without an answer gives infinite times.
double finiteOrZero(double value) { return std::isfinite(value) ? value : 0; }

} // namespace

void drawLimits(raw_ostream &out, ArrayRef<KernelExplanation> kernels) {
  constexpr double kRow = 22, kBar = 14, kRunLeft = 80, kRunWidth = 140,
                   kLimitLeft = 290, kLimitWidth = 320;
  auto rows = static_cast<double>(llvm::count_if(
      kernels, [](const KernelExplanation &each) { return each.launches; }));
  Canvas canvas(out, "Kernels against the hardware limit", 760,
                kRow * (rows + 1));
  canvas.text(kRunLeft, 12, "share of the run");
  canvas.text(kLimitLeft, 12, "share of the limit");
  double y = 0;
  auto bar = [&](double left, double width, double share, StringRef colour,
                 const Twine &note) {
    share = finiteOrZero(share);
    canvas.box(left, y, width, kBar, kFaint);
    canvas.box(left, y, width * std::min(share, 1.0), kBar, colour);
    canvas.text(left + width + 6, y + 11,
                llvm::formatv("{0:p0}", share).str() + note);
  };
  for (auto [number, kernel] : llvm::enumerate(kernels)) {
    if (!kernel.launches)
      continue;
    y += kRow;
    out << "<a href='#kernel" << number << "'>";
    canvas.text(0, y + 11, "kernel " + Twine(number));
    out << "</a>\n";
    bar(kRunLeft, kRunWidth, kernel.shareOfRun, kGrey, "");
    bar(kLimitLeft, kLimitWidth, kernel.shareOfLimit,
        kernel.limit == "memory" ? kOrange : kBlue, " of " + kernel.limit);
  }
}

void drawHistory(raw_ostream &out, ArrayRef<Improvement> history) {
  constexpr double kLeft = 64, kTop = 26, kWidth = 660, kHeight = 170;
  double slowest = 0;
  for (const Improvement &point : history)
    slowest = std::max(slowest, point.runSeconds);
  Scale across(history.back().searchSeconds), up(1e3 * slowest);
  auto xOf = [&](double s) { return kLeft + kWidth * across.fraction(s); };
  auto yOf = [&](double ms) { return kTop + kHeight * (1 - up.fraction(ms)); };

  Canvas canvas(out, "Best time against search time", 760, kTop + kHeight + 42);
  canvas.text(0, 12, "best time, ms");
  canvas.text(kLeft + kWidth / 2, kTop + kHeight + 36, "search time, s",
              "middle");
  for (int tick = 0; tick <= up.ticks; ++tick) {
    double y = yOf(tick * up.step);
    canvas.box(kLeft, y, kWidth, 1, tick ? kFaint : kGrey);
    canvas.text(kLeft - 8, y + 4, up.label(tick), "end");
  }
  for (int tick = 0; tick <= across.ticks; ++tick) {
    double x = xOf(tick * across.step);
    canvas.box(x, kTop + kHeight, 1, 4, kGrey);
    canvas.text(x, kTop + kHeight + 18, across.label(tick), "middle");
  }

  std::string path, dots;
  for (const Improvement &point : history) {
    double x = xOf(point.searchSeconds), y = yOf(1e3 * point.runSeconds);
    path += path.empty() ? llvm::formatv("M{0:f1} {1:f1}", x, y).str()
                         : llvm::formatv(" H{0:f1} V{1:f1}", x, y).str();
    dots += llvm::formatv("<circle cx='{0:f1}' cy='{1:f1}' r='4' fill='{2}'>"
                          "<title>candidate {3}: {4:f4} ms after {5:f2} "
                          "s</title></circle>\n",
                          x, y, kBlue, point.candidate, 1e3 * point.runSeconds,
                          point.searchSeconds);
  }
  out << llvm::formatv(
             "<path d='{0}' fill='none' stroke='{1}' stroke-width='2'/>\n",
             path, kBlue)
      << dots;
}

} // namespace mlir::luminal::session
