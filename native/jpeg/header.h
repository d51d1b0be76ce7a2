// The headers of the JPEGs that the native decoder takes: 8-bit sequential Huffman in one scan, either
// grey or YCbCr whose chroma is at most halved each way.
#pragma once

#include <array>
#include <optional>

#include "spans.h"

namespace stoker {

struct Component {
  // Blocks across and down in one MCU.
  int across = 1, down = 1;
  // The quantisation table as it is stored, in zigzag order, with one or two bytes a step.
  Bytes steps;
  // Huffman tables as they are stored: 16 counts, then the symbols.
  Bytes dc, ac;
};

// Its views point into the file.
struct Header {
  int width = 0, height = 0, channels = 0;
  int orientation = 1;
  // MCUs between restart markers; 0 if there are none.
  int restart_interval = 0;
  std::array<Component, 3> components;
  Bytes file;
  // From the start of the entropy-coded data to the end of the file.
  Bytes scan;

  bool transposed() const { return orientation > 4; }
  int upright_height() const { return transposed() ? width : height; }
  int upright_width() const { return transposed() ? height : width; }
  int mcus_across() const { return (width - 1) / (8 * components[0].across) + 1; }
  int mcus_down() const { return (height - 1) / (8 * components[0].down) + 1; }
  size_t mcus() const { return size_t(mcus_across()) * mcus_down(); }
  int blocks_per_mcu() const { return components[0].across * components[0].down + channels - 1; }
};

// Nothing, unless the file is of that kind, within the limit, and regular up to its scan.
std::optional<Header> parse_header(Bytes file, uint64_t pixel_limit);

}  // namespace stoker
