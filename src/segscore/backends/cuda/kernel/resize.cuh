// Sources that resize on the fly. They follow torch's coordinate rules, as those of the CPU do.
// AXES is 2 for images, which have no z, and 3 for volumes.

// Another source, read at the nearest stored pixel: `out[z, y, x] = inner[zs[z], ys[y], xs[x]]`.
// One pixel per thread.
template <class Inner, int AXES, bool EXACT>
struct Nearest : Inner {
    static DEVICE i64 offset(const ResizedAxis& axis, i64 index) {
        return lesser(i64((float(index) + (EXACT ? 0.5f : 0.0f)) * float(axis.scale)), axis.length - 1) *
               axis.stride;
    }
    DEVICE void load(const Job& job, Place place) {
        place.at[PRED_INPUT] += offset(job.y, place.y) + offset(job.x, place.x);
        if (AXES == 3) place.at[PRED_INPUT] += offset(job.z, place.z);
        Inner::load(job, place);
    }
};

// The argmax of interpolated scores. For each pixel, with the two stored planes, rows and columns around it:
//
//     score = scores[:, zs][:, :, ys][:, :, :, xs] @ x_weights @ y_weights @ z_weights
//     label = stray if isnan(score).any() else first + score.argmax() if score.max() > threshold else 0
//
// A pack's pixels lie between COLUMNS stored columns. Those are blended along y and z once for all of them.
// STRIDE is the bytes from one column to the next in the usual layouts, and 0 in the others.
template <class F, int SCORES, class Real, int AXES, bool ALIGN_CORNERS, int COLUMNS, int STRIDE>
struct Linear : Labelled<PRED_INPUT> {
    static DEVICE Real position(const ResizedAxis& axis, i64 index) {
        Real scale = Real(axis.scale),
             found = ALIGN_CORNERS ? index * scale : (index + Real(0.5)) * scale - Real(0.5);
        return found < 0 ? 0 : lesser(found, Real(axis.length - 1));
    }
    static DEVICE Real tap(Real distance) { return 1 - lesser(distance < 0 ? -distance : distance, Real(1)); }
    // If CAREFUL, a tap of weight 0 is left out, so that an infinite logit beside it does not turn into NaN.
    template <bool CAREFUL>
    static DEVICE Real times(Real score, Real weight) {
        return CAREFUL && weight == 0 ? 0 : score * weight;
    }
    // The score that lies `down` of the way from one stored row to the next.
    template <bool CAREFUL>
    static DEVICE Real between(const char* above, const char* below, Real down) {
        return F::template number<Real>(element<F::SIZE>(above)) * (1 - down) +
               times<CAREFUL>(F::template number<Real>(element<F::SIZE>(below)), down);
    }

    // Returns whether every score was finite.
    template <bool CAREFUL>
    DEVICE bool scan(const Job& job, const Place& place) {
        const Side& side = job.side[PRED_INPUT];
        Real y = position(job.y, place.y), down = y - i64(y), weight[PACK][COLUMNS], best[PACK], probe = 0;
        i64 left = lesser(i64(position(job.x, place.x)), job.x.length - COLUMNS),
            stride = STRIDE ? STRIDE : job.x.stride;
        const char* above =
            place.at[PRED_INPUT] + lesser(i64(y), job.y.length - 1) * job.y.stride + left * stride;
        Real z = AXES == 3 ? position(job.z, place.z) : 0, deep = z - i64(z);
        if (AXES == 3) above += lesser(i64(z), job.z.length - 1) * job.z.stride;
        i64 behind = deep > 0 ? job.z.stride : 0;
        const char* below = above + (down > 0 ? job.y.stride : 0);
        UNROLLED
        for (int k = 0; k < PACK; ++k) {
            best[k] = Real(job.threshold), label[k] = 0;
            UNROLLED
            for (int j = 0; j < COLUMNS; ++j) weight[k][j] = tap(position(job.x, place.x + k) - left - j);
        }
        UNROLLED_BY(2)
        for (int c = 0; c < SCORES; ++c, above += side.class_stride, below += side.class_stride) {
            Real blend[COLUMNS];
            UNROLLED
            for (int j = 0; j < COLUMNS; ++j) {
                blend[j] = between<CAREFUL>(above + j * stride, below + j * stride, down);
                if (AXES == 3) {
                    Real back = between<CAREFUL>(above + behind + j * stride, below + behind + j * stride, down);
                    blend[j] = blend[j] * (1 - deep) + times<CAREFUL>(back, deep);
                }
                probe += blend[j] * 0;
            }
            UNROLLED
            for (int k = 0; k < PACK; ++k) {
                Real value = times<CAREFUL>(blend[0], weight[k][0]);
                UNROLLED
                for (int j = 1; j < COLUMNS; ++j) value += times<CAREFUL>(blend[j], weight[k][j]);
                if (value > best[k]) best[k] = value, label[k] = int(side.first) + c;
                if (CAREFUL && value != value) best[k] = value, label[k] = job.stray();
            }
        }
        return probe == 0;
    }
    DEVICE void load(const Job& job, const Place& place) {
        if (!scan<false>(job, place)) scan<true>(job, place);
    }
};
