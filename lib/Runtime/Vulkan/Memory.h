// The device's memory, and copies to and from it.

#ifndef LUMINAL_LIB_RUNTIME_VULKAN_MEMORY_H
#define LUMINAL_LIB_RUNTIME_VULKAN_MEMORY_H

#include "../DriverSupport.h"
#include "Connection.h"

#include <list>
#include <map>

namespace luminal::runtime::vulkan {

/// A range of a buffer. Its start and its size suit a binding.
struct Allocation {
  VkBuffer buffer = nullptr;
  size_t offset = 0, bytes = 0;
  /// Null if the host cannot reach it.
  std::byte *mapped = nullptr;
  /// Tells buffers apart, since a driver reuses their handles.
  uint64_t bufferId = 0;
};
using SharedAllocation = std::shared_ptr<const Allocation>;

/// Any thread may call it. It lives as long as any of its allocations.
class Memory : public std::enable_shared_from_this<Memory> {
public:
  explicit Memory(const std::shared_ptr<Connection> &connection)
      : connection(connection), transfer(connection) {}

  /// Device-local memory of unknown contents. An error calls it `what`.
  Result<SharedAllocation> allocate(size_t bytes, std::string_view what);

  Status write(const Allocation &to, std::span<const std::byte> data);
  Status read(const Allocation &from, std::span<std::byte> data);
  Status fill(const Allocation &to, uint8_t byte);
  Status copy(const Allocation &from, size_t offset, const Allocation &to,
              size_t bytes);

  const std::shared_ptr<Connection> connection;

private:
  /// One allocation of the driver, of which there may be as few as 4,096.
  struct Block {
    Owned<VkDeviceMemory> memory;
    Owned<VkBuffer> buffer;
    Allocation whole;
    /// The size of the free range at each offset.
    std::map<size_t, size_t> gaps;

    std::optional<Allocation> take(size_t bytes);
    void giveBack(const Allocation &part);
  };

  /// Takes the first kind of memory that has all of one of the `choices`.
  Result<Block> createBlock(size_t bytes,
                            std::span<const VkMemoryPropertyFlags> choices);
  Status addBlock(size_t bytes);
  SharedAllocation share(std::list<Block>::iterator block,
                         const Allocation &part);
  /// The caller of these holds `transferMutex`.
  Status prepareStaging();
  Status runCopy(const Allocation &from, size_t fromOffset,
                 const Allocation &to, size_t toOffset, size_t bytes);

  std::mutex blocksMutex;
  /// Large tensors have a block each, and small ones share theirs.
  std::list<Block> blocks;
  size_t blockBytes = 0;
  std::atomic<uint64_t> buffersMade = 0;

  std::mutex transferMutex;
  Commands transfer;
  std::optional<Block> staging;
};

} // namespace luminal::runtime::vulkan

#endif
