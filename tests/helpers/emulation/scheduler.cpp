// Runs a grid block by block. Each CUDA thread is a fiber that runs until it has to wait, in a random order.
#include <ucontext.h>

#include <algorithm>
#include <cstring>
#include <numeric>
#include <random>
#include <vector>

#include "device.hpp"

Index threadIdx, blockIdx, gridDim;
alignas(16) unsigned char shared[256 * 1024];

namespace {

constexpr unsigned MOST_THREADS = 1024;
constexpr unsigned char GARBAGE = 0xA5;

struct Gate {
    unsigned arrived, openings;
};
struct Fiber {
    ucontext_t context;
    Gate* gate;  // Where it waits, and how often that had opened when it arrived.
    unsigned openings;
    bool finished;
    unsigned long long offered[2];
    unsigned swaps;
    char stack[32 * 1024];
};

Fiber fibers[MOST_THREADS];
Gate block_gate, warp_gates[MOST_THREADS / 32];
ucontext_t scheduler;
unsigned block_threads;
void (*body)();

void wait_at(Gate& gate, unsigned party) {
    Fiber& self = fibers[threadIdx.x];
    self.gate = &gate, self.openings = gate.openings;
    if (++gate.arrived == party) gate = {0, gate.openings + 1};
    swapcontext(&self.context, &scheduler);
}

bool run_block(std::mt19937& random) {
    block_gate = {};
    std::fill(std::begin(warp_gates), std::end(warp_gates), Gate{});
    std::vector<unsigned> order(block_threads);
    std::iota(order.begin(), order.end(), 0);
    for (unsigned t : order) {
        Fiber& fiber = fibers[t];
        getcontext(&fiber.context);
        fiber.context.uc_stack = {fiber.stack, 0, sizeof fiber.stack};
        fiber.context.uc_link = &scheduler;
        fiber.gate = nullptr, fiber.finished = false, fiber.swaps = 0;
        makecontext(&fiber.context, [] { body(), fibers[threadIdx.x].finished = true; }, 0);
    }
    while (!order.empty()) {
        bool moved = false;
        std::shuffle(order.begin(), order.end(), random);
        for (unsigned t : order) {
            Fiber& fiber = fibers[t];
            if (fiber.gate && fiber.gate->openings == fiber.openings) continue;
            threadIdx.x = t, moved = true;
            swapcontext(&scheduler, &fiber.context);
        }
        if (!moved) return false;
        order.erase(std::remove_if(order.begin(), order.end(), [](unsigned t) { return fibers[t].finished; }),
                    order.end());
    }
    return true;
}

}  // namespace

void __syncthreads() { wait_at(block_gate, block_threads); }

void __syncwarp() { wait_at(warp_gates[threadIdx.x / 32], 32); }

unsigned long long swap_in_warp(unsigned long long value, unsigned lane) {
    unsigned self = threadIdx.x, slot = fibers[self].swaps++ % 2;  // No lane can be two swaps ahead.
    fibers[self].offered[slot] = value;
    wait_at(warp_gates[self / 32], 32);
    return fibers[self / 32 * 32 + lane].offered[slot];
}

// Returns 0; or 1 if some threads wait for ever, or 2 if shared memory was written past its end.
int run_grid(unsigned grid, unsigned threads, unsigned shared_bytes, unsigned seed, void (*kernel)()) {
    std::mt19937 random(seed);
    body = kernel, block_threads = threads, gridDim.x = grid;
    for (blockIdx.x = 0; blockIdx.x < grid; ++blockIdx.x) {
        std::memset(shared, GARBAGE, sizeof shared);
        if (!run_block(random)) return 1;
        if (std::any_of(shared + shared_bytes, std::end(shared),
                        [](unsigned char c) { return c != GARBAGE; }))
            return 2;
    }
    return 0;
}
