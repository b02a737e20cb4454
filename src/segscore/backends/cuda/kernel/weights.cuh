// Weights. `Amount` is what the table holds, and `Bin` what shared memory does.

struct Unweighted {
    typedef u32 Bin;  // launch.py keeps a piece under 2^32 pixels.
    typedef u64 Amount;
    static constexpr bool MAY_BE_LARGE = false;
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

template <class F>
struct Weighted : Elements<WEIGHT_INPUT, F> {
    typedef typename Choose<F::REAL, double, u64>::Type Bin;
    typedef Bin Amount;
    static constexpr bool MAY_BE_LARGE = !F::REAL && F::SIZE >= 4;
    DEVICE Bin weight(int k) const {
        return F::REAL ? Bin(F::template number<double>(this->pack[k])) : Bin(F::integer(this->pack[k]));
    }
    DEVICE bool valid(int k) const {
        return F::REAL ? weight(k) >= 0 && weight(k) - weight(k) == 0 : i64(weight(k)) >= 0;
    }
};

// A scalar from the host arrives in the place of the weights' address.
template <class F>
struct Constant : Weighted<F> {
    DEVICE void load(const Job&, const Place& place) {
        UNROLLED
        for (int k = 0; k < PACK; ++k) this->pack.word[k] = u64(place.at[WEIGHT_INPUT]);
    }
};
