// Reads the coefficients of a crop from its file's marks, with no finding: each lane takes one row of MCUs.
#pragma once

#include "jpeg/marked/marks.h"
#include "jpeg/marked/runs.h"
#include "jpeg/stream.h"
#include "simd/kernels.h"

namespace stoker {

class RowReader {
 public:
  explicit RowReader(const Kernels& kernels) : kernels_(kernels) {}

  // The ranges are in MCUs.
  void begin(const Header& header, const Stream& stream, const Marks& marks, Range rows, Range columns);
  bool is_next_read() const { return started_ > given_ && held_[given_ % kHeldRows].is_read; }
  // The next row's blocks from its first wanted MCU on, in the stream's order. Null if a mark leads out of the stream.
  int16_t* next();
  // Ends the use of that row. `is_cleared` says that its blocks are zero again, but for the first and the last MCU's.
  void release(bool is_cleared);

 private:
  // Rows are read ahead, so that a slow one leaves no lane idle.
  static constexpr int kHeldRows = 10;

  struct Row {
    int16_t predictions[3];
    // The MCUs of the run that a lane is on. A restart marker ends a run, so a row may have several.
    int mcu, run_end, end;
    size_t place;
    bool is_read;
  };

  bool start_row(int lane);
  bool start_run(int lane, uint32_t position);
  void end_run(Row& row, const Run& run);

  const Kernels& kernels_;
  RunTables tables_;
  const RunMachine* machine_ = nullptr;
  const Header* header_ = nullptr;
  const Stream* stream_ = nullptr;
  const Marks* marks_ = nullptr;
  Range rows_, columns_;
  int first_column_ = 0, started_ = 0, given_ = 0, running_ = 0;
  size_t mcu_places_ = 0, row_places_ = 0;
  Row held_[kHeldRows];
  Run runs_[run::kLanes];
  Row* row_of_[run::kLanes];
  // Runs of zeros are not written, so this has to be zero beforehand. `zeros_` of it are known to be, between pictures.
  Scratch<int16_t> coefficients_;
  size_t zeros_ = 0;
};

}  // namespace stoker
