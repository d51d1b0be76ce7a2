#include "jpeg/marked/rows.h"

namespace stoker {

void RowReader::begin(const Header& header, const Stream& stream, const Marks& marks, Range rows, Range columns) {
  if (given_ < rows_.size()) zeros_ = 0;
  machine_ = &tables_.prepare(header);
  header_ = &header, stream_ = &stream, marks_ = &marks;
  rows_ = rows, columns_ = columns;
  first_column_ = marks.column_before(columns.begin);
  started_ = given_ = running_ = 0;
  mcu_places_ = 64 * header.blocks_per_mcu();
  row_places_ = (columns.end - first_column_) * mcu_places_ + 64 * run::kOverrun;
  if (const size_t places = kHeldRows * row_places_; places > zeros_) {
    zeros_ = 0;
    std::fill_n(coefficients_.reserve(places), places, 0);
    zeros_ = places;
  }
}

int16_t* RowReader::next() {
  const auto can_start = [&] { return started_ < std::min(rows_.size(), given_ + kHeldRows); };
  // Once begun, reading goes on for as long as every lane has work, while the tables are in the cache.
  for (bool reads = !is_next_read(); reads;) {
    while (running_ < run::kLanes && can_start()) {
      if (!start_row(running_++)) return nullptr;
    }
    if (!kernels_.read_runs(*machine_, {runs_, size_t(running_)}, stream_->end(), coefficients_.data())) return nullptr;
    for (int lane = running_ - 1; lane >= 0; --lane) {
      if (runs_[lane].lane < runs_[lane].end) continue;
      Row& row = *row_of_[lane];
      end_run(row, runs_[lane]);
      if (row.is_read) {
        --running_;
        runs_[lane] = runs_[running_], row_of_[lane] = row_of_[running_];
      } else if (!start_run(lane, stream_->edge(row.mcu / header_->restart_interval))) {
        return nullptr;
      }
    }
    reads = !is_next_read() || running_ == run::kLanes || can_start();
  }
  return coefficients_.data() + given_ % kHeldRows * row_places_ + (columns_.begin - first_column_) * mcu_places_;
}

void RowReader::release(bool is_cleared) {
  int16_t* const row = coefficients_.data() + given_++ % kHeldRows * row_places_;
  const size_t mcus = columns_.end - first_column_, leading = is_cleared ? columns_.begin - first_column_ + 1 : mcus;
  std::fill_n(row, leading * mcu_places_, 0);
  std::fill_n(row + (mcus - 1) * mcu_places_, mcu_places_, 0);
}

bool RowReader::start_row(int lane) {
  const int number = rows_.begin + started_, slot = started_++ % kHeldRows, left = number * header_->mcus_across();
  const Mark mark = marks_->at(number, first_column_);
  Row& row = *(row_of_[lane] = &held_[slot]);
  row = {{}, left + first_column_, 0, left + columns_.end, slot * row_places_, false};
  std::copy_n(mark.predictions, 3, row.predictions);
  return start_run(lane, mark.position);
}

bool RowReader::start_run(int lane, uint32_t position) {
  if (position >= stream_->edge(stream_->intervals())) return false;
  Row& row = *row_of_[lane];
  const int interval = header_->restart_interval;
  row.run_end = interval ? std::min(row.end, (row.mcu / interval + 1) * interval) : row.end;
  if (interval && row.mcu % interval == 0) std::fill_n(row.predictions, 3, 0);
  runs_[lane] = {stream_->data() + position / 8,
                 uint64_t(row.place) << run::kPlaceShift | position % 8 << run::kBitsShift,
                 uint64_t(row.place + (row.run_end - row.mcu) * mcu_places_) << run::kPlaceShift};
  return true;
}

// Adds up the DC differences, and wipes what the lane wrote past its end.
void RowReader::end_run(Row& row, const Run& run) {
  int16_t* block = coefficients_.data() + row.place;
  const int lumas = header_->components[0].across * header_->components[0].down;
  const bool has_colour = header_->channels == 3;
  int16_t y = row.predictions[0], cb = row.predictions[1], cr = row.predictions[2];
  for (int mcus = row.run_end - row.mcu; mcus; --mcus) {
    for (int i = 0; i < lumas; ++i, block += 64) *block = y = int16_t(y + *block);
    if (!has_colour) continue;
    block[0] = cb = int16_t(cb + block[0]), block[64] = cr = int16_t(cr + block[64]);
    block += 128;
  }
  row.mcu = row.run_end, row.place = run.end >> run::kPlaceShift, row.is_read = row.mcu == row.end;
  std::fill(block, coefficients_.data() + (run.lane >> run::kPlaceShift), 0);
}

}  // namespace stoker
