// What the rest of the runtime needs from the file of each operating system.

#ifndef LUMINAL_LIB_RUNTIME_PLATFORM_H
#define LUMINAL_LIB_RUNTIME_PLATFORM_H

#include <array>
#include <cstddef>

namespace luminal::runtime::os::platform {

/// More than this can be mapped, but touching it would get the process killed.
size_t memoryLimit();
void preferHugePages(void *memory, size_t bytes);

/// How each system reports an extension of AArch64.
struct ArmExtension {
  /// On Linux, a bit of the first or the second word of capabilities.
  unsigned word, bit;
  /// On macOS, a setting under `hw.optional.arm`.
  const char *setting;
};
bool hasArmExtension(const ArmExtension &extension);

/// Connects a parent's socket to its child's. Both close on `exec`.
bool createSockets(std::array<int, 2> &sockets);
/// The flags with which `send` neither waits nor raises a signal.
int sendFlags();

/// A child makes only async-signal-safe calls between `fork` and `exec`. There
/// it calls these two, and after `exec` the third.
void dieWithParentAfterFork();
void closeDescriptorsFrom(int first);
void dieWithParentAfterExec();

} // namespace luminal::runtime::os::platform

#endif
