#include "Dependences.h"

#include <algorithm>
#include <set>

namespace luminal::runtime {
namespace {

/// Cuts the pieces of a memory at both ends of a range, and gives those within.
template <typename T>
auto cut(std::map<size_t, T> &pieces, size_t offset, size_t bytes) {
  auto cutAt = [&](size_t position) {
    auto after = pieces.upper_bound(position);
    return pieces.try_emplace(
        after, position,
        after == pieces.begin() ? T() : std::prev(after)->second);
  };
  auto begin = cutAt(offset);
  return std::pair(begin, cutAt(offset + bytes));
}

template <typename T>
void assign(std::map<size_t, T> &pieces, size_t offset, size_t bytes, T value) {
  auto [begin, end] = cut(pieces, offset, bytes);
  if (begin == end)
    return;
  begin->second = std::move(value);
  pieces.erase(std::next(begin), end);
}

bool isInArena(const Operand &operand) {
  return operand.space == Operand::Space::Arena && operand.bytes != 0;
}

} // namespace

size_t Waves::place(std::span<const Range> ranges) {
  auto forEachPiece = [&](const Range &range, auto visit) {
    auto [piece, end] = cut(memories[range.memory], range.offset, range.bytes);
    for (; piece != end; ++piece)
      visit(piece->second);
  };
  std::span<const Range> reads = ranges.first(ranges.size() - 1);
  const Range &write = ranges.back();

  size_t wave = 0;
  for (const Range &read : reads)
    forEachPiece(read, [&](Earliest &earliest) {
      wave = std::max(wave, earliest.read);
    });
  forEachPiece(write, [&](Earliest &earliest) {
    wave = std::max(wave, earliest.write);
  });

  for (const Range &read : reads)
    forEachPiece(read, [&](Earliest &earliest) {
      earliest.write = std::max(earliest.write, wave + 1);
    });
  assign(memories[write.memory], write.offset, write.bytes,
         Earliest{wave + 1, wave + 1});
  return wave;
}

std::vector<size_t> Predecessors::add(std::span<const Range> ranges) {
  size_t step = steps++;
  std::set<size_t> found;
  for (const Range &range : ranges) {
    auto [piece, end] = cut(memories[range.memory], range.offset, range.bytes);
    for (; piece != end; ++piece) {
      auto &[writer, readers] = piece->second;
      bool isWrite = &range == &ranges.back();
      // Those that read it have waited for the one that wrote it.
      if (isWrite && !readers.empty())
        found.insert(readers.begin(), readers.end());
      else if (writer)
        found.insert(*writer);
      if (!isWrite)
        readers.push_back(step);
    }
  }
  const Range &write = ranges.back();
  assign(memories[write.memory], write.offset, write.bytes, Uses{step});
  found.erase(step);
  return {found.begin(), found.end()};
}

Result<ArenaWindows> ArenaWindows::split(std::span<const Launch> launches,
                                         size_t arenaBytes, size_t mostBytes,
                                         size_t alignment) {
  ArenaWindows windows;
  if (arenaBytes <= mostBytes) {
    if (arenaBytes != 0) {
      windows.firstIndices = windows.starts = {0};
      windows.bytes = {arenaBytes};
    }
    return windows;
  }

  std::map<size_t, size_t> ends;
  for (const Launch &launch : launches)
    for (const Operand &operand : launch.operands)
      if (isInArena(operand))
        ends[operand.index] =
            std::max(ends[operand.index],
                     operand.index + operand.offset + operand.bytes);
  for (auto [index, end] : ends) {
    if (windows.starts.empty() || end - windows.starts.back() > mostBytes) {
      windows.firstIndices.push_back(index);
      windows.starts.push_back(index / alignment * alignment);
      windows.bytes.push_back(0);
    }
    windows.bytes.back() =
        std::max(windows.bytes.back(), end - windows.starts.back());
  }
  if (!windows.passesValuesWithinWindows(launches))
    return Error{"the arena of " + std::to_string(arenaBytes) +
                 " bytes cannot be split into allocations of " +
                 std::to_string(mostBytes)};
  return windows;
}

bool ArenaWindows::passesValuesWithinWindows(
    std::span<const Launch> launches) const {
  std::map<size_t, std::optional<size_t>> writtenIn;
  for (const Launch &launch : launches) {
    for (const Operand &operand : launch.operands) {
      if (!isInArena(operand))
        continue;
      size_t window = find(operand).memory,
             offset = operand.index + operand.offset;
      if (&operand == &launch.operands.back()) {
        assign(writtenIn, offset, operand.bytes, std::optional(window));
        continue;
      }
      auto [begin, end] = cut(writtenIn, offset, operand.bytes);
      if (std::any_of(begin, end, [&](const auto &piece) {
            return piece.second.value_or(window) != window;
          }))
        return false;
    }
  }
  return true;
}

Range ArenaWindows::find(const Operand &operand) const {
  size_t window = std::ranges::upper_bound(firstIndices, operand.index) -
                  firstIndices.begin() - 1;
  return {window, operand.index + operand.offset - starts[window],
          operand.bytes};
}

} // namespace luminal::runtime
