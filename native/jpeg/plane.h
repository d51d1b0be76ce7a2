// One component's samples within a crop: the last few rows of them, as blocks are decoded.
#pragma once

#include "jpeg/header.h"
#include "jpeg/values.h"
#include "simd/kernels.h"

namespace stoker {

class Plane {
 public:
  // The picture is decoded in strips of this many rows, whose coefficients fit the first-level cache.
  static constexpr int kStripRows = 32;

  // `rows` and `columns` are the crop, in the picture reduced `reduction` times.
  void plan(const Kernels& kernels, const Header& header, int component, int reduction, Range rows, Range columns);

  // Each block makes one sample, which its DC coefficient gives.
  bool is_dc_only() const { return shrink_across_ * shrink_down_ == 64; }
  // Turns a row of the wanted blocks into samples. False if they are irregular.
  bool add_blocks(int block_row, const Blocks& coefficients);
  // How many of the picture's rows can be had so far.
  int rows_ready() const;
  // The crop's columns of one row of the picture, upsampled.
  const uint8_t* row(int y);

  // The blocks that the crop depends on.
  Range block_rows, block_columns;

 private:
  static constexpr int kKeptRows = 2 * kStripRows;

  uint8_t* samples(int row) const { return kept_[row % kKeptRows]; }

  const Kernels* kernels_ = nullptr;
  // How many pixels of the picture each sample makes, and how many of a block's make one sample.
  int grow_across_ = 1, grow_down_ = 1, shrink_across_ = 1, shrink_down_ = 1;
  int width_ = 0, height_ = 0, done_ = 0;
  Range columns_;
  // The samples of a row that lie before the crop.
  int skipped_ = 0;
  alignas(64) int16_t steps_[64];
  Rows kept_, blocks_;
  uint8_t* upsampled_ = nullptr;
  Scratch<uint8_t> memory_;
};

}  // namespace stoker
