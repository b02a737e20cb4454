// Counts pairs of labels into a table of (C + 2) x (C + 2) cells: the classes, ignored, and stray.
//
// Each thread takes packs of PACK consecutive pixels of a row. A *source* turns a pack into codes, and the one
// counter adds them to bins in shared memory, which a block empties into the table after each piece of work.
// launch.py defines the macros in capitals and lays out `Job`. There are no includes, so NVRTC alone compiles it.

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;

#define DEVICE __device__ __forceinline__
#define RARE __device__ __noinline__  // Kept out of the unrolled loops, which must fit the instruction cache.
#define UNROLLED _Pragma("unroll")

template <bool CONDITION, class Yes, class No> struct Choose { typedef Yes Type; };
template <class Yes, class No> struct Choose<false, Yes, No> { typedef No Type; };
template <class T> DEVICE T lesser(T a, T b) { return b < a ? b : a; }

// ---- What the host passes. Every field is eight bytes. ----

struct Side {
    i64 near, near_size, far, far_mask, otherwise;  // Where its coding lies in `lookup`.
    i64 common, common_code;                        // One far value that needs no hashing: the usual void.
    i64 class_stride, floor, first, fallback;
};
struct Stretch { i64 length, stride; double scale; };
struct Axis { i64 length, stride[3]; };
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
struct __align__(16) Header { Code near[2][NEAR]; u32 met_stray; };
extern __shared__ __align__(16) u8 shared[];
DEVICE Header& header() { return *(Header*)shared; }

// ---- Number formats. `Bits` is an element as an unsigned integer. ----

enum Kind { BOOL, SIGNED, UNSIGNED, FLOAT, BFLOAT };

template <Kind KIND, int BYTES> struct Format {
    static constexpr int SIZE = BYTES;
    static constexpr bool REAL = KIND == FLOAT || KIND == BFLOAT;
    typedef typename Choose<SIZE == 8, u64, u32>::Type Bits;
    typedef typename Choose<SIZE == 8, i64, int>::Type Key;
    static constexpr int SHIFT = SIZE < 4 ? 16 : 0;  // Narrow keys leave room for the label below them.
    static constexpr Bits SIGN = Bits(1) << (8 * sizeof(Bits) - 1);
    static constexpr Bits INF = SIZE == 8 ? Bits(0x7FFull << 52) : KIND == FLOAT && SIZE == 2 ? 0x7C000000 : 0x7F800000;

    static DEVICE i64 integer(Bits bits) {
        if (KIND == BOOL) return bits != 0;
        if (KIND != SIGNED) return bits;
        return SIZE == 1 ? (signed char)bits : SIZE == 2 ? (short)bits : (Key)bits;
    }

    template <class Real> static DEVICE Real number(Bits bits) {
        if (!REAL) return KIND == UNSIGNED ? Real(bits) : Real(integer(bits));
        if (SIZE == 8) return Real(__longlong_as_double(bits));
        if (SIZE == 2 && KIND == FLOAT) {
            u32 magnitude = bits & 0x7FFF, wide = magnitude << 13;
            float value = magnitude < 0x400 ? magnitude * 5.9604644775390625e-8f
                                            : __uint_as_float(magnitude < 0x7C00 ? wide + (112 << 23) : wide | 0x7F800000);
            return bits & 0x8000 ? -value : value;
        }
        u32 wide = u32(bits) << SHIFT;
        // CuPy flushes float32 subnormals to zero, which would make class 0 of a label such as 1e-40.
        if (sizeof(Real) == 8 && !(wide & 0x7F800000)) return Real((wide & 0x7FFFFF) * (wide >> 31 ? -0x1p-149 : 0x1p-149));
        return __uint_as_float(wide);
    }

    // The keys of order.py.
    static DEVICE Key key(Bits bits) {
        if (SIZE == 1) return Key(Bits(integer(bits)) << SHIFT);
        Bits high = bits << SHIFT;
        if (REAL) return Key(Key(high) < 0 ? INF - high : high + (SIGN + INF));
        return Key(KIND == UNSIGNED ? high + SIGN : high);
    }
    static DEVICE bool is_nan(Key key) { return REAL && key >> SHIFT > Key(SIGN + INF + INF) >> SHIFT; }
};

template <int SIZE> DEVICE typename Choose<SIZE == 8, u64, u32>::Type element(const char* at) {
    return SIZE == 1 ? *(const u8*)at : SIZE == 2 ? *(const u16*)at : SIZE == 4 ? *(const u32*)at : *(const u64*)at;
}

// N elements in registers, loaded as wide as their alignment allows.
template <int SIZE, int N> struct Pack {
    typedef typename Choose<SIZE == 8, u64, u32>::Type Word;
    static constexpr int PER_WORD = sizeof(Word) / SIZE, WORDS = (N + PER_WORD - 1) / PER_WORD;
    static constexpr int CHUNK = SIZE * N % 16 ? SIZE * N & -(SIZE * N) : 16, PER_CHUNK = (CHUNK + sizeof(Word) - 1) / sizeof(Word);
    struct __align__(CHUNK < 4 ? 4 : CHUNK) Chunk { Word word[PER_CHUNK]; };
    Word word[WORDS];

    static DEVICE bool is_wide(const char* at, i64 stride, int count) {
        return N == 1 || (count == N && stride == SIZE && u64(at) % CHUNK == 0);
    }
    DEVICE void load(const char* at, i64 stride, int count, bool wide) {
        if (wide && CHUNK == SIZE * N && CHUNK < 4) {
            word[0] = element<CHUNK>(at);
        } else if (wide && CHUNK >= 4) {
            UNROLLED for (int c = 0; c < WORDS / PER_CHUNK; ++c) {
                Chunk chunk = ((const Chunk*)at)[c];
                UNROLLED for (int k = 0; k < PER_CHUNK; ++k) word[c * PER_CHUNK + k] = chunk.word[k];
            }
        } else {
            UNROLLED for (int k = 0; k < WORDS; ++k) word[k] = 0;
            UNROLLED for (int k = 0; k < N; ++k, at += stride)
                if (k < count) word[k / PER_WORD] |= element<SIZE>(at) << 8 * SIZE * (k % PER_WORD);
        }
    }
    DEVICE Word operator[](int k) const {
        if (SIZE == 1) return __byte_perm(u32(word[k / 4]), 0, 0x4440 + k % 4);  // One instruction, not two.
        return SIZE == 2 ? word[k / 2] >> 16 * (k % 2) & 0xFFFF : word[k];
    }
};

// ---- Where a pack lies. ----

struct Inputs { const char* base[3]; const i64* lookup; };
struct Place { const char* at[3]; i64 x, y; int count; };

// A pack at or past `end` has no pixels, but a valid address, so that whole warps can stay together.
DEVICE Place locate(const Job& job, const Inputs& inputs, i64 pack, i64 end) {
    Place place = {{inputs.base[0], inputs.base[1], inputs.base[2]}, 0, 0, 0};
    u64 rest = lesser(pack, end - 1);
    UNROLLED for (int a = 0; a < RANK; ++a) {
        u64 length = a ? job.axis[a].length : job.row_packs, outer = a + 1 < RANK ? rest / length : 0;
        i64 index = (rest - outer * length) * (a ? 1 : PACK);
        UNROLLED for (int i = 0; i < 3; ++i) place.at[i] += index * job.axis[a].stride[i];
        if (a == 0) place.x = index;
        if (a == 1) place.y = index;
        rest = outer;
    }
    place.count = pack < end ? int(lesser(job.axis[0].length - place.x, i64(PACK))) : 0;
    return place;
}

// ---- Sources. `load` starts reading a pack, and `code(k)` is the row or column of its pixel k. ----

RARE int far_code(const i64* table, u32 mask, int otherwise, i64 value) {
    for (u32 slot = u32(u64(value) * 0x9E3779B97F4A7C15ull >> 40);; ++slot) {  // The hash of scheme.py.
        const i64* entry = table + 2 * (slot & mask);
        if (entry[1] < 0) return otherwise;
        if (entry[0] == value) return int(entry[1]);
    }
}

DEVICE int look_up(const Side& side, const i64* lookup, i64 value) {
    if (u64(value) < u64(side.near_size)) return int(lookup[side.near + value]);
    return far_code(lookup + side.far, u32(side.far_mask), int(side.otherwise), value);
}

template <int INPUT, class F> struct Elements {
    Pack<F::SIZE, PACK> pack;
    DEVICE void load(const Job& job, const Place& place) {
        const char* at = place.at[INPUT];
        i64 stride = job.axis[0].stride[INPUT];
        pack.load(at, stride, place.count, pack.is_wide(at, stride, place.count));
    }
    // For a message: the value as an int64, or as the bits of a uint64 or a double, and which of the three.
    DEVICE void describe(int k, u64* out) const {
        out[0] = F::REAL ? 2 : F::SIZE == 8 && F::template number<float>(pack[k]) > 0 ? 1 : 0;
        out[1] = F::REAL ? __double_as_longlong(F::template number<double>(pack[k])) : F::integer(pack[k]);
    }
};

template <int INPUT, class F> struct Stored : Elements<INPUT, F> {
    static DEVICE void prepare(const Job& job, const i64* lookup) {
        for (int k = threadIdx.x; k < (F::SIZE == 1 ? 256 : job.side[INPUT].near_size); k += THREADS)
            header().near[INPUT][k] = look_up(job.side[INPUT], lookup, F::SIZE == 1 ? F::integer(k) : k);
    }
    DEVICE int code(const Job& job, const i64* lookup, int k) const {
        const Side& side = job.side[INPUT];
        typename F::Bits bits = this->pack[k];
        if (F::SIZE == 1) return header().near[INPUT][bits];
        i64 value = F::integer(bits);
        if (F::REAL) {
            double number = F::template number<double>(bits);
            if (!(number >= -0x1p63 && number < 0x1p63) || double(value = i64(number)) != number) return int(side.otherwise);
        }
        if (F::SIZE == 8 && value < 0 && F::template number<float>(bits) > 0) return int(side.otherwise);
        bool near = F::SIZE < 8 && !F::REAL ? u32(value) < u32(side.near_size) : u64(value) < u64(side.near_size);
        int code = near ? header().near[INPUT][u32(value)] : int(side.common_code);
        if (!near && value != side.common) code = far_code(lookup + side.far, u32(side.far_mask), int(side.otherwise), value);
        return code;
    }
};

// What the sources of scores share: a label per pixel, which the truth's side may still drop.
template <int INPUT> struct Labelled {
    int label[PACK];
    static DEVICE void prepare(const Job& job, const i64* lookup) {
        if (INPUT == TRUTH_INPUT) Stored<INPUT, Format<SIGNED, 4>>::prepare(job, lookup);
    }
    DEVICE int code(const Job&, const i64*, int k) const {
        return INPUT == TRUTH_INPUT ? header().near[INPUT][label[k]] : label[k];
    }
    DEVICE void describe(int, u64* out) const { out[0] = 3; }
};

// The first greatest of one pixel's scores: the `Contest` of plan.py.
template <class F> struct Leader {
    typedef typename F::Key Key;
    static constexpr int LOW = (1 << F::SHIFT) - 1;
    Key key;
    int index;  // -1 until a score beats the floor. Narrow keys carry it in their low bits instead.

    DEVICE void start(const Side& side) { key = Key(u64(side.floor) << F::SHIFT) | LOW, index = -1; }
    DEVICE void take(typename F::Bits bits, int k) {
        Key other = F::key(bits) + (LOW ? LOW - 1 - k : 0);
        if (other > key) key = other, index = k;
    }
    DEVICE void meet(int lane_mask) {
        Key other = __shfl_xor_sync(~0u, key, lane_mask);
        int theirs = LOW ? 0 : __shfl_xor_sync(~0u, index, lane_mask);
        if (other > key || (!LOW && other == key && theirs < index)) key = other, index = theirs;
    }
    DEVICE int label(const Job& job, const Side& side) const {
        int k = LOW ? LOW - 1 - int(key & LOW) : index;
        return F::is_nan(key) ? int(job.width) - 1 : k < 0 ? int(side.fallback) : int(side.first) + k;
    }
};

// Any layout: a thread reads its own pixels from each class's plane.
template <int INPUT, class F, int SCORES> struct Planes : Labelled<INPUT> {
    template <bool WIDE> DEVICE void scan(const Job& job, const Place& place, Leader<F>* leader) {
        const char* at = place.at[INPUT];
        _Pragma("unroll 4") for (int c = 0; c < SCORES; ++c, at += job.side[INPUT].class_stride) {
            Pack<F::SIZE, PACK> pack;
            pack.load(at, job.axis[0].stride[INPUT], place.count, WIDE);
            UNROLLED for (int k = 0; k < PACK; ++k) leader[k].take(pack[k], c);
        }
    }
    DEVICE void load(const Job& job, const Place& place) {
        const Side& side = job.side[INPUT];
        Leader<F> leader[PACK];
        UNROLLED for (int k = 0; k < PACK; ++k) leader[k].start(side);
        const char* misalignment = (const char*)(u64(place.at[INPUT]) | side.class_stride);
        if (Pack<F::SIZE, PACK>::is_wide(misalignment, job.axis[0].stride[INPUT], place.count)) scan<true>(job, place, leader);
        else scan<false>(job, place, leader);
        UNROLLED for (int k = 0; k < PACK; ++k) this->label[k] = leader[k].label(job, side);
    }
};

// A few channels last, with no gaps between pixels: a thread reads all scores of its pack as one run.
template <int INPUT, class F, int SCORES> struct Interleaved : Labelled<INPUT> {
    DEVICE void load(const Job& job, const Place& place) {
        Pack<F::SIZE, PACK * SCORES> scores;
        scores.load(place.at[INPUT], F::SIZE, place.count * SCORES, scores.is_wide(place.at[INPUT], F::SIZE, place.count * SCORES));
        UNROLLED for (int k = 0; k < PACK; ++k) {
            Leader<F> leader;
            leader.start(job.side[INPUT]);
            UNROLLED for (int c = 0; c < SCORES; ++c) leader.take(scores[k * SCORES + c], c);
            this->label[k] = leader.label(job, job.side[INPUT]);
        }
    }
};

// Many channels last, one pixel per thread: LANES threads read each pixel together, so that loads coalesce.
template <int INPUT, class F, int SCORES, int LANES> struct Channels : Labelled<INPUT> {
    DEVICE void load(const Job& job, const Place& place) {
        constexpr int TEAMS = 32 / LANES;
        int lane = threadIdx.x % 32, member = lane % LANES;
        for (int turn = 0; turn < LANES; ++turn) {
            const char* at = (const char*)__shfl_sync(~0u, u64(place.at[INPUT]), turn * TEAMS + lane / LANES) + member * F::SIZE;
            Leader<F> leader;
            leader.start(job.side[INPUT]);
            UNROLLED for (int c = 0; c < SCORES; c += LANES)
                if (c + LANES <= SCORES || c + member < SCORES) leader.take(element<F::SIZE>(at + c * F::SIZE), c + member);
            UNROLLED for (int distance = LANES / 2; distance; distance /= 2) leader.meet(distance);
            int label = __shfl_sync(~0u, leader.label(job, job.side[INPUT]), lane % TEAMS * LANES);
            if (lane / TEAMS == turn) this->label[0] = label;
        }
    }
};

// The resizing sources follow torch's coordinate rules, as cpu/resize.py does, one pixel per thread.
template <class Inner, bool EXACT> struct Nearest : Inner {
    static DEVICE i64 offset(const Stretch& axis, i64 index) {
        return lesser(i64((float(index) + (EXACT ? 0.5f : 0.0f)) * float(axis.scale)), axis.length - 1) * axis.stride;
    }
    DEVICE void load(const Job& job, Place place) {
        place.at[PRED_INPUT] += offset(job.y, place.y) + offset(job.x, place.x);
        Inner::load(job, place);
    }
};

template <class F, int SCORES, class Real, bool ALIGN_CORNERS> struct Bilinear : Labelled<PRED_INPUT> {
    struct Taps {
        i64 lower, upper;
        Real weight;
        DEVICE Taps(const Stretch& axis, i64 index) {
            Real scale = Real(axis.scale), position = ALIGN_CORNERS ? index * scale : (index + Real(0.5)) * scale - Real(0.5);
            i64 first = lesser(i64(position), axis.length - 1);
            // A tap of weight 0 is replaced by half of the other, so that an infinite logit does not turn into NaN.
            bool between = position > first && first < axis.length - 1;
            lower = first * axis.stride, upper = (first + between) * axis.stride, weight = between ? position - first : Real(0.5);
        }
    };
    static DEVICE Real along(const char* row, const Taps& x) {
        return F::template number<Real>(element<F::SIZE>(row + x.lower)) * (1 - x.weight) +
               F::template number<Real>(element<F::SIZE>(row + x.upper)) * x.weight;
    }
    DEVICE void load(const Job& job, const Place& place) {
        const Side& side = job.side[PRED_INPUT];
        const Taps y(job.y, place.y), x(job.x, place.x);
        const char* at = place.at[PRED_INPUT];
        Real best = Real(job.threshold);
        bool broken = false;
        label[0] = 0;
        _Pragma("unroll 4") for (int c = 0; c < SCORES; ++c, at += side.class_stride) {
            Real value = along(at + y.lower, x) * (1 - y.weight) + along(at + y.upper, x) * y.weight;
            broken |= value != value;
            if (value > best) best = value, label[0] = int(side.first) + c;
        }
        if (broken) label[0] = int(job.width) - 1;
    }
};

// ---- Weights. `Amount` is what the table holds, and `Bin` what shared memory does. ----

struct Unweighted {
    typedef u32 Bin;  // launch.py keeps a piece under 2^32 pixels.
    typedef u64 Amount;
    DEVICE void load(const Job&, const Place&) {}
    DEVICE bool valid(int) const { return true; }
    DEVICE Bin weight(int) const { return 1; }
    DEVICE void describe(int, u64*) const {}
};

struct Mask : Unweighted {
    Elements<WEIGHT_INPUT, Format<BOOL, 1>> mask;
    DEVICE void load(const Job& job, const Place& place) { mask.load(job, place); }
    DEVICE Bin weight(int k) const { return mask.pack[k] != 0; }
};

template <class F> struct Weighted : Elements<WEIGHT_INPUT, F> {
    typedef typename Choose<F::REAL, double, u64>::Type Bin;
    typedef Bin Amount;
    DEVICE Bin weight(int k) const { return F::REAL ? Bin(F::template number<double>(this->pack[k])) : Bin(F::integer(this->pack[k])); }
    DEVICE bool valid(int k) const { return F::REAL ? weight(k) >= 0 && weight(k) - weight(k) == 0 : i64(weight(k)) >= 0; }
};

// A scalar from the host arrives in the place of the weights' address.
template <class F> struct Constant : Weighted<F> {
    DEVICE void load(const Job&, const Place& place) {
        UNROLLED for (int k = 0; k < PACK; ++k) this->pack.word[k] = u64(place.at[WEIGHT_INPUT]);
    }
};

typedef TRUTH Truth;
typedef PRED Pred;
typedef WEIGHTS Weights;
typedef Weights::Bin Bin;
typedef Weights::Amount Amount;

// ---- The counter. ----

struct Pixels { Truth truth; Pred pred; Weights weights; int count; };

// Calls `visitor(pixels, k, row, column)` for each pixel of the packs from `begin` to `end`.
template <int DEPTH, class Visitor> DEVICE void walk(const Job& job, const Inputs& inputs, i64 begin, i64 end, Visitor& visitor) {
    for (i64 first = begin + threadIdx.x / 32 * 32; first < end; first += DEPTH * THREADS) {
        Pixels all[DEPTH];
        UNROLLED for (int d = 0; d < DEPTH; ++d) {  // Start every load before using any.
            Place place = locate(job, inputs, first + d * THREADS + threadIdx.x % 32, end);
            all[d].count = place.count;
            all[d].truth.load(job, place), all[d].weights.load(job, place), all[d].pred.load(job, place);
        }
        constexpr int GROUP = PACK < 4 ? PACK : 4;  // Look-ups that overlap without running out of registers.
        UNROLLED for (int g = 0; g < DEPTH * PACK; g += GROUP) {
            const Pixels& pixels = all[g / PACK];
            int row[GROUP], column[GROUP], start = g % PACK;
            UNROLLED for (int k = 0; k < GROUP; ++k)
                row[k] = pixels.truth.code(job, inputs.lookup, start + k), column[k] = pixels.pred.code(job, inputs.lookup, start + k);
            if (__builtin_expect(pixels.count < PACK, 0)) {
                UNROLLED for (int k = 0; k < GROUP; ++k) if (start + k >= pixels.count) row[k] = int(job.width) - 2;
            }
            UNROLLED for (int k = 0; k < GROUP; ++k) visitor(pixels, start + k, row[k], column[k]);
        }
    }
}

RARE void add_to_table(Amount* table, Amount* row, const u8* member, u32 width, u32 groups, u32 cell, Amount amount) {
    atomicAdd(table + cell, amount);
    u32 classes = width - 2, truth = cell / width, pred = cell % width;
    if (truth == width - 1 || (truth < classes && pred == width - 1)) header().met_stray = 1;
    if (!row || truth >= classes) return;
    if (truth == pred) atomicAdd(row + truth, amount);
    atomicAdd(row + classes + truth, amount);
    if (pred < classes) atomicAdd(row + 2 * classes + pred, amount);
    for (u32 g = 0; g < groups; ++g)
        if (member[truth * groups + g] & member[pred * groups + g]) atomicAdd(row + 3 * classes + g, amount);
}

constexpr u32 FREE = ~0u;

// One of the four slots around `slot` that is, or now becomes, this cell's; or FREE if others hold them all.
RARE u32 claim(u32* tags, u32 slot, u32 cell) {
    for (u32 probe = 0; probe < 4; ++probe) {
        u32 owner = ((volatile u32*)tags)[slot ^ probe];
        if (owner == FREE) owner = atomicCAS(tags + (slot ^ probe), FREE, cell);
        if (owner == FREE || owner == cell) return slot ^ probe;
    }
    return FREE;
}

// If DENSE, each cell has `copies` bins. Otherwise bins are claimed by hash, and a cell that gets none goes
// straight to the table; masks hold few distinct pairs, so that is rare.
struct Counter {
    const Job& job;
    const i64* lookup;
    Amount *table, *row;
    u32 current;
    Bin pending;

    DEVICE Bin* bins() const { return (Bin*)(shared + sizeof(Header)); }
    DEVICE u32* tags() const { return (u32*)(bins() + job.slots); }

    DEVICE void commit(u32 cell, Amount amount) const {
        add_to_table(table, row, (const u8*)(lookup + job.membership), u32(job.width), u32(job.groups), cell, amount);
    }
    DEVICE void add(u32 cell, Bin amount) const {
        if (!amount) return;
        if (DENSE) {
            atomicAdd(bins() + (sizeof(Bin) == 4 ? cell : cell * u32(job.copies) + (threadIdx.x & u32(job.copies - 1))), amount);
            return;
        }
        u32 slot = cell * 0x9E3779B1u >> 16 & u32(job.slots - 1);
        if (((volatile u32*)tags())[slot] != cell) slot = claim(tags(), slot, cell);
        if (slot != FREE) atomicAdd(bins() + slot, amount);
        else commit(cell, amount);
    }
    DEVICE void operator()(const Pixels& pixels, int k, int truth, int pred) {
        u32 width = u32(job.width), cell = truth * width + pred;
        Bin amount = pixels.weights.weight(k);
        if (!pixels.weights.valid(k)) cell = width * width - 1, amount = truth != int(width) - 2;
        if (!MERGE) {
            if (amount) add(cell, 1);  // Adding a literal 1 lets the hardware merge lanes that share a bin.
            return;
        }
        if (cell != current) add(current, pending), current = cell, pending = 0;
        pending += amount;
    }
    DEVICE void clear() const {
        for (int k = threadIdx.x; k < job.slots * job.copies; k += THREADS) {
            bins()[k] = 0;
            if (!DENSE) tags()[k] = FREE;
        }
        if (threadIdx.x == 0) header().met_stray = 0;
    }
    DEVICE void empty() const {
        for (int slot = threadIdx.x; slot < job.slots; slot += THREADS) {
            Amount amount = 0;
            for (int copy = 0; copy < job.copies; ++copy) amount += bins()[slot * job.copies + copy];
            if (amount) commit(DENSE ? slot : tags()[slot], amount);
        }
    }
};

// Goes over a piece that held a stray once more, and notes the first one found: the input plus 1, and its value.
struct Witness {
    int ignored;
    u64* note;
    DEVICE void operator()(const Pixels& pixels, int k, int truth, int pred) {
        if (truth == ignored || pixels.weights.weight(k) == 0) return;
        int input = truth > ignored ? TRUTH_INPUT : pred > ignored ? PRED_INPUT : pixels.weights.valid(k) ? -1 : WEIGHT_INPUT;
        if (input < 0 || *(volatile u64*)note || atomicCAS(note, 0ull, u64(input + 1))) return;
        if (input == TRUTH_INPUT) pixels.truth.describe(k, note + 1);
        if (input == PRED_INPUT) pixels.pred.describe(k, note + 1);
        if (input == WEIGHT_INPUT) pixels.weights.describe(k, note + 1);
    }
};

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
count(const char* __restrict__ truth, const char* __restrict__ pred, const char* __restrict__ weights,
      const i64* __restrict__ lookup, Amount* table, Amount* rows, u64* note, const Job job) {
    const Inputs inputs = {{truth, pred, weights}, lookup};
    Truth::prepare(job, lookup), Pred::prepare(job, lookup);
    for (i64 item = blockIdx.x; item < job.items; item += gridDim.x) {
        i64 sample = item / job.parts, begin = sample * job.sample_packs + item % job.parts * job.piece;
        i64 end = lesser(begin + job.piece, (sample + 1) * job.sample_packs);
        Counter counter = {job, lookup, table, rows ? rows + sample * (3 * (job.width - 2) + job.groups) : rows, 0, 0};
        counter.clear();
        __syncthreads();
        walk<DEPTH_IN_FLIGHT>(job, inputs, begin, end, counter);
        counter.add(counter.current, counter.pending);
        __syncthreads();
        counter.empty();
        __syncthreads();
        if (note && header().met_stray) {
            Witness witness = {int(job.width) - 2, note};
            walk<1>(job, inputs, begin, end, witness);
        }
        __syncthreads();
    }
}
