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

// launch.py has these four structs as NumPy dtypes, with the same names. Every field is eight bytes.

// How the truth or the prediction becomes codes. Offsets are in words of the look-up.
struct Side {
    i64 near, near_size;  // The offset and the number of the near values' codes.
    i64 far, far_mask;    // The offset of the far values' hash table, and its slots less 1.
    i64 otherwise;        // The code of a value that is not listed.
    i64 common, common_code;  // The bits of one far integer that needs no hashing: the usual void.
    i64 class_stride, floor, first, fallback;  // For scores: the `ArgmaxRule` of plan.py.
};
// As in plan.py.
struct ResizedAxis {
    i64 length, stride;
    double scale;
};
// One axis of the walk, with each input's stride in bytes.
struct Axis {
    i64 length, stride[3];
};
// The settings of one launch.
struct Job {
    i64 width;          // The number of rows, and of columns, of the table.
    i64 groups;         // The number of groups of classes.
    i64 membership;     // The offset in the look-up of u8 (width, groups): each code's groups.
    i64 pieces;         // A piece is what a block counts between two flushes.
    i64 sample_pieces;  // The pieces in one sample. Without samples, the whole input is one.
    i64 piece_packs, sample_packs, row_packs;  // The packs in a piece, a sample and the innermost axis.
    i64 slots, copies;  // The bins in shared memory are (slots, copies).
    Side side[2];       // The truth and the prediction.
    ResizedAxis z, y, x;  // Of the prediction, if it is resized. Only a volume has z.
    double threshold;   // What an interpolated score must exceed.
    Axis axis[RANK];    // Innermost first.

    DEVICE i64 classes() const { return width - 2; }
    DEVICE int ignored() const { return int(width) - 2; }
    DEVICE int stray() const { return int(width) - 1; }
};

enum { TRUTH_INPUT, PRED_INPUT, WEIGHT_INPUT };

// Shared memory holds a `Header`, the bins, and their tags unless DENSE.
typedef typename Choose<DENSE, u8, u16>::Type Code;
struct __align__(16) Header {
    Code near[2][NEAR];  // Each side's codes of the near values.
    u32 met_stray;       // Whether this piece has added to a stray cell.
};
extern __shared__ __align__(16) u8 shared[];
DEVICE Header& header() { return *(Header*)shared; }

// The addresses of the three inputs, and of the look-up.
struct Inputs {
    const char* base[3];
    const i64* lookup;
};
// Where one pack lies.
struct Place {
    const char* at[3];  // Its first pixel in each input.
    i64 x, y, z;        // Its index along the three innermost axes.
    int count;          // Its pixels, which are fewer than PACK at the end of a row.
};

// The place of a pack, by its number. One at or past `end` has no pixels, but a valid address, so that whole
// warps can stay together.
DEVICE Place locate(const Job& job, const Inputs& inputs, i64 pack, i64 end) {
    Place place = {{inputs.base[0], inputs.base[1], inputs.base[2]}, 0, 0, 0, 0};
    u64 rest = lesser(pack, end - 1);
    UNROLLED
    for (int a = 0; a < RANK; ++a) {
        u64 length = a ? job.axis[a].length : job.row_packs, outer = a + 1 < RANK ? rest / length : 0;
        i64 index = (rest - outer * length) * (a ? 1 : PACK);
        UNROLLED
        for (int i = 0; i < 3; ++i) place.at[i] += index * job.axis[a].stride[i];
        if (a == 0) place.x = index;
        if (a == 1) place.y = index;
        if (a == 2) place.z = index;
        rest = outer;
    }
    place.count = pack < end ? int(lesser(job.axis[0].length - place.x, i64(PACK))) : 0;
    return place;
}
