// What the simulated GPU's kernels and its runtime know of each other.
#pragma once

#include <functional>

namespace simulated {

struct Dims {
  unsigned x, y, z;
  unsigned volume() const { return x * y * z; }
};

struct Position {
  Dims thread, workgroup, threads, workgroups;
};

// A kernel with its arguments, and how to bind those.
using Body = std::function<void()>;
using Bind = Body (*)(void **arguments);

// Runs a grid to its end.
void run_grid(const Body &body, Dims workgroups, Dims threads);

// These are for a thread of a kernel. `lanes` is a set of the threads of its wave.
const Position &position();
void yield(bool is_idle);
bool sync_workgroup(bool vote);
unsigned long long active_lanes();
void sync_lanes(unsigned long long lanes);
unsigned long long from_lane(unsigned long long lanes, unsigned long long value, unsigned lane);

}  // namespace simulated
