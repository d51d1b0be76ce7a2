// Decodes the part of a JPEG that a resampler needs, and feeds it a few rows at a time.
//
// The finder first gives the start of every block down to the crop's last row. After that blocks are
// independent, so only those in the crop have their values read, in lockstep, a strip at a time.
//
// Given an index, it finds every block the first or second time, and leaves marks there. From then on nothing has to
// be found: the crop's rows are read in one pass from those marks.
#pragma once

#include "index/index.h"
#include "jpeg/finder.h"
#include "jpeg/marked/rows.h"
#include "jpeg/plane.h"
#include "resize/resampler.h"
#include "stopwatch.h"

namespace stoker {

class Decoder {
 public:
  explicit Decoder(const Kernels& kernels) : kernels_(kernels), finder_(kernels), row_reader_(kernels) {}

  // A smaller picture is found sooner than it is looked up.
  static bool is_worth_marking(const Header& header) {
#ifdef STOKER_FUZZ
    return true;
#endif
    return header.scan.size >= 4096 && header.mcus_down() >= 4;
  }

  bool is_whole(const Header& header) { return stream_.load(kernels_, header); }

  // `geometry` is for the upright picture at full size. False if the stream is irregular.
  // `is_loaded` says that the last call was of `is_whole`, for this very file, and gave true.
  bool render(const Header& header, Geometry geometry, Filter filter, int reduction, const Output& output,
              Resampler& resampler, Stopwatch& clock, Index* index = nullptr, bool is_loaded = false);

  // How many pictures were read from marks.
  size_t marked = 0;

 private:
  bool decode(Resampler& resampler, Stopwatch& clock, Index* index);
  bool marks_at_first_sight() const;
  void plan(const Resampler& resampler);
  bool read_from(const Marks& marks, Resampler& resampler, Stopwatch& clock);
  bool read_found(Resampler& resampler, Stopwatch& clock);
  bool place_marks();
  Bytes packed_marks();
  void read_dcs(int end_mcu);
  bool read_strip(int component, Range block_rows);
  void feed(Resampler& resampler, int end_row, Stopwatch& clock);

  const Kernels& kernels_;
  const Header* header_ = nullptr;
  Stream stream_;
  Tables tables_;
  Finder finder_;
  RowReader row_reader_;
  Plane planes_[3];
  // The MCUs that the crop depends on.
  Range mcu_rows_, mcu_columns_;
  int reduction_ = 1, next_mcu_ = 0, next_row_ = 0;
  bool to_grey_ = false, is_centred_ = false;
  int16_t predictions_[3] = {};
  Scratch<int16_t> dcs_, coefficients_;
  Scratch<uint64_t> jobs_;
  Scratch<uint8_t> rgb_;
  std::vector<Mark> marks_;
  std::vector<uint8_t> packed_, entry_;
};

}  // namespace stoker
