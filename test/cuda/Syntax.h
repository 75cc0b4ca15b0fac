// PTX text as statements, with registers and labels resolved.

#ifndef LUMINAL_TEST_CUDA_SYNTAX_H
#define LUMINAL_TEST_CUDA_SYNTAX_H

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ptx {

/// The values of `CUresult` that the simulator returns.
enum Result : int {
  Success = 0,
  InvalidValue = 1,
  OutOfMemory = 2,
  NotInitialized = 3,
  NoDevice = 100,
  InvalidDevice = 101,
  InvalidImage = 200,
  InvalidContext = 201,
  InvalidPtx = 218,
  UnsupportedPtxVersion = 222,
  InvalidHandle = 400,
  IllegalState = 401,
  NotFound = 500,
  NotReady = 600,
  IllegalAddress = 700,
  LaunchOutOfResources = 701,
  LaunchTimeout = 702,
  IllegalInstruction = 715,
  MisalignedAddress = 716,
  LaunchFailed = 719,
  NotSupported = 801,
  CaptureUnsupported = 900,
  CaptureInvalidated = 901,
  CaptureIsolation = 905,
};

/// Thrown anywhere in the simulator, and caught at the driver's entry points.
struct Error {
  Result result;
  std::string message;
};

struct Type {
  enum Kind { Bits, Unsigned, Signed, Float, Brain, Tensor, Predicate } kind;
  /// Of one element.
  unsigned bits;
  /// Two elements share a register.
  bool isPair = false;

  static std::optional<Type> parse(std::string_view name);
  unsigned getWidth() const { return isPair ? 2 * bits : bits; }
  bool isInteger() const { return kind <= Signed; }
  bool isFloat() const { return kind == Float || kind == Brain; }
  bool operator==(const Type &) const = default;
};
constexpr Type b16{Type::Bits, 16}, b32{Type::Bits, 32}, b64{Type::Bits, 64},
    f16{Type::Float, 16}, bf16{Type::Brain, 16}, f32{Type::Float, 32},
    f64{Type::Float, 64}, tf32{Type::Tensor, 32}, pred{Type::Predicate, 1};

enum class Space { Generic, Global, Shared, Local, Param };

struct Operand {
  enum Kind {
    Register, // `value` is its number
    Name,     // a variable, or a special register
    Label,    // `value` is the statement that follows it
    Integer,
    Single, // `value` holds the bits
    Double,
    Sink,    // _
    Vector,  // {items}
    Pair,    // a|b
    Address, // [items[0] + value, items[1]]
  } kind;
  uint64_t value = 0;
  bool isNegated = false;
  std::string_view name;
  std::vector<Operand> items;
};

struct Statement {
  std::string_view opcode, text;
  unsigned line;
  std::optional<Operand> guard;
  std::vector<Operand> operands;
  bool isLabelled = false;
};

struct Variable {
  std::string_view name;
  Space space;
  uint64_t bytes, alignment;
  bool isExternal = false;
  std::vector<uint8_t> initial;
};

using Extents = std::array<uint32_t, 3>;
inline uint64_t getVolume(Extents e) { return uint64_t(e[0]) * e[1] * e[2]; }

struct Entry {
  std::string_view name;
  std::vector<Variable> parameters, variables;
  /// The bits of each register that a statement names.
  std::vector<unsigned> registers;
  /// The last is always `ret`.
  std::vector<Statement> statements;
  std::optional<Extents> maxThreads, requiredThreads;
  unsigned minBlocks = 1, maxRegisters = 0;
};

struct Source {
  /// 80 for `.version 8.0`, and 90 for `.target sm_90` or `sm_90a`.
  unsigned version = 0, target = 0;
  bool isArchSpecific = false;
  std::vector<Variable> variables;
  std::vector<Entry> entries;
};

/// The result points into `text`.
Source parse(std::string_view text);

} // namespace ptx

#endif // LUMINAL_TEST_CUDA_SYNTAX_H
