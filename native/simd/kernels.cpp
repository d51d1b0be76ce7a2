// Compiled once for each instruction set. Everything included here is private to that copy. The vector
// copies use no library template, which the linker could share with a copy for another processor.

// clang-format off
#include STOKER_VECTOR_HEADER
// clang-format on

#include "simd/kernels.h"

#include "jpeg/lockstep.h"
#include "resize/float_passes.h"
#include "resize/layout.h"

#ifndef STOKER_PORTABLE
#include "jpeg/colour.h"
#include "jpeg/idct.h"
#include "jpeg/unstuff.h"
#include "resize/passes.h"
#endif

namespace stoker {

extern const Kernels STOKER_KERNELS;
const Kernels STOKER_KERNELS = {kInstructionSet, kBytes,        kWindow,   filter_rows,   blend_rows,
                                split_channels,  join_channels, to_floats, end_streaming, unstuff,
                                find_blocks,     read_blocks,   read_dcs,  read_runs,     inverse_dct,
                                upsample,        shrink,        to_rgb,    filter_floats};

}  // namespace stoker
