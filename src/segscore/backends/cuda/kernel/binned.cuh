// The sources for binned tables. Each gives a pixel its bin, and the two amounts that score_bins.py defines.
// A pixel that cannot be counted gets the stray label.

struct Binned : Labelled<PRED_INPUT> {
    u32 bin[PACK], first[PACK], second[PACK];
};

// For curves, from scores as `Real`:
//
//     bin, first, second = searchsorted(upper_edges, score), rest(score), rest(score) ** 2
template <class F, class Real>
struct Ranked : Binned {
    // As in score_bins.py.
    static constexpr int TINY = 103 << 23, HALF = 126 << 23, ONE = 127 << 23, WHOLE = 138 << 23,
                         HUGE_BITS = 143 << 23, INFINITE = 255 << 23;
    static constexpr int FINE_START = (TINY >> 16) - (TINY >> 12),
                         WHOLE_START = FINE_START + (WHOLE >> 12) - 2048,
                         HUGE_START = WHOLE_START + 65536 - (HUGE_BITS >> 16),
                         MIRROR = 2 * (FINE_START + (HALF >> 12)),
                         ABOVE_MIRROR = MIRROR - (FINE_START + (ONE >> 12)),
                         ZERO_BIN = HUGE_START + (INFINITE >> 16) + ABOVE_MIRROR;

    // `size` is the float32 bits of a magnitude, or any that lie on the same side of HALF, ONE and INFINITE.
    // `bits` are those after the mirror, and `more` a hash of what they leave out.
    struct Parts {
        bool is_negative;
        int size, bits, more;
    };
    static DEVICE Parts parts(float score) {
        int raw = __float_as_uint(score), size = raw & 0x7FFFFFFF;
        bool is_mirrored = size > HALF && size <= ONE;
        return {raw < 0, size, is_mirrored ? int(__float_as_uint(1 - __uint_as_float(size))) : size, 0};
    }
    static DEVICE Parts parts(double score) {
        i64 raw = __double_as_longlong(score), size = raw & 0x7FFFFFFFFFFFFFFF, infinite = 2047ll << 52;
        bool is_mirrored = size > 1022ll << 52 && size <= 1023ll << 52;
        i64 wide = is_mirrored ? __double_as_longlong(1 - __longlong_as_double(size)) : size;
        i64 narrow = (wide >> 29) - (896ll << 23);
        bool fits = narrow >= 1 << 23 && narrow < INFINITE;
        u64 cut_off = fits ? wide & ((1 << 29) - 1) : wide == infinite ? 0 : wide;
        return {raw < 0, size > infinite ? INFINITE + 1 : is_mirrored ? ONE : size > 1023ll << 52 ? ONE + 1 : 0,
                fits ? int(narrow) : narrow >= INFINITE ? INFINITE - (wide != infinite) : 0,
                cut_off ? int(cut_off * 0x5851F42D4C957F2Dull >> 52) | 0x1000 : 0};
    }

    DEVICE void load(const Job& job, const Place& place) {
        Elements<PRED_INPUT, F> scores;
        scores.load(job, place);
        UNROLLED
        for (int k = 0; k < PACK; ++k) {
            Parts p = parts(F::template number<Real>(scores.pack[k]));
            int bits = p.bits, shift = bits < TINY || bits >= HUGE_BITS ? 16 : bits >= WHOLE ? 150 - (bits >> 23) : 12;
            int edge = bits >= HUGE_BITS ? (bits >> 16) + HUGE_START
                       : bits >= WHOLE   ? (((bits & 0x7FFFFF) | 0x800000) >> shift) + WHOLE_START
                       : bits >= TINY    ? (bits >> 12) + FINE_START
                                         : bits >> 16;
            int rest = bits & ((1 << shift) - 1), is_between = (rest | p.more) != 0;
            edge = p.size > ONE ? edge + ABOVE_MIRROR : p.size > HALF ? MIRROR - edge - is_between : edge;
            bin[k] = lesser(ZERO_BIN + (p.is_negative ? -edge : edge + is_between), 2 * ZERO_BIN);
            first[k] = (rest ^ rest >> 12 ^ p.more) & 0xFFF, second[k] = first[k] * first[k];
            label[k] = p.size > INFINITE ? job.stray() : 0;
        }
    }
};

// For a calibration, from logits if SOFTMAX, and otherwise from probabilities:
//
//     p = softmax(score) if SOFTMAX else score
//     label, bin = argmax(score), min(floor(max(p) * bins), bins - 1)
//     first, second = divmod(floor(max(p) * DIGIT**2), DIGIT)
//
// A single score is that of class 1, beside a logit of 0 or the rest of the probability.
template <class F, class Real, int SCORES, bool SOFTMAX>
struct Confident : Binned {
    static DEVICE void read(const Job& job, const Place& place, int c, Real* values) {
        const char* at = place.at[PRED_INPUT] + c * job.side[PRED_INPUT].class_stride;
        i64 stride = job.axis[0].stride[PRED_INPUT];
        Pack<F::SIZE, PACK> pack;
        pack.load(at, stride, place.count, pack.is_wide(at, stride, place.count));
        UNROLLED
        for (int k = 0; k < PACK; ++k) values[k] = F::template number<Real>(pack[k]);
    }
    DEVICE void load(const Job& job, const Place& place) {
        Real values[PACK], best[PACK], total[PACK];
        bool is_stray[PACK];
        UNROLLED_BY(4)
        for (int c = 0; c < SCORES; ++c) {
            read(job, place, c, values);
            UNROLLED
            for (int k = 0; k < PACK; ++k) {
                if (c == 0) {
                    best[k] = SCORES > 1 ? values[k] : SOFTMAX ? 0 : 1 - values[k];
                    label[k] = 0, total[k] = 0, is_stray[k] = false;
                }
                if (values[k] > best[k]) best[k] = values[k], label[k] = c + (SCORES == 1);
                if (!SOFTMAX) is_stray[k] |= !(values[k] >= 0 && values[k] <= Real(1.001));
            }
        }
        UNROLLED_BY(4)
        for (int c = 0; c < (SOFTMAX ? SCORES : 0); ++c) {
            read(job, place, c, values);
            UNROLLED
            for (int k = 0; k < PACK; ++k)
                total[k] += SCORES > 1 ? exp(values[k] - best[k]) : 1 + exp(values[k] > 0 ? -values[k] : values[k]);
        }
        UNROLLED
        for (int k = 0; k < PACK; ++k) {
            if (is_stray[k] || total[k] != total[k]) label[k] = job.stray(), total[k] = best[k] = 1;
            double top = SOFTMAX ? 1 / double(total[k]) : lesser(double(best[k]), 1.0), digit = 1 << 24;
            bin[k] = lesser(u32(top * job.bins), u32(job.bins - 1));
            first[k] = u32(top * digit), second[k] = u32((top * digit - first[k]) * digit);
        }
    }
};
