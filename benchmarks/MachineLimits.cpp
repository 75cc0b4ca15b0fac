// usage: luminal-machine-limits THREADS
// Prints, as JSON, the f32 multiply-add peak and the rate of reading memory.

#include <algorithm>
#include <array>
#include <barrier>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <thread>
#include <vector>

namespace {

#if defined(__AVX512F__)
constexpr size_t lanes = 16;
#elif defined(__AVX__)
constexpr size_t lanes = 8;
#else
constexpr size_t lanes = 4;
#endif
using Vector = float __attribute__((vector_size(lanes * sizeof(float))));

/// Enough independent accumulators to hide the latency of every unit, and few
/// enough to stay in registers.
#if defined(__AVX512F__) || defined(__aarch64__)
constexpr size_t chains = 24;
#else
constexpr size_t chains = 12;
#endif
constexpr size_t steps = 10'000'000;

/// Well above a last-level cache, over all threads.
constexpr size_t memoryBytes = size_t{1} << 30;
/// One core draws more from memory through several streams than through one.
constexpr size_t streams = 4;
constexpr int trials = 8;

template <size_t Count>
float total(const std::array<Vector, Count> &vectors) {
  float sum = 0;
  for (Vector vector : vectors)
    for (size_t lane = 0; lane < lanes; ++lane)
      sum += vector[lane];
  return sum;
}

float multiplyAdd() {
  volatile float unknown = 0.5F;
  Vector factor = Vector{} + unknown;
  std::array<Vector, chains> sums;
  for (size_t chain = 0; chain < chains; ++chain)
    sums[chain] = factor + static_cast<float>(chain);
  for (size_t step = 0; step < steps; ++step)
    for (Vector &sum : sums)
      sum = sum * factor + factor;
  return total(sums);
}

float readAll(const std::vector<Vector> &memory) {
  size_t length = memory.size() / streams;
  std::array<Vector, streams> sums{};
  for (size_t i = 0; i < length; ++i)
    for (size_t stream = 0; stream < streams; ++stream)
      sums[stream] += memory[stream * length + i];
  return total(sums);
}

/// The least time that `threads` threads take to each call `work(thread)`.
template <typename Work>
double bestSeconds(int threads, const Work &work) {
  using Clock = std::chrono::steady_clock;
  double best = std::numeric_limits<double>::infinity();
  Clock::time_point start;
  std::barrier begin(threads, [&]() noexcept { start = Clock::now(); });
  std::barrier end(threads, [&]() noexcept {
    best = std::min(
        best, std::chrono::duration<double>(Clock::now() - start).count());
  });
  std::vector<std::thread> pool;
  pool.reserve(threads);
  for (int thread = 0; thread < threads; ++thread)
    pool.emplace_back([&, thread] {
      for (int trial = 0; trial < trials; ++trial) {
        begin.arrive_and_wait();
        [[maybe_unused]] volatile float kept = work(thread);
        end.arrive_and_wait();
      }
    });
  for (std::thread &thread : pool)
    thread.join();
  return best;
}

double flopsPerSecond(int threads) {
  return 2.0 * lanes * chains * steps * threads /
         bestSeconds(threads, [](int) { return multiplyAdd(); });
}

double bytesPerSecond(int threads) {
  std::vector<std::vector<Vector>> memory(threads);
  size_t length = memoryBytes / sizeof(Vector) / threads;
  double seconds = bestSeconds(threads, [&](int thread) {
    // In the first trial, so that the pages lie near the thread that reads.
    memory[thread].resize(length, Vector{} + 1);
    return readAll(memory[thread]);
  });
  return memoryBytes / seconds;
}

} // namespace

int main(int argc, char **argv) {
  long threads = argc == 2 ? std::strtol(argv[1], nullptr, 10) : 0;
  if (threads < 1 || threads > 4096) {
    std::fputs("usage: luminal-machine-limits THREADS (1 to 4096)\n", stderr);
    return 1;
  }
  double flops = flopsPerSecond(threads);
  double bytes = bytesPerSecond(threads);
  std::printf("{\"flops_per_s\": %.4g, \"bytes_per_s\": %.4g}\n", flops, bytes);
  return 0;
}
