#include "Syntax.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <map>
#include <unordered_map>

using namespace ptx;
using std::string_view;

std::optional<Type> Type::parse(string_view name) {
  static const std::unordered_map<string_view, Type> types = {
      {"b8", {Bits, 8}},
      {"b16", b16},
      {"b32", b32},
      {"b64", b64},
      {"u8", {Unsigned, 8}},
      {"u16", {Unsigned, 16}},
      {"u32", {Unsigned, 32}},
      {"u64", {Unsigned, 64}},
      {"s8", {Signed, 8}},
      {"s16", {Signed, 16}},
      {"s32", {Signed, 32}},
      {"s64", {Signed, 64}},
      {"f16", f16},
      {"bf16", bf16},
      {"f32", f32},
      {"f64", f64},
      {"tf32", tf32},
      {"pred", pred},
      {"f16x2", {Float, 16, true}},
      {"bf16x2", {Brain, 16, true}}};
  auto found = types.find(name);
  return found == types.end() ? std::nullopt : std::optional(found->second);
}

namespace {

bool isDigit(char c) { return c >= '0' && c <= '9'; }
bool isWord(char c) {
  return isDigit(c) || ((c | 32) >= 'a' && (c | 32) <= 'z') || c == '_' ||
         c == '$' || c == '%' || c == '.';
}

std::optional<uint64_t> toNumber(string_view text, int base = 10) {
  uint64_t value = 0;
  const char *first = text.data(), *last = first + text.size();
  auto [end, error] = std::from_chars(first, last, value, base);
  return end == last && error == std::errc() ? std::optional(value)
                                             : std::nullopt;
}

class Parser {
public:
  explicit Parser(string_view text) : text(text) { next(); }
  Source parseSource();

private:
  /// The names that a pair of braces declares.
  struct Scope {
    int parent;
    std::unordered_map<string_view, unsigned> registers, labels;
    /// `%r<9>`, as the prefix, then the count and the bits.
    std::map<string_view, std::pair<uint64_t, unsigned>> ranges;
  };

  [[noreturn]] void fail(const std::string &message) const {
    throw Error{InvalidPtx, "line " + std::to_string(line) + ": " + message};
  }
  [[noreturn]] void unexpected() const {
    fail(token.empty() ? "the text ends too early"
                       : "unexpected '" + std::string(token) + "'");
  }
  string_view next();
  bool take(string_view word) { return token == word && (next(), true); }
  void expect(string_view word) {
    if (!take(word))
      unexpected();
  }
  void skipLine() {
    position = std::min(text.find('\n', position), text.size());
    next();
  }
  uint64_t parseInteger();
  Type parseType();
  Extents parseExtents();
  Variable parseVariable(Space space);
  Entry parseEntry();
  void parseBody(Entry &entry);
  void parseRegisters(Entry &entry);
  Operand parseOperand(Entry &entry, unsigned depth = 0);
  Operand parseLiteral();
  Operand resolve(Entry &entry, string_view name);

  string_view text, token;
  size_t position = 0;
  unsigned line = 1;
  std::vector<Scope> scopes;
  int scope = -1;
};

/// Moves on, and returns the token that was current.
string_view Parser::next() {
  auto at = [&](size_t i) { return i < text.size() ? text[i] : '\0'; };
  for (char c; (c = at(position));) {
    size_t end = position + 1;
    if (c == '/' && at(end) == '/')
      end = std::min(text.find('\n', end), text.size());
    else if (c == '/' && at(end) == '*')
      end = std::min(text.find("*/", end), text.size() - 2) + 2;
    else if (c != ' ' && c != '\t' && c != '\n' && c != '\r')
      break;
    for (; position < end; ++position)
      line += text[position] == '\n';
  }
  size_t start = position;
  if (isWord(at(position))) {
    while (isWord(at(position)) || text.substr(position, 2) == "::")
      position += at(position) == ':' ? 2 : 1;
  } else if (at(position) == '"') {
    position = std::min(text.find('"', position + 1), text.size() - 1) + 1;
  } else if (position < text.size()) {
    ++position;
  }
  string_view previous = token;
  token = text.substr(start, position - start);
  return previous;
}

Operand Parser::parseLiteral() {
  bool isNegative = take("-");
  string_view word = token;
  char prefix = word.size() > 2 && word[0] == '0' ? word[1] | 32 : 0;
  Operand::Kind kind = prefix == 'f'   ? Operand::Single
                       : prefix == 'd' ? Operand::Double
                                       : Operand::Integer;
  if (word.ends_with('U'))
    word.remove_suffix(1);
  std::optional<uint64_t> value =
      kind != Operand::Integer || prefix == 'x' ? toNumber(word.substr(2), 16)
      : prefix == 'b' ? toNumber(word.substr(2), 2)
                      : toNumber(word, word.starts_with('0') ? 8 : 10);
  if (!value || (isNegative && kind != Operand::Integer))
    unexpected();
  next();
  return {kind, isNegative ? -*value : *value};
}

uint64_t Parser::parseInteger() { return parseLiteral().value; }

Type Parser::parseType() {
  std::optional<Type> type =
      token.starts_with('.') ? Type::parse(token.substr(1)) : std::nullopt;
  if (!type)
    unexpected();
  next();
  return *type;
}

Extents Parser::parseExtents() {
  Extents extents{1, 1, 1};
  for (unsigned i = 0; i < 3 && (i == 0 || take(",")); ++i)
    extents[i] = parseInteger();
  if (!getVolume(extents))
    fail("a block has no threads");
  return extents;
}

Variable Parser::parseVariable(Space space) {
  uint64_t alignment = take(".align") ? parseInteger() : 0;
  unsigned size = (parseType().getWidth() + 7) / 8;
  // What a parameter points at does not matter here.
  if (take(".ptr")) {
    take(".global");
    if (take(".align"))
      parseInteger();
  }
  Variable variable{next(), space, size, alignment ? alignment : size};
  while (take("[")) {
    variable.bytes *=
        token == "]" ? 0 : std::min(parseInteger(), uint64_t(1) << 31);
    expect("]");
    if (variable.bytes >> 31)
      fail("a variable is too large");
  }
  if (!std::has_single_bit(variable.alignment) || variable.alignment >> 20)
    fail("an alignment is not a small power of two");
  if (space == Space::Global && take("=")) {
    bool isList = take("{");
    do {
      uint64_t value = parseInteger();
      for (unsigned i = 0; i < size; ++i)
        variable.initial.push_back(value >> 8 * i);
    } while (isList && take(","));
    if (isList)
      expect("}");
    variable.bytes =
        std::max<uint64_t>(variable.bytes, variable.initial.size());
  }
  return variable;
}

Operand Parser::resolve(Entry &entry, string_view name) {
  size_t digits = name.find_last_not_of("0123456789") + 1;
  std::optional<uint64_t> index = toNumber(name.substr(digits));
  for (int i = scope; i >= 0; i = scopes[i].parent) {
    Scope &names = scopes[i];
    if (auto found = names.registers.find(name); found != names.registers.end())
      return {Operand::Register, found->second, false, name};
    auto range = names.ranges.find(name.substr(0, digits));
    if (index && range != names.ranges.end() && *index < range->second.first) {
      names.registers[name] = entry.registers.size();
      entry.registers.push_back(range->second.second);
      return {Operand::Register, entry.registers.size() - 1, false, name};
    }
  }
  return {Operand::Name, 0, false, name};
}

Operand Parser::parseOperand(Entry &entry, unsigned depth) {
  if (token.empty() || depth > 3)
    unexpected();
  if (token == "{" || token == "[") {
    bool isVector = next() == "{";
    Operand list{isVector ? Operand::Vector : Operand::Address};
    do
      list.items.push_back(parseOperand(entry, depth + 1));
    while (take(","));
    if (!isVector && (take("+") || token == "-"))
      list.value = parseInteger();
    expect(isVector ? "}" : "]");
    return list;
  }
  if (token == "-" || isDigit(token[0]))
    return parseLiteral();
  bool isNegated = take("!");
  if (token.empty() || !isWord(token[0]))
    unexpected();
  Operand operand = take("_") ? Operand{Operand::Sink} : resolve(entry, next());
  operand.isNegated = isNegated;
  if (operand.kind == Operand::Name && take("+"))
    operand.value = parseInteger();
  if (!take("|"))
    return operand;
  return {
      Operand::Pair, 0, false, {}, {operand, parseOperand(entry, depth + 1)}};
}

void Parser::parseRegisters(Entry &entry) {
  unsigned bits = parseType().getWidth();
  do {
    string_view name = next();
    if (take("<")) {
      scopes[scope].ranges[name] = {parseInteger(), bits};
      expect(">");
    } else {
      scopes[scope].registers[name] = entry.registers.size();
      entry.registers.push_back(bits);
    }
  } while (take(","));
  expect(";");
}

void Parser::parseBody(Entry &entry) {
  std::vector<int> scopeOf;
  bool isLabelled = false;
  scopes.clear();
  if (token != "{")
    unexpected();
  do {
    if (take("{")) {
      scopes.push_back({scope});
      scope = scopes.size() - 1;
    } else if (take("}")) {
      scope = scopes[scope].parent;
    } else if (token == ".reg" || token.starts_with(".reg.")) {
      // Inline assembly may leave out the space before the type.
      position -= token.size() - 4;
      next();
      parseRegisters(entry);
    } else if (token == ".shared" || token == ".local") {
      Space space = next() == ".local" ? Space::Local : Space::Shared;
      entry.variables.push_back(parseVariable(space));
      expect(";");
    } else if (take(".pragma")) {
      next();
      expect(";");
    } else if (token == ".loc") {
      skipLine();
    } else {
      Statement statement{{}, {}, line};
      size_t start = position - token.size();
      if (take("@"))
        statement.guard = parseOperand(entry);
      if (token.empty() || !isWord(token[0]) || token[0] == '.')
        unexpected();
      statement.opcode = next();
      if (!statement.guard && take(":")) {
        scopes[scope].labels[statement.opcode] = entry.statements.size();
        isLabelled = true;
        continue;
      }
      while (token != ";" && (statement.operands.empty() || take(",")))
        statement.operands.push_back(parseOperand(entry));
      statement.text = text.substr(start, position - token.size() - start);
      expect(";");
      statement.isLabelled = isLabelled;
      isLabelled = false;
      entry.statements.push_back(std::move(statement));
      scopeOf.push_back(scope);
    }
  } while (scope >= 0);

  for (size_t i = 0; i < scopeOf.size(); ++i)
    for (Operand &operand : entry.statements[i].operands)
      for (int s = scopeOf[i]; s >= 0 && operand.kind == Operand::Name;
           s = scopes[s].parent)
        if (scopes[s].labels.contains(operand.name))
          operand = {Operand::Label, scopes[s].labels[operand.name]};
  entry.statements.push_back({"ret", "ret", line, {}, {}, isLabelled});
}

Entry Parser::parseEntry() {
  Entry entry{next()};
  if (take("(")) {
    while (token != ")" && (entry.parameters.empty() || take(","))) {
      expect(".param");
      entry.parameters.push_back(parseVariable(Space::Param));
    }
    expect(")");
  }
  while (true) {
    if (take(".maxntid"))
      entry.maxThreads = parseExtents();
    else if (take(".reqntid"))
      entry.requiredThreads = parseExtents();
    else if (take(".minnctapersm"))
      entry.minBlocks = parseExtents()[0];
    else if (take(".maxnreg"))
      entry.maxRegisters = parseInteger();
    else
      break;
  }
  if (entry.maxThreads && entry.requiredThreads)
    fail(".maxntid and .reqntid exclude each other");
  parseBody(entry);
  return entry;
}

Source Parser::parseSource() {
  Source source;
  if (!take(".version"))
    throw Error{InvalidImage, "the module is not PTX text"};
  if (token.size() != 3 || !isDigit(token[0]) || !isDigit(token[2]))
    unexpected();
  source.version = (token[0] - '0') * 10 + token[2] - '0';
  next();
  expect(".target");
  string_view target = token;
  source.isArchSpecific = target.ends_with('a');
  if (source.isArchSpecific)
    target.remove_suffix(1);
  if (!target.starts_with("sm_") || !toNumber(target.substr(3)))
    unexpected();
  source.target = *toNumber(target.substr(3));
  next();
  expect(".address_size");
  expect("64");
  while (!token.empty()) {
    bool isExternal = take(".extern");
    if (!take(".visible"))
      take(".weak");
    if (take(".entry")) {
      source.entries.push_back(parseEntry());
    } else if (token == ".shared" || token == ".global" || token == ".const") {
      Space space = next() == ".shared" ? Space::Shared : Space::Global;
      if (isExternal && space != Space::Shared)
        fail("an external variable has no definition");
      source.variables.push_back(parseVariable(space));
      source.variables.back().isExternal = isExternal;
      expect(";");
    } else if (token == ".file") {
      skipLine();
    } else if (token == ".func") {
      fail("the simulator does not know functions other than kernels");
    } else {
      unexpected();
    }
  }
  return source;
}

} // namespace

Source ptx::parse(string_view text) { return Parser(text).parseSource(); }
