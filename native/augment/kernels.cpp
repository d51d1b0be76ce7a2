// Compiled once for each instruction set. Everything included here is private to that copy, and uses no
// library template, which the linker could share with a copy for another processor.
#include "kernels.h"

#include "blur.h"
#include "colour.h"
#include "deep.h"
#include "pillow/affine.h"
#include "pillow/box_blur.h"
#include "warp.h"

namespace stoker::augment {
namespace {

void mix(Span<float> to, const float* __restrict other, float kept, float taken) {
  for (size_t i = 0; i < to.size; ++i) to[i] = to[i] * kept + other[i] * taken;
}

}  // namespace

extern const Kernels STOKER_KERNELS;
const Kernels STOKER_KERNELS = {warp, adjust, adjust_deep, blur, to_planes, mix, box_blur, affine};

}  // namespace stoker::augment
