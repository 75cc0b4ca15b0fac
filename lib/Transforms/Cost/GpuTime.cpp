// A step of a loop takes as long as the core's busiest unit, as one subgroup
// takes alone with its waits, or as its copies take to arrive. Workgroups on
// one core hide each other's waits, and the device's memory works beside them
// all.

#include "GpuWork.h"

#include <cmath>

using namespace mlir::luminal;

namespace {

/// The cycles that a workgroup keeps each unit of its core busy.
struct Units {
  double matrix = 0, issue = 0, special = 0, shared = 0, link = 0;

  void add(const Units &other, double times) {
    matrix += times * other.matrix;
    issue += times * other.issue;
    special += times * other.special;
    shared += times * other.shared;
    link += times * other.link;
  }
};

/// A loop's step, with the loops inside it.
struct StepTime {
  Units units;
  /// Its cycles on a core that runs no other workgroup.
  double alone = 0;
};

class TimeModel {
public:
  TimeModel(const GpuWork &work, const Target &target, const Gpu &gpu,
            const GpuConstants &constants)
      : work(work), target(target), gpu(gpu), constants(constants) {}

  double cycles() const;

private:
  Units unitsOf(const StepWork &step) const;
  double busiest(const Units &units) const;
  double aloneOf(const StepWork &step, const Units &units) const;
  StepTime timeGroup() const;

  const GpuWork &work;
  const Target &target;
  const Gpu &gpu;
  const GpuConstants &constants;
};

} // namespace

/// Times that overlap, least well where they are alike.
static double overlap(std::initializer_list<double> times, double power) {
  double longest = std::max(times), sum = 0;
  for (double time : times)
    sum += time > 0 ? std::pow(time / longest, power) : 0;
  return longest * std::pow(sum, 1 / power);
}

Units TimeModel::unitsOf(const StepWork &step) const {
  /// The lanes of a core's special-function units.
  constexpr double kSpecialLanes = 16;
  double productCycles =
      work.groupMatrix ? 1 / gpu.groupMatrixProductsPerCycle
                       : constants.fragmentTime / gpu.matrixProductsPerCycle;
  Units own{.matrix = step.products > 0 ? step.products * productCycles : 0,
            .issue = std::max(
                step.arithmetic / target.arithmeticUnits,
                (step.arithmetic + step.accesses + step.matrixInstructions) /
                    target.issueWidth),
            .special = step.special * static_cast<double>(gpu.subgroupSize) /
                       kSpecialLanes,
            .shared = (step.turns + step.copyTurns * constants.copyTurn) /
                      target.loadUnits,
            .link = (step.requests * constants.request +
                     step.splitRequests * constants.splitRequest +
                     step.partialSectors * constants.partialSector) *
                    static_cast<double>(target.lineBytes) /
                    target.caches.back().bytesPerCycle};
  Units all;
  all.add(own, work.subgroups);
  return all;
}

double TimeModel::busiest(const Units &units) const {
  // The reads of a group's product take no instructions, so they overlap
  // better.
  double fed =
      overlap({units.matrix, units.shared, units.link},
              work.groupMatrix ? constants.groupPower : constants.unitPower);
  return overlap({fed, units.issue, units.special}, constants.issuePower);
}

double TimeModel::aloneOf(const StepWork &step, const Units &units) const {
  // A subgroup reaches only its own part of the core's units.
  double part = target.issueWidth / work.subgroups;
  constexpr double kProductLatency = 32;
  double running =
      std::max(part * units.matrix, kProductLatency * step.chain) +
      std::max(part * units.special, constants.instructionCycles *
                                         (step.arithmetic + step.accesses)) +
      constants.turnCycles * step.turns;
  double waits = step.barriers * gpu.barrierCycles * constants.barrierWait +
                 step.nearWaits * constants.nearWaitCycles +
                 step.productWaits * constants.productWaitCycles +
                 step.farWaits * gpu.memoryLatency * constants.loadWait;
  if (step.barriers == 0)
    return overlap({running + waits, busiest(units)}, constants.waitPower);
  // Subgroups that meet at barriers all want one unit, and all wait, at once.
  double computing = std::max(units.special, work.subgroups * step.arithmetic /
                                                 target.arithmeticUnits);
  double together =
      busiest(units) + constants.lockstep * std::min(units.matrix, computing);
  // A group does nothing beside its product.
  if (work.groupMatrix)
    together = std::max(together, units.matrix + units.issue);
  return std::max(running, together) + waits;
}

StepTime TimeModel::timeGroup() const {
  // A producer fetches the next tiles while the last results are stored.
  double fills =
      work.persistent && work.hasProducer
          ? std::min(1.0, work.resident * static_cast<double>(target.cores) /
                              work.groups)
          : 1;
  llvm::SmallVector<StepTime, 4> times(work.loops.size());
  for (size_t i = times.size(); i-- > 0;) {
    const StepWork &step = work.loops[i];
    StepTime &time = times[i];
    Units units = unitsOf(step);
    time.units.add(units, 1);
    time.alone += aloneOf(step, units);
    if (i == 0)
      break;
    StepTime &outer = times[step.parent];
    outer.units.add(time.units, step.steps);
    double copy = gpu.memoryLatency * constants.copyWait +
                  units.link * constants.copyTransfer;
    if (step.ahead == 0) {
      // With one stage, a producer starts only when the step before has ended.
      outer.alone += step.steps * (time.alone + (step.isProduced ? copy : 0));
      continue;
    }
    // Its ring runs on from one step of an outer loop to the next.
    double paced =
        overlap({time.alone, copy / step.ahead}, constants.waitPower);
    bool runsOn = step.isProduced && step.parent != 0;
    (runsOn ? times[0] : outer).alone += fills * copy;
    outer.alone +=
        (runsOn ? paced : time.alone) + std::max(0.0, step.steps - 1) * paced;
  }
  times[0].alone += fills * constants.startCycles;
  return times[0];
}

double TimeModel::cycles() const {
  StepTime group = timeGroup();
  double busy = busiest(group.units);
  // What a workgroup waits, the others on its core may hide.
  double waiting = std::max(0.0, group.alone - busy),
         beside = std::pow(std::max(0.0, std::pow(group.alone / busy,
                                                  constants.waitPower) -
                                             1),
                           1 / constants.waitPower) *
                  busy;
  auto wave = [&](double groups) {
    return groups > 0 ? overlap({groups * busy, beside}, constants.waitPower) +
                            constants.exposedWait * waiting * (1 - 1 / groups)
                      : 0;
  };
  auto cores = static_cast<double>(target.cores);
  double perCore = std::ceil(work.groups / cores), full = wave(work.resident);
  double running = std::floor(perCore / work.resident) * full +
                   wave(std::fmod(perCore, work.resident));
  if (work.longest > 1) {
    // The cores finish together if the long ones start first, and on any core.
    double obstacles =
        (work.isLongestFirst ? 0 : 1) + (work.persistent ? 1 : 0);
    running = std::max(full * (work.groups / cores / work.resident +
                               obstacles * constants.straggling * work.longest),
                       work.longest * group.alone);
  }
  // Of two kernels that wait for memory, the one with fewer instructions wins.
  constexpr double kIssueTie = 0.05;
  return overlap({running, constants.memoryTime * work.memoryBytes /
                               target.memoryBytesPerCycle / cores},
                 constants.memoryPower) +
         kIssueTie * work.groups / cores * group.units.issue;
}

double mlir::luminal::gpuSeconds(const GpuWork &work, const Target &target,
                                 const GpuConstants &constants) {
  /// Past this, an assembler takes seconds over a kernel.
  constexpr double kMostCode = 16'000;
  /// A pick should never spill, so even a little costs more than it would take.
  constexpr double kAnySpill = 1.5, kAllSpilled = 16;
  /// The widest accesses win a tie.
  constexpr double kNarrowest = 0.05;
  if (!target.gpu || work.code > kMostCode)
    return INFINITY;
  double cycles = TimeModel(work, target, *target.gpu, constants).cycles();
  cycles *= 1 + kNarrowest * work.narrowness;
  if (work.spilled > 0)
    cycles *= kAnySpill + kAllSpilled * work.spilled / work.registers;
  // Long code crowds the instruction cache.
  cycles = cycles * (1 + work.code / kMostCode / 8) + target.launchCycles;
  return cycles / (target.gigahertz * 1e9);
}
