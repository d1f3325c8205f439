// Runs kernels. Each workgroup that is on the GPU has a thread of the host, on which its threads take turns.
#include "threads.hpp"

#include <sched.h>
#include <setjmp.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <memory>
#include <thread>
#include <vector>

namespace simulated {
namespace {

using u64 = unsigned long long;

// The threads that the GPU holds at once. A grid of large workgroups leaves room only for a kernel that stands
// for a stream's write or wait.
constexpr int CAPACITY = 1024 + 128, WAVE = 32;
constexpr size_t STACK = 64 << 10;
std::atomic<int> room{CAPACITY};

struct Fiber {
  Position position;
  jmp_buf context;
  std::unique_ptr<char[]> stack{new char[STACK]};
  bool has_started = false, has_ended;
  const void *gathers_at;
  u64 awaited, gathered, value;
};

struct Workgroup {
  std::vector<std::unique_ptr<Fiber>> fibers;
  const Body *body;
  jmp_buf scheduler;
  unsigned size, current, live, arrived, barriers;
  bool is_idle, votes, result;

  Fiber &lane(unsigned lane) { return *fibers[current / WAVE * WAVE + lane]; }
  Fiber &own() { return *fibers[current]; }

  void release_if_all_arrived() {
    if (arrived > 0 && arrived == live) arrived = 0, barriers++, result = votes, votes = true, is_idle = false;
  }
};
thread_local Workgroup group;

void fiber_main() {
  for (;; yield(false)) {
    (*group.body)();
    group.own().has_ended = true, group.live--;
    group.release_if_all_arrived();
  }
}

__attribute__((noinline)) void resume(Fiber &fiber) {
  if (_setjmp(group.scheduler)) return;
  if (fiber.has_started) _longjmp(fiber.context, 1);
  fiber.has_started = true;
  ucontext_t start;
  getcontext(&start);
  start.uc_stack = {fiber.stack.get(), 0, STACK};
  makecontext(&start, fiber_main, 0);
  setcontext(&start);
}

Dims unravel(unsigned index, Dims shape) { return {index % shape.x, index / shape.x % shape.y, index / shape.x / shape.y}; }

void run_workgroup(const Body &body, unsigned index, Dims workgroups, Dims threads) {
  group.body = &body, group.size = group.live = threads.volume(), group.arrived = 0, group.votes = true;
  while (group.fibers.size() < group.size) group.fibers.emplace_back(new Fiber);
  for (unsigned i = 0; i < group.size; i++) {
    Fiber &fiber = *group.fibers[i];
    fiber.position = {unravel(i, threads), unravel(index, workgroups), threads, workgroups};
    fiber.has_ended = false, fiber.gathers_at = nullptr, fiber.awaited = 0;
  }
  for (unsigned idle_rounds = 0; group.live > 0;) {
    group.is_idle = true;
    for (group.current = 0; group.current < group.size; group.current++)
      if (!group.own().has_ended) resume(group.own());
    idle_rounds = group.is_idle ? idle_rounds + 1 : 0;
    if (idle_rounds > 0) idle_rounds < 16 ? sched_yield() : usleep(20);
  }
}

bool take_room(int threads) { return room.fetch_sub(threads) >= threads || (room += threads, false); }

}  // namespace

// As on a real GPU, a workgroup that ends leaves its room to the next of its grid.
void run_grid(const Body &body, Dims workgroups, Dims threads) {
  std::atomic<unsigned> next{0};
  auto work = [&] {
    for (unsigned index; (index = next++) < workgroups.volume();) run_workgroup(body, index, workgroups, threads);
    room += threads.volume();
  };
  while (!take_room(threads.volume())) usleep(50);
  std::vector<std::thread> others;
  while (others.size() + 1 < std::min(workgroups.volume(), 8u) && take_room(threads.volume())) others.emplace_back(work);
  work();
  for (std::thread &other : others) other.join();
}

const Position &position() { return group.own().position; }

void yield(bool is_idle) {
  group.is_idle &= is_idle;
  if (!_setjmp(group.own().context)) _longjmp(group.scheduler, 1);
}

bool sync_workgroup(bool vote) {
  const unsigned barrier = group.barriers;
  group.arrived++, group.votes &= vote;
  group.release_if_all_arrived();
  while (group.barriers == barrier) yield(true);
  return group.result;
}

// Those that call from one place within one round of turns count as together.
u64 active_lanes() {
  const void *const caller = group.own().gathers_at = __builtin_return_address(0);
  yield(false);
  if (group.own().gathers_at) {
    const unsigned lanes = std::min<unsigned>(WAVE, group.size - group.current / WAVE * WAVE);
    u64 gathered = 0;
    for (unsigned lane = 0; lane < lanes; lane++) gathered |= u64(group.lane(lane).gathers_at == caller) << lane;
    for (unsigned lane = 0; lane < lanes; lane++)
      if (gathered >> lane & 1) group.lane(lane).gathers_at = nullptr, group.lane(lane).gathered = gathered;
  }
  return group.own().gathered;
}

void sync_lanes(u64 lanes) {
  group.own().awaited = lanes;
  u64 rest = lanes;
  while (rest && group.lane(63 - __builtin_clzll(rest)).awaited == lanes) rest ^= 1ull << (63 - __builtin_clzll(rest));
  if (!rest)
    for (rest = lanes, group.is_idle = false; rest; rest &= rest - 1) group.lane(__builtin_ctzll(rest)).awaited = 0;
  while (group.own().awaited) yield(true);
}

u64 from_lane(u64 lanes, u64 value, unsigned lane) {
  group.own().value = value;
  sync_lanes(lanes);
  value = group.lane(lane).value;
  sync_lanes(lanes);
  return value;
}

}  // namespace simulated
