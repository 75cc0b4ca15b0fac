// What the definition of an opcode uses to read its statement.

#ifndef LUMINAL_TEST_CUDA_DECODER_H
#define LUMINAL_TEST_CUDA_DECODER_H

#include "Kernel.h"

#include <cstring>
#include <new>
#include <unordered_map>

namespace ptx {

class Decoder {
public:
  Decoder(const Source &source, const Entry &entry, Addresses globals);
  Kernel run();

  [[noreturn]] void refuse(const std::string &why) const;
  void require(bool isKnown) const {
    if (!isKnown)
      refuse("the simulator does not know this form");
  }
  /// The first architecture and PTX version that have this form.
  void needs(unsigned target, unsigned version = 0) const;
  void needsHopper() const;

  // A statement is refused unless all its modifiers and operands are taken.

  bool take(std::string_view modifier);
  void expect(std::string_view modifier) { require(take(modifier)); }
  /// The position in `modifiers` of the one that is present, or -1.
  int takeAny(std::initializer_list<std::string_view> modifiers);
  int expectAny(std::initializer_list<std::string_view> modifiers);
  Type takeType();
  Space takeSpace();
  /// Takes `m16n8k16` and the like.
  Extents takeShape();

  size_t countOperands() const { return statement->operands.size(); }
  const Operand &operand(size_t i);
  /// The items of a vector, of which there must be `count`.
  std::vector<Operand> getItems(const Operand &operand, size_t count) const;
  unsigned getBits(const Operand &operand) const;
  uint64_t getInteger(size_t i);

  /// With `mayBeWider`, the register may have more bits than the type.
  Slot source(const Operand &operand, Type type, bool mayBeWider = false);
  Slot result(const Operand &operand, Type type, bool mayBeWider = false);
  Slot source(size_t i, Type type) { return source(operand(i), type); }
  Slot result(size_t i, Type type) { return result(operand(i), type); }
  Address address(size_t i);
  Slot constant(uint64_t value);
  /// A slot that lasts until the end of the statement.
  Slot temporary(unsigned bits);

  /// Emits `to = function(from...)` for each lane. The function's types say how
  /// wide the slots are.
  template <typename F, typename... Slots>
  Slot emit(Instruction::Kind kind, Slot to, F function, Slots... from) {
    return emitAs(&F::operator(), kind, to, function, {from...});
  }
  template <typename F, typename... Slots>
  Slot arithmetic(Slot to, F function, Slots... from) {
    return emit(Instruction::Arithmetic, to, function, from...);
  }
  template <typename F, typename... Slots>
  Slot bitwise(Slot to, F function, Slots... from) {
    return emit(Instruction::Bitwise, to, function, from...);
  }
  void copy(Slot to, Slot from);
  /// Fills the high half of a register of 64 bits that was given a narrow type.
  void extend(const Operand &operand, Type type);
  Action &act(std::function<void(Warp &, Mask)> run);
  /// An action that the whole warp must reach together.
  Action &actTogether(std::function<void(Warp &, Mask)> run);
  Instruction &append(Instruction::Kind kind);

  void noteSharedAccess(unsigned bytes) {
    kernel.granule = std::min(kernel.granule, bytes);
  }

  Kernel kernel;

private:
  template <typename T>
  static T read(const Row *row, unsigned lane) {
    if constexpr (sizeof(T) == 8)
      return std::bit_cast<T>(row[0][lane] | uint64_t(row[1][lane]) << 32);
    else if constexpr (std::is_same_v<T, float>)
      return std::bit_cast<T>(row[0][lane]);
    else if constexpr (std::is_same_v<T, bool>)
      return row[0][lane] & 1;
    else
      return T(row[0][lane]);
  }

  template <typename F, typename R, typename... A, size_t... Is>
  static void compute(Row *rows, const Instruction &instruction, Mask lanes,
                      std::index_sequence<Is...>) {
    F function =
        *std::launder(reinterpret_cast<const F *>(instruction.closure.data()));
    const Row *from[] = {rows + instruction.reads[Is]...};
    Row low, high;
    for (unsigned lane = 0; lane < 32; ++lane) {
      R value = function(read<A>(from[Is], lane)...);
      if constexpr (sizeof(R) == 8) {
        low[lane] = std::bit_cast<uint64_t>(value);
        high[lane] = std::bit_cast<uint64_t>(value) >> 32;
      } else if constexpr (std::is_same_v<R, float>) {
        low[lane] = std::bit_cast<uint32_t>(value);
      } else {
        low[lane] = int64_t(value); // NOLINT(bugprone-signed-char-misuse)
      }
    }
    assign(rows[instruction.writes[0]], low, lanes);
    if constexpr (sizeof(R) == 8)
      assign(rows[instruction.writes[1]], high, lanes);
  }

  template <typename F, typename R, typename... A>
  Slot emitAs(R (F::*)(A...) const, Instruction::Kind kind, Slot to, F function,
              std::array<Slot, sizeof...(A)> from) {
    static_assert(sizeof(F) <= sizeof(Instruction::closure) &&
                  std::is_trivially_copyable_v<F>);
    Instruction &instruction = append(kind);
    instruction.writes = {to, to + (sizeof(R) == 8)};
    constexpr bool isWide[] = {sizeof(A) == 8 ...};
    for (size_t i = 0; i < from.size(); ++i) {
      instruction.reads[i] = from[i];
      instruction.reads[4 + i] = isWide[i] ? from[i] + 1 : 0;
    }
    new (instruction.closure.data()) F(function);
    instruction.compute = [](Row *rows, const Instruction &self, Mask lanes) {
      compute<F, R, A...>(rows, self, lanes, std::index_sequence_for<A...>());
    };
    return to;
  }

  void layOutVariables();
  void findShortLives();
  void decodeStatement();
  Slot allocate(unsigned bits, bool mayBeUsed);
  Slot getRegister(const Operand &operand, Type type, bool mayBeWider);
  Slot getSpecial(std::string_view name);

  const Source &module;
  const Entry &entry;
  Addresses variables;
  std::vector<Slot> registerSlots;
  /// For a register that lives within one basic block, its last statement.
  std::vector<const Statement *> lastUses;
  std::map<unsigned, std::vector<Slot>> freeSlots;
  std::unordered_map<uint64_t, Slot> constantSlots;
  std::map<std::string_view, Slot> specialSlots;

  const Statement *statement = nullptr;
  std::vector<std::string_view> modifiers;
  std::vector<Slot> reads, writes;
  std::vector<std::pair<unsigned, Slot>> dying;
  size_t operandsTaken = 0;
  Slot guard = 0;
};

/// Definitions by the first words of their opcode; the longest match is used.
using Opcodes = std::unordered_map<std::string_view, void (*)(Decoder &)>;
void addScalarOpcodes(Opcodes &opcodes);
void addMemoryOpcodes(Opcodes &opcodes);
void addWarpOpcodes(Opcodes &opcodes);
void addBarrierOpcodes(Opcodes &opcodes);
void addBulkOpcodes(Opcodes &opcodes);
void addMatrixOpcodes(Opcodes &opcodes);

} // namespace ptx

#endif // LUMINAL_TEST_CUDA_DECODER_H
