// Sources that turn each pixel's scores into a label, by the `ArgmaxRule` of plan.py. All equal:
//
//     best, label = floor, fallback
//     for k in range(SCORES):
//         if score[k] > best:
//             best, label = score[k], first + k
//     if isnan(score).any() or (UNIQUE and sum(score == best) > 1):
//         label = stray
//
// They compare the integers of sort_keys.py, and never floats.

// What the sources of scores share: a label per pixel, which the truth's side may still drop.
template <int INPUT>
struct Labelled {
    int label[PACK];
    static DEVICE void prepare(const Job& job, const i64* lookup) {
        if (INPUT == TRUTH_INPUT) Stored<INPUT, Format<SIGNED, 4>>::prepare(job, lookup);
    }
    DEVICE int code(const Job&, int k) const {
        return INPUT == TRUTH_INPUT ? header().near[INPUT][label[k]] : label[k];
    }
    DEVICE int rare_code(const Job& job, const i64*, int k) const { return code(job, k); }
    DEVICE void describe(int, u64* out) const { out[0] = 3; }
};

// The first greatest of the scores of one pixel that were seen so far. If UNIQUE, a tie is a stray.
template <class F, bool UNIQUE = false>
struct RunningMaximum {
    typedef typename F::Key Key;
    static constexpr int LOW = (1 << F::SHIFT) - 1;
    Key key;    // The greatest sort key.
    int index;  // -1 until a score beats the floor. Narrow sort keys carry it in their low bits instead.
    bool tied;

    DEVICE void start(const Side& side) {
        key = Key(u64(side.floor) << F::SHIFT) | LOW, index = -1, tied = false;
    }
    DEVICE void note_tie(Key other, int its_index, bool it_is_tied) {
        if ((other | LOW) == (key | LOW))
            tied |= it_is_tied || (LOW ? other != key : its_index != index);
        else if (other > key)
            tied = it_is_tied;
    }
    DEVICE void take(typename F::Bits bits, int k) {
        Key other = F::key(bits) + (LOW ? LOW - 1 - k : 0);
        if (UNIQUE) note_tie(other, k, false);
        if (other > key) key = other, index = k;
    }
    // Joins this maximum with that of another lane of the warp.
    DEVICE void meet(int lane_mask) {
        Key other = __shfl_xor_sync(~0u, key, lane_mask);
        int theirs = LOW ? 0 : __shfl_xor_sync(~0u, index, lane_mask);
        if (UNIQUE) note_tie(other, theirs, __shfl_xor_sync(~0u, int(tied), lane_mask));
        if (other > key || (!LOW && other == key && theirs < index)) key = other, index = theirs;
    }
    DEVICE int label(const Job& job, const Side& side) const {
        int k = LOW ? LOW - 1 - int(key & LOW) : index;
        if (UNIQUE && tied) return job.stray();
        return F::is_nan(key) ? job.stray() : k < 0 ? int(side.fallback) : int(side.first) + k;
    }
};

// Any layout: a thread reads its own pixels from each class's plane.
template <int INPUT, class F, int SCORES, bool UNIQUE>
struct Planes : Labelled<INPUT> {
    template <bool WIDE>
    DEVICE void scan(const Job& job, const Place& place, RunningMaximum<F, UNIQUE>* best) {
        const char* at = place.at[INPUT];
        UNROLLED_BY(4)
        for (int c = 0; c < SCORES; ++c, at += job.side[INPUT].class_stride) {
            Pack<F::SIZE, PACK> pack;
            pack.load(at, job.axis[0].stride[INPUT], place.count, WIDE);
            UNROLLED
            for (int k = 0; k < PACK; ++k) best[k].take(pack[k], c);
        }
    }
    DEVICE void load(const Job& job, const Place& place) {
        const Side& side = job.side[INPUT];
        RunningMaximum<F, UNIQUE> best[PACK];
        UNROLLED
        for (int k = 0; k < PACK; ++k) best[k].start(side);
        const char* misalignment = (const char*)(u64(place.at[INPUT]) | side.class_stride);
        if (Pack<F::SIZE, PACK>::is_wide(misalignment, job.axis[0].stride[INPUT], place.count))
            scan<true>(job, place, best);
        else
            scan<false>(job, place, best);
        UNROLLED
        for (int k = 0; k < PACK; ++k) this->label[k] = best[k].label(job, side);
    }
};

// A few channels last, with no gaps between pixels: a thread reads all scores of its pack as one run.
template <int INPUT, class F, int SCORES, bool UNIQUE>
struct Interleaved : Labelled<INPUT> {
    DEVICE void load(const Job& job, const Place& place) {
        Pack<F::SIZE, PACK * SCORES> scores;
        scores.load(place.at[INPUT], F::SIZE, place.count * SCORES,
                    scores.is_wide(place.at[INPUT], F::SIZE, place.count * SCORES));
        UNROLLED
        for (int k = 0; k < PACK; ++k) {
            RunningMaximum<F, UNIQUE> best;
            best.start(job.side[INPUT]);
            UNROLLED
            for (int c = 0; c < SCORES; ++c) best.take(scores[k * SCORES + c], c);
            this->label[k] = best.label(job, job.side[INPUT]);
        }
    }
};

// Many channels last, one pixel per thread: LANES threads read each pixel together, so that loads coalesce.
template <int INPUT, class F, int SCORES, bool UNIQUE, int LANES>
struct Channels : Labelled<INPUT> {
    DEVICE void load(const Job& job, const Place& place) {
        constexpr int TEAMS = 32 / LANES;
        int lane = threadIdx.x % 32, member = lane % LANES;
        for (int turn = 0; turn < LANES; ++turn) {
            const char* at = (const char*)__shfl_sync(~0u, u64(place.at[INPUT]), turn * TEAMS + lane / LANES);
            RunningMaximum<F, UNIQUE> best;
            best.start(job.side[INPUT]);
            // Aligned pairs, and the two ends singly. A score that is seen twice cannot win twice.
            if (F::SIZE == 2) {
                int skew = int(u64(at) / 2 % 2), last = SCORES - 1;
                UNROLLED
                for (int end = 0; end < (LANES == 1 ? 2 : 1); ++end)
                    best.take(element<2>(at + (member + end) % 2 * 2 * last), (member + end) % 2 * last);
                at += 2 * skew + 4 * member;
                UNROLLED
                for (int c = 0; c < last; c += 2 * LANES) {
                    int k = c + skew + 2 * member;
                    if (c + 2 * LANES > last && k >= last) break;
                    u32 pair = element<4>(at + 2 * c);
                    best.take(pair & 0xFFFF, k), best.take(pair >> 16, k + 1);
                }
            } else {
                at += member * F::SIZE;
                UNROLLED
                for (int c = 0; c < SCORES; c += LANES)
                    if (c + LANES <= SCORES || c + member < SCORES)
                        best.take(element<F::SIZE>(at + c * F::SIZE), c + member);
            }
            UNROLLED
            for (int distance = LANES / 2; distance; distance /= 2) best.meet(distance);
            int label = __shfl_sync(~0u, best.label(job, job.side[INPUT]), lane % TEAMS * LANES);
            if (lane / TEAMS == turn) this->label[0] = label;
        }
    }
};
