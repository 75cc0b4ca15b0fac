// luminal._native. Its interface is python/luminal/_native.pyi.

#include "Addresses.h"
#include "Compile.h"
#include "Files.h"
#include "Luminal/Runtime/OS.h"
#include "Luminal/Runtime/OpenMP.h"
#include "Luminal/Transforms/Rules.h"
#include "Program.h"
#include "Resident.h"
#include "Text.h"
#include "Watcher.h"
#include "WithoutGil.h"
#include "llvm/Support/xxhash.h"

#include <cstring>

using namespace luminal::python;

/// A message may quote any bytes of the user's.
static void translate(const std::exception_ptr &thrown, void *type) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Failure &failure) {
    const char *text = failure.what();
    nb::object message = nb::steal(PyUnicode_DecodeUTF8(
        text, static_cast<Py_ssize_t>(std::strlen(text)), "backslashreplace"));
    if (message)
      PyErr_SetObject(static_cast<PyObject *>(type), message.ptr());
  }
}

static nb::dict listDevices() {
  std::vector<luminal::runtime::DeviceInfo> found;
  {
    WithoutGil released;
    found = luminal::runtime::listDevices();
  }
  nb::dict devices;
  for (const auto &[name, description] : found)
    devices[name.c_str()] = description.c_str();
  devices["reference"] = "the interpreter, which computes in f64";
  return devices;
}

static nb::dict listRules() {
  nb::dict rules;
  for (const mlir::luminal::RuleInfo &rule : mlir::luminal::listRules())
    rules[std::string(rule.name).c_str()] = std::string(rule.statement).c_str();
  return rules;
}

static nb::bytes digest(nb::handle object) {
  luminal::runtime::Result<Borrowed> borrowed =
      borrow(object, Use::Read, nullptr);
  if (!borrowed || borrowed->card)
    throw Failure("the tensor " +
                  (borrowed ? "is not on the host" : borrowed.error().message));
  llvm::XXH128_hash_t hash;
  {
    WithoutGil released;
    std::span<uint8_t> bytes = borrowed->tensor.as<uint8_t>();
    hash = llvm::xxh3_128bits({bytes.data(), bytes.size()});
  }
  return nb::bytes(&hash, sizeof(hash));
}

// NOLINTNEXTLINE(performance-unnecessary-value-param)
NB_MODULE(_native, module) {
  // Hosts such as Dynamo keep programs until the process ends.
  nb::set_leak_warnings(false);
  PyObject *error = PyErr_NewExceptionWithDoc(
      "luminal.Error", "A program cannot be compiled, loaded, saved or run.",
      PyExc_RuntimeError, nullptr);
  if (!error)
    throw nb::python_error();
  module.attr("Error") = nb::handle(error);
  nb::register_exception_translator(translate, error);
  module.attr("version") = LUMINAL_VERSION;
  module.def("addresses", addressesOf);
  module.def("digest", digest);
  module.def("library_path",
             [] { return toBytes(luminal::runtime::os::currentBinaryPath()); });
  module.def("list_devices", listDevices);
  module.def("list_rules", listRules);
  module.def("share_threads_with_openmp", [](const nb::bytes &library) {
    return luminal::runtime::shareThreadsWithOpenMP(library.c_str());
  });
  bindArray(module);
  bindProgram(module);
  bindResident(module);
  bindCompile(module);
  bindFiles(module);
  bindWatcher(module);
}
