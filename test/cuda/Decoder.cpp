#include "Decoder.h"
#include "Machine.h"

#include <algorithm>
#include <cstdio>
#include <set>

using namespace ptx;
using std::string_view;

static void branch(Decoder &d) {
  d.take("uni");
  const Operand &label = d.operand(0);
  if (label.kind != Operand::Label)
    d.refuse("no such label");
  d.append(Instruction::Branch).taken.pc = label.value;
}

static const Opcodes &getOpcodes() {
  static const Opcodes opcodes = [] {
    Opcodes all;
    all["bra"] = branch;
    all["ret"] = all["exit"] = [](Decoder &d) { d.append(Instruction::Exit); };
    all["trap"] = [](Decoder &d) {
      d.act([](Warp &warp, Mask lanes) {
        warp.fail(LaunchFailed, *Each{lanes}, "the kernel trapped");
      });
    };
    for (auto add : {addScalarOpcodes, addMemoryOpcodes, addWarpOpcodes,
                     addBarrierOpcodes, addBulkOpcodes, addMatrixOpcodes})
      add(all);
    return all;
  }();
  return opcodes;
}

template <typename F>
static void forEachLeaf(const Operand &operand, F visit) {
  if (operand.items.empty())
    visit(operand);
  for (const Operand &item : operand.items)
    forEachLeaf(item, visit);
}

Decoder::Decoder(const Source &source, const Entry &entry, Addresses globals)
    : kernel{&entry}, module(source), entry(entry),
      variables(std::move(globals)), registerSlots(entry.registers.size()) {
  constant(0);
}

void Decoder::refuse(const std::string &why) const {
  throw Error{InvalidPtx, describe(entry, *statement) + ": " + why};
}

void Decoder::needs(unsigned target, unsigned version) const {
  if (module.target < target)
    refuse("this needs .target sm_" + std::to_string(target));
  if (module.version < version)
    refuse("this needs .version " + std::to_string(version / 10) + "." +
           std::to_string(version % 10));
}

void Decoder::needsHopper() const {
  if (module.target != 90 || !module.isArchSpecific)
    refuse("this needs .target sm_90a");
}

bool Decoder::take(string_view modifier) {
  auto found = std::find(modifiers.begin(), modifiers.end(), modifier);
  return found != modifiers.end() && (modifiers.erase(found), true);
}

int Decoder::takeAny(std::initializer_list<string_view> choices) {
  for (const string_view &choice : choices)
    if (take(choice))
      return &choice - choices.begin();
  return -1;
}

int Decoder::expectAny(std::initializer_list<string_view> choices) {
  int position = takeAny(choices);
  require(position >= 0);
  return position;
}

Type Decoder::takeType() {
  for (string_view modifier : modifiers)
    if (std::optional<Type> type = Type::parse(modifier))
      return take(modifier), *type;
  refuse("a type is missing, or the simulator does not know it");
}

Space Decoder::takeSpace() {
  if (take("shared::cluster"))
    return needs(90), Space::Shared;
  return takeAny({"shared", "shared::cta"}) >= 0 ? Space::Shared
         : takeAny({"global", "const"}) >= 0     ? Space::Global
         : take("local")                         ? Space::Local
         : take("param")                         ? Space::Param
                                                 : Space::Generic;
}

Extents Decoder::takeShape() {
  for (string_view modifier : modifiers) {
    Extents shape;
    // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion)
    if (std::sscanf(std::string(modifier).c_str(), "m%3un%3uk%3u", &shape[0],
                    &shape[1], &shape[2]) == 3)
      return take(modifier), shape;
  }
  refuse("the shape is missing");
}

const Operand &Decoder::operand(size_t i) {
  if (i >= countOperands())
    refuse("an operand is missing");
  operandsTaken = std::max(operandsTaken, i + 1);
  return statement->operands[i];
}

std::vector<Operand> Decoder::getItems(const Operand &operand,
                                       size_t count) const {
  if (operand.kind != Operand::Vector && count == 1)
    return {operand};
  if (operand.kind != Operand::Vector || operand.items.size() != count)
    refuse("expected a vector of " + std::to_string(count));
  return operand.items;
}

unsigned Decoder::getBits(const Operand &operand) const {
  return operand.kind == Operand::Register ? entry.registers[operand.value] : 0;
}

uint64_t Decoder::getInteger(size_t i) {
  if (operand(i).kind != Operand::Integer)
    refuse("expected a constant");
  return operand(i).value;
}

Slot Decoder::allocate(unsigned bits, bool mayBeUsed) {
  if (std::vector<Slot> &free = freeSlots[bits]; mayBeUsed && !free.empty()) {
    Slot slot = free.back();
    free.pop_back();
    return slot;
  }
  Slot slot = kernel.slotBits.size();
  kernel.slotBits.resize(slot + (bits + 31) / 32,
                         bits < 32 ? (1U << bits) - 1 : ~0U);
  return slot;
}

Slot Decoder::temporary(unsigned bits) {
  return dying.emplace_back(bits, allocate(bits, true)).second;
}

Slot Decoder::constant(uint64_t value) {
  auto [found, isNew] = constantSlots.try_emplace(value);
  if (isNew) {
    found->second = allocate(64, false);
    kernel.constants.emplace_back(found->second, value);
    kernel.constants.emplace_back(found->second + 1, value >> 32);
  }
  return found->second;
}

Slot Decoder::getSpecial(string_view name) {
  Special special = findSpecial(name);
  if (!special)
    refuse("'" + std::string(name) + "' is not declared");
  auto [found, isNew] = specialSlots.try_emplace(name);
  if (isNew)
    kernel.specials.emplace_back(found->second = allocate(32, false), special);
  return found->second;
}

Slot Decoder::getRegister(const Operand &operand, Type type, bool mayBeWider) {
  unsigned bits = getBits(operand);
  if (mayBeWider ? bits < type.getWidth() : bits != type.getWidth())
    refuse("expected a register of " + std::to_string(type.getWidth()) +
           " bits");
  Slot &slot = registerSlots[operand.value];
  const Statement *&last = lastUses[operand.value];
  if (!slot)
    slot = allocate(bits, last);
  if (last == statement) {
    dying.emplace_back(bits, slot);
    last = nullptr;
  }
  return slot;
}

Slot Decoder::source(const Operand &operand, Type type, bool mayBeWider) {
  switch (operand.kind) {
  case Operand::Integer:
    require(!type.isFloat());
    return constant(type == pred ? operand.value != 0 : operand.value);
  case Operand::Single:
  case Operand::Double:
    require(type.getWidth() == (operand.kind == Operand::Single ? 32 : 64));
    return constant(operand.value);
  case Operand::Name:
    if (variables.contains(operand.name))
      return constant(variables[operand.name] + operand.value);
    require(type.getWidth() <= 32 || !findSpecial(operand.name));
    return getSpecial(operand.name);
  default:
    Slot slot = getRegister(operand, type, mayBeWider);
    if (operand.isNegated) {
      require(type == pred);
      slot = bitwise(temporary(1), [](bool a) { return !a; }, slot);
    }
    reads.push_back(slot);
    if (type.getWidth() == 64)
      reads.push_back(slot + 1);
    return slot;
  }
}

Slot Decoder::result(const Operand &operand, Type type, bool mayBeWider) {
  if (operand.kind == Operand::Sink)
    return temporary(type.getWidth());
  writes.push_back(getRegister(operand, type, mayBeWider));
  return writes.back();
}

Address Decoder::address(size_t i) {
  if (operand(i).kind != Operand::Address)
    refuse("expected an address");
  const Operand &base = operand(i).items[0];
  bool isWide = getBits(base) != 32;
  Slot slot = source(base, isWide ? b64 : b32);
  return {slot, isWide ? slot + 1 : 0, operand(i).value};
}

Instruction &Decoder::append(Instruction::Kind kind) {
  return kernel.code.emplace_back(
      Instruction{kind, guard && statement->guard->isNegated, guard,
                  uint32_t(statement - entry.statements.data())});
}

void Decoder::copy(Slot to, Slot from) {
  emit(Instruction::Copy, to, [](uint32_t a) { return a; }, from);
}

void Decoder::extend(const Operand &operand, Type type) {
  if (getBits(operand) != 64 || type.getWidth() == 64)
    return;
  Slot low = registerSlots[operand.value];
  bitwise(
      low + 1, [](int32_t a) { return a >> 31; },
      type.kind == Type::Signed ? low : 0);
}

Action &Decoder::act(std::function<void(Warp &, Mask)> run) {
  return *(append(Instruction::Act).action =
               std::make_unique<Action>(Action{std::move(run), reads, writes}));
}

Action &Decoder::actTogether(std::function<void(Warp &, Mask)> run) {
  Action &action = act(std::move(run));
  action.members = constant(allLanes);
  return action;
}

void Decoder::layOutVariables() {
  auto place = [&](const Variable &variable, uint32_t &end) {
    uint64_t start = (end + variable.alignment - 1) & -variable.alignment;
    end = std::min<uint64_t>(start + variable.bytes, 1 << 30);
    return variables[variable.name] = start;
  };
  for (const Variable &parameter : entry.parameters)
    kernel.parameterOffsets.push_back(place(parameter, kernel.parameterBytes));

  std::set<string_view> used;
  for (const Statement &each : entry.statements)
    for (const Operand &operand : each.operands)
      forEachLeaf(operand, [&](const Operand &leaf) {
        if (leaf.kind == Operand::Name)
          used.insert(leaf.name);
      });
  uint32_t &end = kernel.dynamicSharedStart;
  for (const auto *list : {&module.variables, &entry.variables})
    for (const Variable &variable : *list)
      if (used.contains(variable.name) && !variable.isExternal &&
          variable.space != Space::Global)
        place(variable,
              variable.space == Space::Local ? kernel.localBytes : end);
  kernel.staticSharedBytes = end - sharedBase;
  // All external arrays name the same bytes, so the first round only aligns.
  for (int round = 0; round < 2; ++round)
    for (const Variable &variable : module.variables)
      if (used.contains(variable.name) && variable.isExternal)
        place({variable.name, Space::Shared, 0, variable.alignment}, end);
}

/// LLVM gives every value a register of its own. Sharing the slots of those
/// that live within a basic block keeps a warp's registers in the host's cache.
void Decoder::findShortLives() {
  constexpr unsigned unseen = 0, longLived = ~0U;
  std::vector<unsigned> homes(entry.registers.size(), unseen);
  lastUses.resize(homes.size());
  unsigned block = 1;
  for (const Statement &each : entry.statements) {
    block += each.isLabelled;
    bool isAsync = each.opcode.starts_with("wgmma");
    auto note = [&](const Operand &operand, bool isWritten) {
      forEachLeaf(operand, [&](const Operand &leaf) {
        if (leaf.kind != Operand::Register)
          return;
        unsigned &home = homes[leaf.value];
        bool isShort = !isAsync && (home == unseen ? isWritten : home == block);
        home = isShort ? block : longLived;
        lastUses[leaf.value] = isShort ? &each : nullptr;
      });
    };
    if (each.guard)
      note(*each.guard, false);
    for (size_t i = each.operands.size(); i--;)
      note(each.operands[i],
           i == 0 && !each.guard && each.operands[0].kind != Operand::Address);
    block += each.opcode.starts_with("bra");
  }
}

void Decoder::decodeStatement() {
  string_view name = statement->opcode;
  modifiers.clear();
  const Opcodes &opcodes = getOpcodes();
  while (!opcodes.contains(name)) {
    size_t dot = name.rfind('.');
    if (dot == string_view::npos)
      refuse("the simulator does not know this instruction");
    modifiers.insert(modifiers.begin(), name.substr(dot + 1));
    name = name.substr(0, dot);
  }
  reads.clear();
  writes.clear();
  operandsTaken = 0;
  guard = statement->guard ? getRegister(*statement->guard, pred, false) : 0;
  opcodes.at(name)(*this);
  if (!modifiers.empty())
    refuse("the simulator does not know ." + std::string(modifiers[0]) +
           " here");
  if (operandsTaken != countOperands())
    refuse("there are too many operands");
  for (; !dying.empty(); dying.pop_back())
    freeSlots[dying.back().first].push_back(dying.back().second);
  guard = 0;
}

Kernel Decoder::run() {
  layOutVariables();
  findShortLives();
  std::vector<Instruction> &code = kernel.code;
  code.reserve(entry.statements.size() * 5 / 4);
  for (const Statement &each : entry.statements) {
    statement = &each;
    // Every basic block but the last ends in a branch.
    if (each.isLabelled && !code.empty() &&
        code.back().kind != Instruction::Branch)
      append(Instruction::Branch).taken.pc = kernel.starts.size();
    kernel.starts.push_back(code.size());
    decodeStatement();
  }
  for (size_t pc = 0; pc < code.size(); ++pc) {
    code[pc].taken.pc = kernel.starts[code[pc].taken.pc];
    code[pc].untaken.pc = pc + 1;
  }
  rankEdges(code);
  return std::move(kernel);
}

Kernel ptx::decode(const Source &source, const Entry &entry,
                   const Addresses &globals) {
  return Decoder(source, entry, globals).run();
}
