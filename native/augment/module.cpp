// stoker.kernels._augment: checks what Python passes, and runs the augmentation kernels without the GIL.
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cmath>

#include "bindings.h"
#include "kernels.h"

namespace stoker::augment {

extern const Kernels kernels_portable, kernels_avx2, kernels_avx512;

namespace {

template <class Byte>
using Picture = nb::ndarray<Byte, nb::ndim<3>, nb::c_contig, nb::device::cpu>;
using Source = Picture<const uint8_t>;
using Target = Picture<uint8_t>;
using Sources = std::vector<Source>;
using Outs = std::vector<Target>;
using Matrices = nb::ndarray<const double, nb::shape<-1, 2, 3>, nb::c_contig, nb::device::cpu>;
using Weights = nb::ndarray<const float, nb::ndim<2>, nb::c_contig, nb::device::cpu>;
using Rows = std::vector<nb::ndarray<float, nb::ndim<1>, nb::c_contig, nb::device::cpu>>;

// Positions are floats, and offsets have 32 bits.
constexpr size_t kLongestSide = 1 << 22, kMostBytes = UINT32_MAX;

template <class Byte>
Pixels<Byte> pixels(const Picture<Byte>& array) {
  require(array.size() && array.shape(0) <= kLongestSide && array.shape(1) <= kLongestSide &&
              (array.shape(0) + 2 * kBorder) * (array.shape(1) + 2 * kBorder) * array.shape(2) <= kMostBytes,
          "the picture is empty, or over 4 GB or 4 million pixels a side");
  return {array.data(), int(array.shape(0)), int(array.shape(1)), int(array.shape(2))};
}

void require_shape(In from, Out to, int depth) {
  require(to.height == from.height && to.width == from.width && to.depth == depth,
          "the output's shape does not match its picture");
}

void require_aligned(In from, Out to, int bytes) {
  require((reinterpret_cast<uintptr_t>(from.data) | reinterpret_cast<uintptr_t>(to.data) | from.depth) % bytes == 0,
          "the pixels are not aligned");
}

size_t bordered_size(In from) {
  return size_t(from.height + 2 * kBorder) * (from.width + 2 * kBorder) * from.depth + kSlack;
}

// Weights that are zero add nothing.
Span<const float> taps(const Weights& weights, size_t index) {
  require(index < weights.shape(0) && weights.shape(1), "each picture needs its weights");
  Span<const float> row{weights.data() + index * weights.shape(1), weights.shape(1)};
  while (row.size > 1 && row[row.size - 1] == 0) --row.size;
  return row;
}

// `name` is one of the instruction sets that stoker.kernels._native found this processor to have.
const Kernels& kernels_named(const std::string& name) {
#if defined(STOKER_X86)
  if (name == "avx512") return kernels_avx512;
  if (name == "avx2") return kernels_avx2;
#endif
  return kernels_portable;
}

class Checked {
 public:
  explicit Checked(const std::string& name) : kernels_(kernels_named(name)) {}

  // Pixels of any type come as their bytes.
  void warp(const Sources& sources, const Outs& outs, const Matrices& matrices, unsigned filter, unsigned outside,
            const nb::bytes& fill, bool floats, const std::vector<std::array<int, 2>>& corners) const {
    const size_t depth = fill.size();
    Warp warp{nullptr, Filter(filter), Outside(outside), static_cast<const uint8_t*>(fill.data()), floats};
    require(matrices.shape(0) == sources.size(), "each picture needs a matrix");
    require(filter <= unsigned(Filter::kBicubic) && outside <= unsigned(Outside::kWrap), "bad filter or fill mode");
    require(floats ? depth % sizeof(float) == 0 : !filter || depth <= 4, "the filter does not take these pixels");
    without_gil([&] {
      Scratch<uint8_t> bordered;
      for (size_t i = 0; i < sources.size(); ++i) {
        const In from = pixels(sources[i]);
        const Out to = pixels(outs.at(i));
        require(size_t(from.depth) == depth && to.depth == from.depth, "the pixels differ in size from the fill");
        warp.matrix = matrices.data() + 6 * i;
        if (!corners.empty()) warp.top = corners.at(i)[0], warp.left = corners.at(i)[1];
        require(size_t(warp.top) <= kLongestSide && size_t(warp.left) <= kLongestSide, "bad corner");
        kernels_.warp(from, warp, bordered.reserve(bordered_size(from)), to);
      }
    });
  }

  // Each picture has an equal run of `kinds` and `amounts`, which it goes through while it is in the cache. A negative
  // kind is passed over.
  void adjust(const Sources& sources, const Outs& outs, const std::vector<int>& kinds,
              const std::vector<float>& amounts) const {
    const size_t turns = sources.empty() ? 0 : kinds.size() / sources.size();
    without_gil([&] {
      Scratch<uint8_t> spare;
      for (size_t i = 0; i < sources.size(); ++i) {
        In from = pixels(sources[i]);
        const Out last = pixels(outs.at(i));
        const int* own = kinds.data() + i * turns;
        auto left = std::count_if(own, own + turns, [](int kind) { return kind >= 0; });
        require(left, "each picture needs an adjustment");
        for (size_t turn = 0; turn < turns; ++turn) {
          if (own[turn] < 0) continue;
          const Adjustment kind = Adjustment(own[turn]);
          const bool grey = kind == Adjustment::kGrey;
          const bool needs_colour =
              grey || kind == Adjustment::kSaturation || kind == Adjustment::kHue || kind == Adjustment::kPillowHue;
          require(kind <= Adjustment::kPillowHue, "bad adjustment");
          require(from.depth == 3 || (from.depth == 1 && !needs_colour), "the adjustment does not take these channels");
          require_shape(from, last, grey ? 1 : from.depth);
          const Out to{--left % 2 ? spare.reserve(last.size()) : last.data, last.height, last.width, last.depth};
          kernels_.adjust(from, kind, amounts.at(i * turns + turn), to);
          from = {to.data, to.height, to.width, to.depth};
        }
      }
    });
  }

  void adjust_deep(const Source& source, const Target& out, bool floats, unsigned number, float amount,
                   float base) const {
    const In from = pixels(source);
    const Out to = pixels(out);
    const Adjustment kind = Adjustment(number);
    const int bytes = floats ? 4 : 2;
    require(kind <= Adjustment::kHue || kind == Adjustment::kGrey, "bad adjustment");
    require(from.depth == 3 * bytes || (from.depth == bytes && kind <= Adjustment::kContrast),
            "the adjustment does not take these channels");
    require_shape(from, to, kind == Adjustment::kGrey ? bytes : from.depth);
    require_aligned(from, to, bytes);
    without_gil([&] { kernels_.adjust_deep(from, floats, kind, amount, base, to); });
  }

  void to_planes(const Picture<const float>& source, const Picture<float>& out) const {
    require(source.shape(2) == 3 && out.shape(0) == 3 && out.size() == source.size(),
            "the output's shape does not match its picture");
    without_gil([&] { kernels_.to_planes(source.data(), source.size() / 3, out.data()); });
  }

  void blur(const Sources& sources, const Outs& outs, const Weights& down, const Weights& across, int bytes) const {
    require(bytes == 1 || bytes == 2 || bytes == 4, "a channel has 1, 2 or 4 bytes");
    without_gil([&] {
      Scratch<float> rows;
      for (size_t i = 0; i < sources.size(); ++i) {
        const In from = pixels(sources[i]);
        const Out to = pixels(outs.at(i));
        require_shape(from, to, from.depth);
        require_aligned(from, to, bytes);
        float* memory = rows.reserve(2 * (from.width + across.shape(1)) * from.depth);
        kernels_.blur(from, bytes, taps(down, i), taps(across, i), memory, to);
      }
    });
  }

  // From the last row back, so that each meets the one before it unchanged. Going through the rows a piece
  // at a time, the piece that was just read is still in the cache when its own turn comes.
  void mix(const Rows& rows, float kept, float taken) const {
    constexpr size_t kPiece = 16 << 10;
    const size_t size = rows.at(0).size();
    for (const auto& row : rows) require(row.size() == size, "the rows differ in size");
    without_gil([&] {
      for (size_t start = 0; start < size; start += kPiece) {
        for (size_t i = rows.size() - 1; i > 0; --i) {
          kernels_.mix({rows[i].data() + start, std::min(kPiece, size - start)}, rows[i - 1].data() + start, kept,
                       taken);
        }
      }
    });
  }

  void box_blur(const Source& source, const Target& out, float sigma) const {
    const In from = pixels(source);
    const Out to = pixels(out);
    require_shape(from, to, from.depth);
    require(sigma >= 0 && sigma <= kWidestSigma, "the sigma is out of range");
    without_gil([&] {
      Scratch<uint16_t> sums;
      Scratch<uint8_t> memory;
      const size_t row = (from.width + 2 * (kWidestSigma + 1)) * size_t(from.depth);
      kernels_.box_blur(from, sigma, sums.reserve(row), memory.reserve(from.size() + row), to);
    });
  }

  void affine(const Sources& sources, const Outs& outs, const Matrices& matrices, unsigned filter) const {
    require(matrices.shape(0) == sources.size(), "each picture needs a matrix");
    require(filter <= unsigned(Filter::kBicubic), "bad filter");
    for (size_t i = 0; i < matrices.size(); ++i)
      require(std::abs(matrices.data()[i]) < 1e100, "a matrix is not finite");
    without_gil([&] {
      Scratch<uint8_t> bordered;
      for (size_t i = 0; i < sources.size(); ++i) {
        const In from = pixels(sources[i]);
        const Out to = pixels(outs.at(i));
        require((from.depth == 1 || from.depth == 3) && to.depth == from.depth, "the pixels must be grey or RGB");
        kernels_.affine(from, matrices.data() + 6 * i, Filter(filter), bordered.reserve(bordered_size(from)), to);
      }
    });
  }

 private:
  const Kernels& kernels_;
};

}  // namespace
}  // namespace stoker::augment

NB_MODULE(_augment, module) {
  using namespace stoker;
  using namespace nb::literals;
  using augment::Checked;
  // Threads that outlive the interpreter may still hold kernels.
  nb::set_leak_warnings(false);
  // A converted output would be a copy, and its pixels lost.
  nb::class_<Checked>(module, "Kernels")
      .def(nb::init<const std::string&>())
      .def("warp", &Checked::warp, "sources"_a, "outs"_a.noconvert(), "matrices"_a, "filter"_a, "outside"_a, "fill"_a,
           "floats"_a, "corners"_a)
      .def("adjust", &Checked::adjust, "sources"_a, "outs"_a.noconvert(), "kinds"_a, "amounts"_a)
      .def("blur", &Checked::blur, "sources"_a, "outs"_a.noconvert(), "down"_a, "across"_a, "bytes"_a = 1)
      .def("adjust_deep", &Checked::adjust_deep, "source"_a, "out"_a.noconvert(), "floats"_a, "kind"_a, "amount"_a,
           "base"_a)
      .def("to_planes", &Checked::to_planes, "source"_a, "out"_a.noconvert())
      .def("mix", &Checked::mix, "rows"_a.noconvert(), "kept"_a, "taken"_a)
      .def("box_blur", &Checked::box_blur, "source"_a, "out"_a.noconvert(), "sigma"_a)
      .def("affine", &Checked::affine, "sources"_a, "outs"_a.noconvert(), "matrices"_a, "filter"_a);
}
