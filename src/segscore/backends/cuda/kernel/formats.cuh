// Number formats. `Bits` is an element as an unsigned integer.

enum Kind { BOOL, SIGNED, UNSIGNED, FLOAT, BFLOAT };

template <Kind KIND, int BYTES>
struct Format {
    static constexpr int SIZE = BYTES;
    static constexpr bool REAL = KIND == FLOAT || KIND == BFLOAT;
    typedef typename Choose<SIZE == 8, u64, u32>::Type Bits;
    typedef typename Choose<SIZE == 8, i64, int>::Type Key;
    static constexpr int SHIFT = SIZE < 4 ? 16 : 0;  // Narrow sort keys leave room for the label below.
    static constexpr Bits SIGN = Bits(1) << (8 * sizeof(Bits) - 1);
    static constexpr Bits INF = SIZE == 8                    ? Bits(0x7FFull << 52)
                                : KIND == FLOAT && SIZE == 2 ? 0x7C000000
                                                             : 0x7F800000;

    static DEVICE i64 integer(Bits bits) {
        if (KIND == BOOL) return bits != 0;
        if (KIND != SIGNED) return bits;
        return SIZE == 1 ? (signed char)bits : SIZE == 2 ? (short)bits : (Key)bits;
    }

    template <class Real>
    static DEVICE Real number(Bits bits) {
        if (!REAL) return KIND == UNSIGNED ? Real(bits) : Real(integer(bits));
        if (SIZE == 8) return Real(__longlong_as_double(bits));
        if (SIZE == 2 && KIND == FLOAT) {
            u32 magnitude = bits & 0x7FFF, wide = magnitude << 13;
            float value = magnitude < 0x400
                              ? magnitude * 5.9604644775390625e-8f
                              : __uint_as_float(magnitude < 0x7C00 ? wide + (112 << 23) : wide | 0x7F800000);
            return bits & 0x8000 ? -value : value;
        }
        u32 wide = u32(bits) << SHIFT;
        // CuPy flushes float32 subnormals to zero, which would make class 0 of a label such as 1e-40.
        if (sizeof(Real) == 8 && !(wide & 0x7F800000))
            return Real((wide & 0x7FFFFF) * (wide >> 31 ? -0x1p-149 : 0x1p-149));
        return __uint_as_float(wide);
    }

    // The sort key, as in sort_keys.py.
    static DEVICE Key key(Bits bits) {
        if (SIZE == 1) return Key(Bits(integer(bits)) << SHIFT);
        Bits high = bits << SHIFT;
        if (REAL) return Key(Key(high) < 0 ? INF - high : high + (SIGN + INF));
        return Key(KIND == UNSIGNED ? high + SIGN : high);
    }
    static DEVICE bool is_nan(Key key) { return REAL && key >> SHIFT > Key(SIGN + INF + INF) >> SHIFT; }
};

template <int SIZE>
DEVICE typename Choose<SIZE == 8, u64, u32>::Type element(const char* at) {
    return SIZE == 1   ? *(const u8*)at
           : SIZE == 2 ? *(const u16*)at
           : SIZE == 4 ? *(const u32*)at
                       : *(const u64*)at;
}

// N elements in registers, loaded as wide as their alignment allows.
template <int SIZE, int N>
struct Pack {
    typedef typename Choose<SIZE == 8, u64, u32>::Type Word;
    static constexpr int PER_WORD = sizeof(Word) / SIZE, WORDS = (N + PER_WORD - 1) / PER_WORD;
    static constexpr int CHUNK = SIZE * N % 16 ? SIZE * N & -(SIZE * N) : 16,
                         PER_CHUNK = (CHUNK + sizeof(Word) - 1) / sizeof(Word);
    struct __align__(CHUNK < 4 ? 4 : CHUNK) Chunk {
        Word word[PER_CHUNK];
    };
    Word word[WORDS];

    static DEVICE bool is_wide(const char* at, i64 stride, int count) {
        return N == 1 || (count == N && stride == SIZE && u64(at) % CHUNK == 0);
    }
    DEVICE void load(const char* at, i64 stride, int count, bool wide) {
        if (wide && CHUNK == SIZE * N && CHUNK < 4) {
            word[0] = element<CHUNK>(at);
        } else if (wide && CHUNK >= 4) {
            UNROLLED
            for (int c = 0; c < WORDS / PER_CHUNK; ++c) {
                Chunk chunk = ((const Chunk*)at)[c];
                UNROLLED
                for (int k = 0; k < PER_CHUNK; ++k) word[c * PER_CHUNK + k] = chunk.word[k];
            }
        } else {
            UNROLLED
            for (int k = 0; k < WORDS; ++k) word[k] = 0;
            UNROLLED
            for (int k = 0; k < N; ++k, at += stride)
                if (k < count) word[k / PER_WORD] |= element<SIZE>(at) << 8 * SIZE * (k % PER_WORD);
        }
    }
    DEVICE Word operator[](int k) const {
        if (SIZE == 1) return __byte_perm(u32(word[k / 4]), 0, 0x4440 + k % 4);  // One instruction, not two.
        return SIZE == 2 ? word[k / 2] >> 16 * (k % 2) & 0xFFFF : word[k];
    }
};
