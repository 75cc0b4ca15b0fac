include "mlir/Pass/PassBase.td"

def ConvertLinalgToLuminal : Pass<"convert-linalg-to-luminal", "::mlir::ModuleOp"> {
  let summary = "Convert linalg-on-tensors and TOSA to tensor-level luminal ops";
  let description = [{
    Rewrites each public function as one block of `luminal` ops on static
    tensors. Calls are inlined, loops with a known number of steps are unrolled,
    and branches become selections. Private functions and globals are removed.
    A function that holds only `luminal` ops is left as it is, unless it has the
    attribute `luminal.simplify`. An argument with a `?` needs the attribute
    `luminal.bound`, and `docs/dynamic.md` says what becomes of it.

    A product of matrices or a convolution becomes views, `mul` and
    `sum_reduce`. Each scalar op of a loop nest runs over only the loops that it
    depends on. Whatever cannot be converted is an error at its location.
    `docs/import.md` lists what is accepted.
  }];
}

def ConvertLuminalToVector
    : Pass<"convert-luminal-to-vector", "::mlir::ModuleOp"> {
  let summary = "Turns scheduled kernels into loops around vector ops";
  let description = [{
    Each distinct kernel becomes a function that runs a range of its tasks. A
    function `@f` becomes its launch plan, run on one thread:

    - `@luminal_arena_bytes_f` is the size of an arena, aligned to 64 bytes.
    - `@luminal_load_f(arguments..., arena)` packs constants and parameters.
    - `@luminal_run_f(arguments..., results..., arena)` is one run.
  }];
  let options = [
    Option<"target", "target", "std::string", "\"cpu\"",
           "cpu, cpu:PROCESSOR or @FILE">,
    Option<"threads", "threads", "int64_t", "0",
           "The number of cores, if not the target's">
  ];
}

class Luminal_GpuPass<string name, string usual = "vulkan"> : Pass<name, "::mlir::ModuleOp"> {
  let options = [
    Option<"target", "target", "std::string", "\"" # usual # "\"",
           "A GPU's name, or @FILE">
  ];
}

def ConvertLuminalToGpu : Luminal_GpuPass<"convert-luminal-to-gpu"> {
  let summary = "Turns kernels that are scheduled for a GPU into the gpu dialect";
  let description = [{
    Each distinct kernel becomes a `gpu.func` in the module `@kernels`. A
    function `@f` becomes the entry points of `convert-luminal-to-vector`, with
    a `gpu.launch_func` for each launch. A slice that does not start at a
    multiple of 16 bytes is first copied into the arena. A tensor map comes from a
    call of `cuTensorMapEncodeTiled`.
  }];
}

def ConvertLuminalGpuToSpirv : Luminal_GpuPass<"convert-luminal-gpu-to-spirv"> {
  let summary = "Adds a SPIR-V module for each kernel of `convert-luminal-to-gpu`";
  let description = [{
    Each `spirv.module` is valid for Vulkan, with its capabilities and float
    controls. Its entry point has the kernel's name, and argument n is the
    storage buffer at binding n of set 0. As in `convert-gpu-to-spirv`, the
    `gpu.module` stays for the launches to refer to.
  }];
}

def ConvertLuminalGpuToNvvm
    : Luminal_GpuPass<"convert-luminal-gpu-to-nvvm", "cuda:sm_80"> {
  let summary = "Lowers the kernels of `convert-luminal-to-gpu` to NVVM";
  let description = [{
    Each kernel becomes an `llvm.func` that needs no libdevice. It takes a bare
    pointer for each memref and each tensor map by value, and all its shared
    memory is dynamic. Upstream's `nvvm-attach-target` and
    `gpu-module-to-binary` can follow.
  }];
}

def ConvertLuminalGpuToRocdl
    : Luminal_GpuPass<"convert-luminal-gpu-to-rocdl", "rocm:gfx942"> {
  let summary = "Lowers the kernels of `convert-luminal-to-gpu` to ROCDL";
  let description = [{
    As `convert-luminal-gpu-to-nvvm` does for NVIDIA. The kernels need none of
    ROCm's device libraries.
  }];
}
