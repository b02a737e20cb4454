// Follows count.cu, and launches it with the arguments that CuPy would pass.

static void* const* pointers;
static Job the_job;

extern "C" int launch(unsigned grid, unsigned threads, unsigned shared_bytes, unsigned seed,
                      void* const* addresses, const void* job, unsigned job_bytes) {
    if (job_bytes != sizeof(Job) || threads != THREADS) return 3;
    pointers = addresses;
    __builtin_memcpy(&the_job, job, sizeof(Job));
    return run_grid(grid, threads, shared_bytes, seed, [] {
        count((const char*)pointers[0], (const char*)pointers[1], (const char*)pointers[2],
              (const i64*)pointers[3], (Amount*)pointers[4], (Amount*)pointers[5], (u64*)pointers[6],
              the_job);
    });
}
