// stoker.kernels._png: checks what Python passes, and undoes a PNG's row filters.
#include "bindings.h"
#include "png/unfilter.h"

namespace stoker {
namespace {

// Less than this is done sooner than the GIL could change hands.
constexpr size_t kBytesWorthTheGil = 32 << 10;

bool unfilter_inflated(const nb::bytearray& inflated, size_t stride, int pixel_bytes, size_t top, size_t bottom,
                       size_t bytes) {
  require(stride > 1 && inflated.size() % stride == 0 && pixel_bytes >= 1 && pixel_bytes <= 4, "bad scanlines");
  const Scanlines lines{reinterpret_cast<uint8_t*>(PyByteArray_AsString(inflated.ptr())), inflated.size() / stride,
                        stride, pixel_bytes};
  require(bottom <= lines.height && bytes < stride, "the box does not fit its picture");
  if (inflated.size() < kBytesWorthTheGil) return unfilter(lines, top, bottom, bytes);
  bool known = false;
  without_gil([&] { known = unfilter(lines, top, bottom, bytes); });
  return known;
}

}  // namespace
}  // namespace stoker

NB_MODULE(_png, module) { module.def("unfilter", &stoker::unfilter_inflated); }
