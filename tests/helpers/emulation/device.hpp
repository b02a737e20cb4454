// The part of CUDA C that count.cu uses, for a host compiler. scheduler.cpp runs the threads.
#pragma once

#define __global__
#define __device__
#define __forceinline__ inline
#define __noinline__
#define __shared__
#define __launch_bounds__(...)
#define __align__(n) __attribute__((aligned(n)))

struct Index {
    unsigned x;
};
extern Index threadIdx, blockIdx, gridDim;

void __syncthreads();
void __syncwarp();
// Every lane of the warp offers a value, and gets the one that `lane` offered.
unsigned long long swap_in_warp(unsigned long long value, unsigned lane);
extern "C" int run_grid(unsigned grid, unsigned threads, unsigned shared_bytes, unsigned seed,
                        void (*kernel)());

template <class T>
T __shfl_sync(unsigned, T value, int lane) {
    return T(swap_in_warp(value, lane));
}
template <class T>
T __shfl_xor_sync(unsigned, T value, int mask) {
    return T(swap_in_warp(value, threadIdx.x % 32 ^ mask));
}

// Threads never overlap here, so these show what is added but cannot show a missing atomic.
template <class T>
T atomicAdd(T* at, T amount) {
    T old = *at;
    *at += amount;
    return old;
}
template <class T>
T atomicCAS(T* at, T expected, T value) {
    T old = *at;
    if (old == expected) *at = value;
    return old;
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
    unsigned long long bytes = (unsigned long long)high << 32 | low;
    unsigned result = 0;
    for (int k = 0; k < 4; ++k) result |= unsigned(bytes >> 8 * (selector >> 4 * k & 7) & 0xFF) << 8 * k;
    return result;
}

template <class To, class From>
To same_bits(From from) {
    To to;
    __builtin_memcpy(&to, &from, sizeof to);
    return to;
}
inline float __uint_as_float(unsigned bits) { return same_bits<float>(bits); }
inline double __longlong_as_double(long long bits) { return same_bits<double>(bits); }
inline long long __double_as_longlong(double number) { return same_bits<long long>(number); }
inline unsigned __float_as_uint(float number) { return same_bits<unsigned>(number); }
inline float exp(float power) { return __builtin_expf(power); }
inline double exp(double power) { return __builtin_exp(power); }
