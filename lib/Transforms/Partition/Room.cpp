#include "Luminal/Transforms/Room.h"

#include "Bytes.h"

using namespace mlir;
using namespace mlir::luminal;

double luminal::roomOf(RegionOp region) {
  if (auto room = region->getAttrOfType<IntegerAttr>(kRoomAttr))
    return std::max(0.0, room.getValue().signedRoundToDouble());
  double bytes = 0;
  for (ValueRange tensors :
       {ValueRange(region.getBody()->getArguments()), region.getYielded()})
    for (Value tensor : tensors)
      bytes += bytesOf(tensor);
  return bytes;
}

/// The bytes that launches hand to each other, and that are alive during each.
static llvm::MapVector<LaunchOp, double> liveBytes(func::FuncOp function) {
  DenseSet<Value> seen(llvm::from_range,
                       function.front().getTerminator()->getOperands());
  DenseSet<Value> results = seen;
  llvm::MapVector<LaunchOp, double> during;
  double live = 0;
  auto launches = llvm::to_vector(function.getOps<LaunchOp>());
  for (LaunchOp launch : llvm::reverse(launches)) {
    for (Value input : launch.getInputs())
      if (input.getDefiningOp<LaunchOp>() && seen.insert(input).second)
        live += bytesOf(input);
    during[launch] = live;
    for (Value output : launch.getOutputs())
      if (seen.contains(output) && !results.contains(output))
        live -= bytesOf(output);
  }
  return during;
}

void luminal::limitRoom(func::FuncOp function) {
  // Even at the peak, so that little speed is traded for little memory.
  constexpr double kLeastShare = 0.125;
  llvm::MapVector<LaunchOp, double> during = liveBytes(function);
  double peak = 0;
  for (double live : llvm::make_second_range(during))
    peak = std::max(peak, live);
  SymbolTableCollection symbols;
  for (auto [launch, live] : during) {
    auto region = symbols.lookupNearestSymbolFrom<RegionOp>(
        launch, launch.getCalleeAttr());
    double room = std::min(peak - live + kLeastShare * peak, roomOf(region));
    if (peak > 0)
      region->setAttr(kRoomAttr, Builder(region).getI64IntegerAttr(
                                     static_cast<int64_t>(room)));
  }
}
