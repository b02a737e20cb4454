// Counts pairs of labels into a table of (C + 2) x (C + 2) cells: the classes, ignored, and stray. Or it
// fills a table of another FORM, as form.py describes.
//
// Each thread takes packs of PACK consecutive pixels of a row. A *source* turns a pack into codes, and the
// one counter adds them to bins in shared memory, which a block flushes into the table after each piece of
// work. variant.py defines the macros in capitals, and launch.py lays out `Job`. No CUDA header is needed.
//
// Over all blocks, it equals:
//
//     for sample in range(samples):
//         for i in pixels_of(sample):
//             table[layer_of(i)][row_of(truth[i]), column_of(pred[i])] += weights[i]
//         sample_rows[sample] = hits, truth and predicted per class, and hits per group, of this sample
//
// Nothing can be raised from here, so the first stray goes into `note`, whose words engine.py describes.

#include "job.cuh"
#include "formats.cuh"
#include "stored.cuh"
#include "argmax.cuh"
#include "resize.cuh"
#include "binned.cuh"
#include "weights.cuh"

typedef TRUTH Truth;
typedef PRED Pred;
typedef WEIGHTS Weights;
typedef Choose<IS_BINNED, u64, Weights::Bin>::Type Bin;
typedef Weights::Amount Amount;

// One pack of each input, in registers.
struct Pixels {
    Truth truth;
    Pred pred;
    Weights weights;
    int count;
#ifdef CLASS_MAP
    i64 first;  // The number of its first pixel in the walk.
#endif
};

// Calls `visitor(pixels, k, row, column)` for each pixel of the packs from `begin` to `end`.
template <int DEPTH, class Visitor>
DEVICE void walk(const Job& job, const Inputs& inputs, i64 begin, i64 end, Visitor& visitor) {
    for (i64 first = begin + threadIdx.x / 32 * 32; first < end; first += DEPTH * THREADS) {
        __syncwarp();
        Pixels all[DEPTH];
        UNROLLED
        for (int d = 0; d < DEPTH; ++d) {  // Start every load before using any.
            Place place = locate(job, inputs, first + d * THREADS + threadIdx.x % 32, end);
            all[d].count = place.count;
#ifdef CLASS_MAP
            all[d].first = (first + d * THREADS + threadIdx.x % 32) / job.row_packs * job.axis[0].length + place.x;
#endif
            all[d].truth.load(job, place), all[d].weights.load(job, place), all[d].pred.load(job, place);
        }
        constexpr int GROUP = PACK < 4 ? PACK : 4;  // Look-ups that overlap without running out of registers.
        UNROLLED
        for (int g = 0; g < DEPTH * PACK; g += GROUP) {
            const Pixels& pixels = all[g / PACK];
            int row[GROUP], column[GROUP], start = g % PACK, any = 0;
            UNROLLED
            for (int k = 0; k < GROUP; ++k) {
                row[k] = pixels.truth.code(job, start + k), column[k] = pixels.pred.code(job, start + k);
                any |= row[k] | column[k];
            }
            if (any < 0) {
                UNROLLED
                for (int k = 0; k < GROUP; ++k) {
                    if (row[k] < 0) row[k] = pixels.truth.rare_code(job, inputs.lookup, start + k);
                    if (column[k] < 0) column[k] = pixels.pred.rare_code(job, inputs.lookup, start + k);
                }
            }
            if (__builtin_expect(pixels.count < PACK, 0)) {
                UNROLLED
                for (int k = 0; k < GROUP; ++k)
                    if (start + k >= pixels.count) row[k] = job.ignored();
            }
            UNROLLED
            for (int k = 0; k < GROUP; ++k) {
                visitor(pixels, start + k, row[k], column[k]);
                // Lanes that went through a call stay apart otherwise, and then load one by one.
                if (!DENSE) __syncwarp();
            }
        }
    }
}

// Adds to one cell of a layer, and to its sample's `row` if there is one. For channels, `groups` is their
// number, and `row` begins at this one's hits.
RARE void add_to_table(Amount* table, Amount* row, const u8* member, u32 width, u32 groups, u32 cell,
                       Amount amount) {
    atomicAdd(table + cell, amount);
    if (IS_BINNED) return;
    u32 classes = width - 2, stray = width - 1, truth = cell / width, pred = cell % width;
    if (truth == stray || (truth < classes && pred == stray)) header().met_stray = 1;
    if (!row || truth >= classes) return;
    if (FORM == CHANNELS) {
        if (truth == 1 && pred == 1) atomicAdd(row, amount);
        if (truth == 1) atomicAdd(row + groups, amount);
        if (pred == 1) atomicAdd(row + 2 * groups, amount);
        atomicAdd(row + 3 * groups, amount);
        return;
    }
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

// The visitor that counts one piece in shared memory.
//
// If DENSE, each cell has `copies` bins. Otherwise bins are claimed by hash, and a cell that gets none goes
// straight to the table; masks hold few distinct pairs, so that is rare.
struct Counter {
    const Job& job;
    const i64* lookup;
    Amount *table, *row;
    u64* note;
    u32 current;  // If MERGE, the cell of the run that this thread is in,
    Bin pending;  // and what that run has added up to.
    int positive;  // For curves, the true class of a positive pixel.

    DEVICE Bin* bins() const { return (Bin*)(shared + sizeof(Header)); }
    DEVICE u32* tags() const { return (u32*)(bins() + job.slots); }

    DEVICE void flush_cell(u32 cell, Amount amount) const {
        add_to_table(table, row, (const u8*)(lookup + job.membership), u32(job.width),
                     u32(FORM == CHANNELS ? job.layers : job.groups), cell, amount);
    }
    DEVICE void add(u32 cell, Bin amount) const {
        if (!amount) return;
        if (DENSE) {
            atomicAdd(
                bins() +
                    (sizeof(Bin) == 4 ? cell : cell * u32(job.copies) + (threadIdx.x & u32(job.copies - 1))),
                amount);
            return;
        }
        u32 slot = u32(u64(cell * 0x9E3779B1u) * u32(job.slots) >> 32);
        if (((volatile u32*)tags())[slot] != cell) slot = claim(tags(), slot, cell);
        if (slot != FREE)
            atomicAdd(bins() + slot, amount);
        else
            flush_cell(cell, amount);
    }
#if IS_BINNED
    DEVICE void operator()(const Pixels& pixels, int k, int truth, int pred) {
        if (truth == job.ignored() || !pixels.weights.weight(k)) return;
        if (truth > job.ignored() || pred > job.ignored()) {
            header().met_stray = 1;
            return;
        }
        u32 cell = 4 * pixels.pred.bin[k];
        add(cell + (truth == (FORM == CURVES ? positive : pred)), 1);
        add(cell + 2, pixels.pred.first[k]), add(cell + 3, pixels.pred.second[k]);
    }
#else
    DEVICE void operator()(const Pixels& pixels, int k, int truth, int pred) {
        u32 width = u32(job.width), cell = truth * width + pred;
        Bin amount = pixels.weights.weight(k);
        if (!pixels.weights.valid(k)) cell = width * width - 1, amount = truth != job.ignored();
        if (Weights::MAY_BE_LARGE && u64(amount) >> 31 && truth != job.ignored() && note)
            atomicAdd(note + 3, u64(amount) >> 31);  // See overflow.py.
        if (!MERGE) {
            if (amount) add(cell, 1);  // Adding a literal 1 lets the hardware merge lanes that share a bin.
            return;
        }
        if (cell != current) add(current, pending), current = cell, pending = 0;
        pending += amount;
    }
#endif
    DEVICE void clear() const {
        for (int k = threadIdx.x; k < job.slots * job.copies; k += THREADS) {
            bins()[k] = 0;
            if (!DENSE) tags()[k] = FREE;
        }
        if (threadIdx.x == 0) header().met_stray = 0;
    }
    DEVICE void flush() const {
        for (int slot = threadIdx.x; slot < job.slots; slot += THREADS) {
            Amount amount = 0;
            for (int copy = 0; copy < job.copies; ++copy) amount += bins()[slot * job.copies + copy];
            if (amount) flush_cell(DENSE ? slot : tags()[slot], amount);
        }
    }
};

// The visitor that goes over a piece that held a stray once more, and notes the first one found: the input
// plus 1, and its value.
struct StrayFinder {
    int ignored;
    u64* note;
    DEVICE void operator()(const Pixels& pixels, int k, int truth, int pred) {
        if (truth == ignored || pixels.weights.weight(k) == 0) return;
        int input = truth > ignored           ? TRUTH_INPUT
                    : pred > ignored          ? PRED_INPUT
                    : pixels.weights.valid(k) ? -1
                                              : WEIGHT_INPUT;
        if (input < 0 || *(volatile u64*)note || atomicCAS(note, 0ull, u64(input + 1))) return;
        if (input == TRUTH_INPUT) pixels.truth.describe(k, note + 1);
        if (input == PRED_INPUT) pixels.pred.describe(k, note + 1);
        if (input == WEIGHT_INPUT) pixels.weights.describe(k, note + 1);
    }
};

#ifdef CLASS_MAP
// For measures, the kernel counts nothing, and stores each pixel's codes as integers of the type CLASS_MAP:
//
//     truth_map[i], pred_map[i] = row_of(truth[i]) if weights[i] else ignored, column_of(pred[i])
struct MapWriter {
    int ignored;
    CLASS_MAP *truth_map, *pred_map;
    DEVICE void operator()(const Pixels& pixels, int k, int truth, int pred) {
        if (k >= pixels.count) return;
        truth_map[pixels.first + k] = pixels.weights.weight(k) == 0 ? ignored : truth;
        pred_map[pixels.first + k] = pred;
    }
};
#endif

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
    count(const char* __restrict__ truth, const char* __restrict__ pred, const char* __restrict__ weights,
          const i64* __restrict__ lookup, Amount* table, Amount* sample_rows, u64* note, const Job job) {
    const Inputs inputs = {{truth, pred, weights}, lookup};
    Truth::prepare(job, lookup), Pred::prepare(job, lookup);
    for (i64 piece = blockIdx.x; piece < job.pieces; piece += gridDim.x) {
        i64 span = piece / job.span_pieces;
        i64 begin = span * job.span_packs + piece % job.span_pieces * job.piece_packs;
        i64 end = lesser(begin + job.piece_packs, (span + 1) * job.span_packs);
#ifdef CLASS_MAP
        MapWriter writer = {job.ignored(), (CLASS_MAP*)table, (CLASS_MAP*)sample_rows};
        __syncthreads();
        walk<1>(job, inputs, begin, end, writer);
#else
        i64 layer = FORM == MATRIX ? 0 : span % job.layers;
        i64 row_start = FORM == CHANNELS ? 4 * (span - layer) + layer : span * (3 * job.classes() + job.groups);
        Amount* row = sample_rows ? sample_rows + row_start : sample_rows;
        int positive = int(job.positive < 0 ? layer : job.positive);
        Counter counter = {job, lookup, table + layer * job.layer_cells, row, note, 0, 0, positive};
        counter.clear();
        __syncthreads();
        walk<DEPTH_IN_FLIGHT>(job, inputs, begin, end, counter);
        counter.add(counter.current, counter.pending);
        __syncthreads();
        counter.flush();
        __syncthreads();
        if (note && header().met_stray) {
            StrayFinder finder = {job.ignored(), note};
            walk<1>(job, inputs, begin, end, finder);
        }
        __syncthreads();
#endif
    }
}
