include "mlir/Pass/PassBase.td"

// Both passes take the same options, so that one can stand in for the other.
class Luminal_SchedulePass<string name, string budget>
    : Pass<name, "::mlir::ModuleOp"> {
  let dependentDialects = ["::mlir::luminal::LuminalDialect"];
  list<Option> commonOptions = [
    Option<"target", "target", "std::string", "",
           "A processor's or GPU's name, or `@FILE`; by default the device">,
    Option<"device", "device", "std::string", "",
           "The device that runs the program; by default the GPU that the "
           "target names, or else `cpu`">,
    Option<"threads", "threads", "int64_t", "0",
           "Threads to schedule for; 0 takes the target's cores">,
    Option<"budget", "budget", "double", budget,
           "Seconds of search for the whole module">,
    Option<"seed", "seed", "uint64_t", "0",
           "Seed of the search and of its test data">,
    ListOption<"disabledRules", "disable-rule", "std::string",
               "Rules to do without">,
    Option<"cacheDir", "cache-dir", "std::string", "",
           "Folder of the cache; none if empty">,
    Option<"cacheOnly", "cache-only", "bool", "false",
           "Fail on a region that is not in the cache">,
    Option<"partitions", "partition", "bool", "false",
           "Partition the module first, with the borders that the search or "
           "the cache chooses">,
    Option<"worker", "worker", "std::string", "",
           "The program that runs candidates; by default the `luminal-worker` "
           "beside the tool or plugin">];
}

def ExtractPass : Luminal_SchedulePass<"luminal-extract", "0"> {
  let summary = "Schedule each region by the cost model";
  let description = [{
    Replaces the terms or the e-graph of each region by kernels. A region gets
    its cached winner if `cache-dir` holds one, and else the program that the
    cost model ranks first. No candidate is timed, whatever the `budget`.

    With `knobs`, such as `fragments=2,rows=128,stages=4`, each region keeps the
    kernels of that pick. These take the given answers, and defaults for all
    else. The cache is not used.
  }];
  let options = commonOptions # [
    ListOption<"knobs", "knobs", "std::string",
               "Answers of the form `NAME=NUMBER` that every kernel takes">];
}

def ProfilePass : Luminal_SchedulePass<"luminal-profile", "10"> {
  let summary = "Schedule each region by timing candidates on a device";
  let description = [{
    Starts from what `luminal-extract` gives, runs a tree search in a worker
    process, and keeps the fastest that agrees with the reference. A candidate
    that crashes, hangs or is wrong gets a warning. A target that the device
    cannot run is scheduled by the cost model, unless `timings` are given.
  }];
  let options = commonOptions # [
    Option<"strategy", "strategy", "std::string", [{"tree"}],
           "How candidates are chosen: `tree`, `beam` or `random`">,
    Option<"noPrior", "no-prior", "bool", "false",
           "Start from the program as written, and let measurement alone "
           "choose its structure">,
    Option<"maxCandidates", "max-candidates", "int64_t", "0",
           "Candidates for each region, in place of the budget">,
    Option<"timings", "timings", "std::string", "",
           "Replay this file in place of measuring; uses no worker or cache">,
    Option<"recordTimings", "record-timings", "std::string", "",
           "Write every measurement to this file">,
    Option<"checkCandidates", "check-candidates", "int64_t", "0",
           "First check this many random candidates of each region">,
    Option<"remarks", "remarks", "bool", "false",
           "Say how each region got its schedule">];
}
