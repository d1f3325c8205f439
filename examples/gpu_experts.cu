// The kernels of gpu_experts.rs, which defines the sizes.
#include <symheap/device.hpp>

using namespace symheap;

// What the host says of one round. Choice `c` belongs to token `c / TOP_K`, and names an expert.
struct Batch {
  unsigned round, tokens, choices[CHOICES];
};

__device__ float widen(bfloat16_t value) { return engine::NumberOf<bfloat16_t>::widen(value.bits); }
__device__ bfloat16_t narrow(float value) { return {engine::NumberOf<bfloat16_t>::narrow(value)}; }

// Workgroup `pe` sends that PE the tokens for its experts, each with a label, and then their count.
extern "C" __global__ void dispatch(const Batch *batch, const bfloat16_t *tokens, bfloat16_t *inbox, unsigned *labels, uint64_t *counts) {
  const int pe = blockIdx.x;
  unsigned sent = 0;
  for (unsigned choice = 0; choice < batch->tokens * TOP_K; choice++) {
    const unsigned expert = batch->choices[choice];
    if (expert / EXPERTS_ON_A_PE != pe) continue;
    const unsigned place = my_pe() * CHOICES + sent++;
    put_nbi<Workgroup>(inbox + place * HIDDEN, tokens + choice / TOP_K * HIDDEN, HIDDEN, pe);
    if (threadIdx.x == 0) p(labels + place, expert * CHOICES + choice, pe);
  }
  if (threadIdx.x != 0) return;
  fence();
  signal_set(counts + my_pe(), uint64_t(batch->round) << 32 | sent, pe);
}

// Workgroup `pe` applies the experts to what that PE has sent, and returns the results.
extern "C" __global__ void apply_experts(const Batch *batch, const bfloat16_t *inbox, const unsigned *labels, const uint64_t *counts,
                                         bfloat16_t *results, uint64_t *returned) {
  __shared__ bfloat16_t row[HIDDEN];
  const int pe = blockIdx.x;
  const unsigned count = signal_wait_until(counts + pe, Cmp::Ge, uint64_t(batch->round) << 32);
  for (unsigned place = pe * CHOICES; place < pe * CHOICES + count; place++) {
    const unsigned expert = labels[place] / CHOICES, choice = labels[place] % CHOICES;
    for (unsigned i = threadIdx.x; i < HIDDEN; i += blockDim.x) row[i] = narrow(widen(inbox[place * HIDDEN + i]) * (expert + 2));
    put<Workgroup>(results + choice * HIDDEN, row, HIDDEN, pe);
  }
  if (threadIdx.x != 0) return;
  fence();
  signal_add(returned, 1, pe);
}

// Once every PE has returned its results, each token becomes the weighted sum of its experts'.
extern "C" __global__ void combine(const Batch *batch, const bfloat16_t *results, const uint64_t *returned, bfloat16_t *tokens) {
  signal_wait_until(returned, Cmp::Ge, uint64_t(batch->round) * n_pes());
  for (unsigned token = blockIdx.x; token < batch->tokens; token += gridDim.x) {
    for (unsigned i = threadIdx.x; i < HIDDEN; i += blockDim.x) {
      float sum = 0;
      for (unsigned k = 0; k < TOP_K; k++) sum += widen(results[(token * TOP_K + k) * HIDDEN + i]) / (2 << k);
      tokens[token * HIDDEN + i] = narrow(sum);
    }
  }
}
