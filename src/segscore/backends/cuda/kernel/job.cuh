// What the host passes, and where in the inputs a pack lies.

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;

#define DEVICE __device__ __forceinline__
#define RARE __device__ __noinline__  // Kept out of the unrolled loops, which must fit the instruction cache.
#define PRAGMA(text) _Pragma(#text)
#define UNROLLED PRAGMA(unroll)
#define UNROLLED_BY(times) PRAGMA(unroll times)

template <bool CONDITION, class Yes, class No>
struct Choose {
    typedef Yes Type;
};
template <class Yes, class No>
struct Choose<false, Yes, No> {
    typedef No Type;
};
template <class T>
DEVICE T lesser(T a, T b) {
    return b < a ? b : a;
}

// Every field is eight bytes.
struct Side {
    i64 near, near_size, far, far_mask, otherwise;  // Where its coding lies in `lookup`.
    i64 common, common_code;  // The bits of one far integer that needs no hashing: the usual void.
    i64 class_stride, floor, first, fallback;
};
struct Stretch {
    i64 length, stride;
    double scale;
};
struct Axis {
    i64 length, stride[3];
};
struct Job {
    i64 width, groups, membership;
    i64 items, parts, piece, sample_packs, row_packs;
    i64 slots, copies;
    Side side[2];
    Stretch y, x;
    double threshold;
    Axis axis[RANK];  // Innermost first.
};

enum { TRUTH_INPUT, PRED_INPUT, WEIGHT_INPUT };

// Shared memory holds a `Header`, the bins, and their tags unless DENSE.
typedef typename Choose<DENSE, u8, u16>::Type Code;
struct __align__(16) Header {
    Code near[2][NEAR];
    u32 met_stray;
};
extern __shared__ __align__(16) u8 shared[];
DEVICE Header& header() { return *(Header*)shared; }

struct Inputs {
    const char* base[3];
    const i64* lookup;
};
struct Place {
    const char* at[3];
    i64 x, y;
    int count;
};

// A pack at or past `end` has no pixels, but a valid address, so that whole warps can stay together.
DEVICE Place locate(const Job& job, const Inputs& inputs, i64 pack, i64 end) {
    Place place = {{inputs.base[0], inputs.base[1], inputs.base[2]}, 0, 0, 0};
    u64 rest = lesser(pack, end - 1);
    UNROLLED
    for (int a = 0; a < RANK; ++a) {
        u64 length = a ? job.axis[a].length : job.row_packs, outer = a + 1 < RANK ? rest / length : 0;
        i64 index = (rest - outer * length) * (a ? 1 : PACK);
        UNROLLED
        for (int i = 0; i < 3; ++i) place.at[i] += index * job.axis[a].stride[i];
        if (a == 0) place.x = index;
        if (a == 1) place.y = index;
        rest = outer;
    }
    place.count = pack < end ? int(lesser(job.axis[0].length - place.x, i64(PACK))) : 0;
    return place;
}
