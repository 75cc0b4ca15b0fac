#include "Tournament.h"

#include "Clock.h"
#include "Luminal/Target/CpuCompiler.h"
#include "Luminal/Transforms/CostModel.h"
#include "Luminal/Transforms/Room.h"

using namespace mlir;
using namespace mlir::luminal;

/// Runners-up that are measured again, if they are at most this much slower.
constexpr size_t kFinalists = 3;
constexpr double kFinalistMargin = 1.08;
/// Trials further down the ranking are forgotten, to bound memory, but for the
/// first.
constexpr size_t kRemembered = 64;

double mlir::luminal::scoreOf(const Trial &trial) {
  RegionOp region = trial.candidate.region.get();
  double kernels = 0, bytes = 0;
  for (KernelOp kernel : region.getOps<KernelOp>()) {
    if (kernel.getAtLoad())
      continue;
    kernels += 1;
    if (!llvm::is_contained(region.getYielded(), kernel.getResult()))
      bytes += static_cast<double>(toRuntimeType(kernel.getType()).bytes());
  }
  return trial.outcome.seconds *
         (1 + 0.03 * std::log2(kernels) +
          0.003 * std::log2(1 + bytes / 65536)) *
         memoryHandicap(bytes + trial.candidate.scratchBytes, roomOf(region));
}

std::vector<Trial *> Tournament::rank() {
  std::vector<std::pair<double, Trial *>> scored;
  for (Trial &trial : trials)
    if (trial.outcome.passed() && trial.candidate.region)
      scored.emplace_back(&trial == incumbent ? 0 : scoreOf(trial), &trial);
  llvm::sort(scored, [](const auto &a, const auto &b) {
    return std::tie(a.first, a.second->ordinal) <
           std::tie(b.first, b.second->ordinal);
  });
  std::vector<Trial *> ranking;

  for (Trial *trial : llvm::make_second_range(scored)) {

    if (ranking.size() < kRemembered || trial->ordinal == 0)
      ranking.push_back(trial);
    else
      trial->candidate = {};
  }
  return ranking;
}

bool Tournament::isOver() const {
  return unavailable || std::ssize(trials) >= limits.candidates ||
         now() >= limits.lastTrial;
}

Outcome Tournament::perform(Step step, Trial &trial) {
  Outcome outcome =
      bench.run(step, trial, &trial == incumbent ? nullptr : incumbent);
  if (outcome.kind == Outcome::Kind::Unavailable) {
    unavailable = true;
    broken |= !outcome.reason.empty();
  }
  if (step == Step::First || outcome.kind == Outcome::Kind::Rejected)
    trial.outcome = outcome;
  return outcome;
}

void Tournament::announce(Step step, const Trial &trial,
                          const Outcome &outcome) {
  strategy.observe(trial);
  observer(step, trial, outcome);
}

void Tournament::challenge(Trial &trial) {
  if (incumbent && scoreOf(trial) >= scoreOf(*incumbent))
    return;
  Outcome outcome = perform(Step::Hostile, trial);
  if (outcome.passed())
    incumbent = &trial;
  else
    trial.outcome = outcome;
  announce(Step::Hostile, trial, outcome);
}

void Tournament::enter(Candidate candidate) {
  Trial &trial =
      trials.emplace_back(Trial{std::ssize(trials), std::move(candidate), {}});
  announce(Step::First, trial, perform(Step::First, trial));
  if (trial.outcome.passed())
    challenge(trial);
}

void Tournament::runFinal(Trial &trial) {
  if (broken || now() >= limits.lastFinal)
    return;
  Outcome outcome = perform(Step::Final, trial);
  if (outcome.passed())
    trial.outcome = outcome;
  announce(Step::Final, trial, outcome);
  if (outcome.passed())
    challenge(trial);
}

void Tournament::runFinals() {
  // The errors of many narrow wins add up, so only this tells the whole gain.
  Trial &first = trials.front();
  const Trial *leader = incumbent;
  if (&first != incumbent && first.outcome.passed())
    runFinal(first);
  std::vector<Trial *> ranking = rank();
  llvm::erase_if(ranking, [&](Trial *trial) {
    return trial == leader || trial == &first;
  });
  for (Trial *trial : ArrayRef(ranking).take_front(kFinalists))
    if (scoreOf(*trial) <= kFinalistMargin * scoreOf(*incumbent))
      runFinal(*trial);
}

void Tournament::confirmIncumbent() {
  if (broken || trials.size() == 1)
    return;
  Trial &winner = *incumbent;
  Outcome outcome = perform(Step::Final, winner);
  if (outcome.kind != Outcome::Kind::Rejected)
    return;
  incumbent = nullptr;
  announce(Step::Final, winner, outcome);
  for (Trial *trial : rank()) {
    outcome = perform(Step::Final, *trial);
    if (outcome.kind == Outcome::Kind::Rejected)
      announce(Step::Final, *trial, outcome);
    else
      challenge(*trial);
    if (incumbent || broken)
      return;
  }
}

void Tournament::run(Candidate first) {
  enter(std::move(first));
  while (!isOver()) {
    std::vector<Trial *> ranking = rank();
    std::vector<Candidate> batch =
        strategy.propose(ArrayRef(ranking), [&] { return isOver(); });
    if (batch.empty() || isOver())
      break;
    bench.prepare(
        ArrayRef(batch).take_front(limits.candidates - std::ssize(trials)));
    for (Candidate &candidate : batch)
      if (!isOver())
        enter(std::move(candidate));
  }
  if (!incumbent)
    return;
  runFinals();
  confirmIncumbent();
}
