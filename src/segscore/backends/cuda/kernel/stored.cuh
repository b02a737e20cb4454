// The source of stored labels. In every source, `load` starts reading a pack, and `code(k)` is the row or
// column of its pixel k. Here that is `listed.get(value[k], otherwise)`, as in `Coding` of lookup.py.

constexpr int UNKNOWN = -1;  // From `code`, for a value that needs the slower `rare_code`.

// Searches a hash table of support/hash_table.py.
RARE int far_code(const i64* slots, u32 mask, int otherwise, i64 value) {
    for (u32 slot = u32((u64(value) * 0x9E3779B97F4A7C15ull >> 32) * (mask + 1) >> 32);; ++slot) {
        const i64* entry = slots + 2 * (slot & mask);
        if (entry[1] < 0) return otherwise;
        if (entry[0] == value) return int(entry[1]);
    }
}

DEVICE int look_up(const Side& side, const i64* lookup, i64 value) {
    if (u64(value) < u64(side.near_size)) return int(lookup[side.near + value]);
    return far_code(lookup + side.far, u32(side.far_mask), int(side.otherwise), value);
}

// One pack of an input, as it is stored.
template <int INPUT, class F>
struct Elements {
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

template <int INPUT, class F>
struct Stored : Elements<INPUT, F> {
    static DEVICE void prepare(const Job& job, const i64* lookup) {
        for (int k = threadIdx.x; k < (F::SIZE == 1 ? 256 : job.side[INPUT].near_size); k += THREADS)
            header().near[INPUT][k] = look_up(job.side[INPUT], lookup, F::SIZE == 1 ? F::integer(k) : k);
    }
    DEVICE int code(const Job& job, int k) const {
        const Side& side = job.side[INPUT];
        typename F::Bits bits = this->pack[k];
        if (F::SIZE == 1) return header().near[INPUT][bits];
        if (F::REAL) {
            double number = F::template number<double>(bits);
            int whole = number >= 0 && number < int(side.near_size) ? int(number) : 0;
            return whole == number ? header().near[INPUT][whole] : UNKNOWN;
        }
        if (bits < typename F::Bits(side.near_size)) return header().near[INPUT][u32(bits)];
        return bits == typename F::Bits(side.common) ? int(side.common_code) : UNKNOWN;
    }
    DEVICE int rare_code(const Job& job, const i64* lookup, int k) const {
        const Side& side = job.side[INPUT];
        i64 value = F::integer(this->pack[k]);
        double number = F::template number<double>(this->pack[k]);
        if (!(number >= -0x1p63 && (F::REAL ? number < 0x1p63 && double(value = i64(number)) == number
                                            : value >= 0 || number < 0)))
            return int(side.otherwise);
        return far_code(lookup + side.far, u32(side.far_mask), int(side.otherwise), value);
    }
};
