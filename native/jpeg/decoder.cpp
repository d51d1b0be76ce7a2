#include "jpeg/decoder.h"

#include <cstdlib>

namespace stoker {
namespace {

constexpr int kStripBlockRows = Plane::kStripRows / 8;
// Finding this much of a stream takes about half the time that a photo of ImageNet's size does in all.
constexpr uint64_t kMostExtraBytes = 256 << 10;

Geometry as_stored(Geometry upright, const Header& header) {
  const int turn = header.orientation;
  if (turn == 3 || turn == 4 || turn == 7 || turn == 8)
    upright.vertical = upright.vertical.reversed(header.upright_height());
  if (turn == 2 || turn == 3 || turn == 6 || turn == 7)
    upright.horizontal = upright.horizontal.reversed(header.upright_width());
  return header.transposed() ? Geometry{upright.horizontal, upright.vertical} : upright;
}

bool is_centred(const Axis& axis, int pixels) {
  return std::abs(pixels - axis.start - axis.length - axis.start) <= 1 &&
         std::abs(axis.size - axis.offset - axis.extent - axis.offset) <= 1;
}

// The inverse DCT takes up to four blocks at once.
size_t row_blocks(const Plane& plane) { return round_up(plane.block_columns.size(), 4); }

// Pillow's conversion to mode "L".
void to_grey(Rows rgb, Span<uint8_t> to) {
  for (size_t x = 0; x < to.size; ++x)
    to[x] = uint8_t((19595 * rgb[0][x] + 38470 * rgb[1][x] + 7471 * rgb[2][x] + 32768) >> 16);
}

}  // namespace

bool Decoder::render(const Header& header, Geometry geometry, Filter filter, int reduction, const Output& output,
                     Resampler& resampler, Stopwatch& clock, Index* index, bool is_loaded) {
  header_ = &header;
  reduction_ = reduction;
  to_grey_ = output.channels < header.channels;
  if (!is_loaded && !is_whole(header)) return false;
  clock.lap(kEntropy);
  geometry = as_stored(geometry, header);
  is_centred_ = is_centred(geometry.vertical, header.height) && is_centred(geometry.horizontal, header.width);
  resampler.begin(geometry, filter, to_grey_ ? 1 : header.channels, reduction, header.transposed());
  clock.lap(kResize);
  if (resampler.rows().size() && resampler.columns().size() && !decode(resampler, clock, index)) return false;
  resampler.finish(output);
  clock.lap(kResize);
  return true;
}

bool Decoder::decode(Resampler& resampler, Stopwatch& clock, Index* index) {
  const Header& header = *header_;
  const Index::Search search = index && is_worth_marking(header) ? index->find(header.file, entry_) : Index::Search{};
  if (Marks marks; marks.open(header, search.found) && read_from(marks, resampler, clock)) return ++marked, true;

  plan(resampler);
  tables_.prepare(header);
  const bool waits = search.vacancy && !search.was_seen && !marks_at_first_sight();
  if (waits) index->note(search);
  // A fault beyond the crop keeps the file out of the index, and changes nothing else.
  const bool marks =
      search.vacancy && !waits && finder_.find(header, stream_, tables_, {0, int(header.mcus())}) && place_marks();
  const int across = header.mcus_across();
  if (!marks && !finder_.find(header, stream_, tables_, {mcu_rows_.begin * across, mcu_rows_.end * across}))
    return false;
  if (!read_found(resampler, clock)) return false;
  if (marks) index->add(search, packed_marks(), entry_);
  clock.lap(kEntropy);
  return true;
}

// Otherwise a file is marked only once it is read again, so that a single pass neither pays for marks nor stores them.
// Training takes random crops. Evaluation and prediction take the whole picture or its middle.
bool Decoder::marks_at_first_sight() const {
  const Header& header = *header_;
  const uint64_t rows = header.mcus_down(), extra = rows - (header.restart_interval ? mcu_rows_.size() : mcu_rows_.end);
  return !is_centred_ && stream_.intervals() <= rows && header.scan.size * extra / rows * reduction_ <= kMostExtraBytes;
}

void Decoder::plan(const Resampler& resampler) {
  const Header& header = *header_;
  const auto widen = [](Range& mcus, Range blocks, int per_mcu) {
    mcus = {std::min(mcus.begin, blocks.begin / per_mcu), std::max(mcus.end, (blocks.end - 1) / per_mcu + 1)};
  };
  mcu_rows_ = {header.mcus_down(), 0}, mcu_columns_ = {header.mcus_across(), 0};
  for (int c = 0; c < header.channels; ++c) {
    planes_[c].plan(kernels_, header, c, reduction_, resampler.rows(), resampler.columns());
    widen(mcu_rows_, planes_[c].block_rows, header.components[c].down);
    widen(mcu_columns_, planes_[c].block_columns, header.components[c].across);
  }
  next_row_ = resampler.rows().begin;
}

bool Decoder::read_from(const Marks& marks, Resampler& resampler, Stopwatch& clock) {
  const Header& header = *header_;
  plan(resampler);
  row_reader_.begin(header, stream_, marks, mcu_rows_, mcu_columns_);
  const int mcu = 64 * header.blocks_per_mcu();
  for (int mcu_row = mcu_rows_.begin; mcu_row < mcu_rows_.end; ++mcu_row) {
    const bool reads = !row_reader_.is_next_read();
    if (reads && mcu_row > mcu_rows_.begin) clock.lap(kPixels);
    int16_t* blocks = row_reader_.next();
    if (!blocks) return false;
    if (reads) clock.lap(kEntropy);
    int ready = resampler.rows().end;
    bool is_cleared = true;
    for (int c = 0; c < header.channels; ++c) {
      Plane& plane = planes_[c];
      const int across = header.components[c].across, down = header.components[c].down;
      const ptrdiff_t skipped = ptrdiff_t(plane.block_columns.begin / across - mcu_columns_.begin) * mcu;
      for (int row = mcu_row * down; row < (mcu_row + 1) * down; ++row, blocks += 64 * across) {
        const bool is_wanted = row >= plane.block_rows.begin && row < plane.block_rows.end;
        is_cleared &= is_wanted && !plane.is_dc_only();
        if (is_wanted && !plane.add_blocks(row, {blocks + skipped, across == 2 ? 64 : mcu, 2 * mcu / across}))
          return false;
      }
      ready = std::min(ready, plane.rows_ready());
    }
    row_reader_.release(is_cleared);
    if (mcu_row + 1 == mcu_rows_.end || ready - next_row_ >= 2 * Resampler::kRowsAtOnce) feed(resampler, ready, clock);
  }
  return true;
}

// Takes the marks' positions, before reading moves the blocks' starts.
bool Decoder::place_marks() {
  const Header& header = *header_;
  const size_t across = header.mcus_across(), blocks = header.blocks_per_mcu(), spacing = Marks::spacing(header);
  marks_.clear();
  for (size_t left = 0; left < header.mcus(); left += across) {
    const uint32_t* const starts = finder_.starts() + left * blocks;
    // Where `read_strip` could decline a file, so must later epochs.
    if (starts[across * blocks] - starts[0] > job::kPositionMask / (2 * kStripBlockRows)) return false;
    for (size_t column = 0; column < across; column += spacing) marks_.push_back({starts[column * blocks], {}});
  }
  return true;
}

Bytes Decoder::packed_marks() {
  const Header& header = *header_;
  const size_t across = header.mcus_across(), blocks = header.blocks_per_mcu(), spacing = Marks::spacing(header);
  read_dcs(int(header.mcus()));
  Mark* mark = marks_.data();
  for (size_t left = 0; left < header.mcus(); left += across) {
    for (size_t mcu = left; mcu < left + across; mcu += spacing, ++mark) {
      // An MCU ends with the last block of each component.
      if (mcu) std::copy_n(dcs_.data() + mcu * blocks - header.channels, header.channels, mark->predictions);
    }
  }
  Marks::pack(header, {marks_.data(), marks_.size()}, packed_);
  return {packed_.data(), packed_.size()};
}

bool Decoder::read_found(Resampler& resampler, Stopwatch& clock) {
  const Header& header = *header_;
  const int across = header.mcus_across();
  size_t widest = 0;
  for (int c = 0; c < header.channels; ++c) widest = std::max(widest, row_blocks(planes_[c]));
  dcs_.reserve((header.mcus() - finder_.first_mcu()) * header.blocks_per_mcu());
  jobs_.reserve(kStripBlockRows * widest + kReadingLanes);
  const size_t blocks = 1 + kStripBlockRows * widest;
  coefficients_.reserve(blocks * kBlockPlaces);
  for (size_t block = 0; block < blocks; ++block) std::fill_n(coefficients_.data() + block * kBlockPlaces, 64, 0);
  next_mcu_ = finder_.first_mcu();

  const int strip = kStripBlockRows / header.components[0].down;
  for (int top = mcu_rows_.begin; top < mcu_rows_.end; top += strip) {
    const int bottom = std::min(top + strip, mcu_rows_.end);
    read_dcs(bottom * across);
    int ready = resampler.rows().end;
    for (int c = 0; c < header.channels; ++c) {
      Plane& plane = planes_[c];
      const int down = header.components[c].down;
      const Range rows{std::max(top * down, plane.block_rows.begin), std::min(bottom * down, plane.block_rows.end)};
      if (rows.size() > 0 && !read_strip(c, rows)) return false;
      clock.lap(kEntropy);
      for (int row = rows.begin; row < rows.end; ++row) {
        int16_t* const first = coefficients_.data() + (1 + (row - rows.begin) * row_blocks(plane)) * kBlockPlaces;
        if (!plane.add_blocks(row, {first, kBlockPlaces, 2 * kBlockPlaces})) return false;
      }
      clock.lap(kPixels);
      ready = std::min(ready, plane.rows_ready());
    }
    feed(resampler, ready, clock);
  }
  return true;
}

// Each DC value is a difference from the one before, so every block's is read, in the crop or not.
// Blocks' starts move on to their AC coefficients.
void Decoder::read_dcs(int end_mcu) {
  const Header& header = *header_;
  const uint8_t* stream = stream_.data();
  const int blocks = header.blocks_per_mcu(),
            interval = header.restart_interval ? header.restart_interval : int(header.mcus());
  while (next_mcu_ < end_mcu) {
    if (next_mcu_ % interval == 0) std::fill_n(predictions_, 3, 0);
    const int mcus = std::min(end_mcu - next_mcu_, interval - next_mcu_ % interval);
    size_t first = size_t(next_mcu_ - finder_.first_mcu()) * blocks;
    for (int c = 0; c < header.channels; ++c) {
      const int own = header.components[c].across * header.components[c].down;
      predictions_[c] =
          kernels_.read_dcs(tables_.of(c).dc, stream,
                            {finder_.starts() + first, dcs_.data() + first, mcus, own, blocks}, predictions_[c]);
      first += own;
    }
    next_mcu_ += mcus;
  }
}

// Puts the crop's blocks in these rows into `coefficients_`, from its second block on.
bool Decoder::read_strip(int component, Range block_rows) {
  const Header& header = *header_;
  const Plane& plane = planes_[component];
  const Range columns = plane.block_columns;
  const int across = header.components[component].across, down = header.components[component].down;
  const ptrdiff_t blocks = header.blocks_per_mcu(), before = component ? blocks - 3 + component : 0;
  const auto first_in = [&](int row) {
    return (ptrdiff_t(row / down) * header.mcus_across() - finder_.first_mcu()) * blocks + before + row % down * across;
  };
  const uint32_t origin = finder_.starts()[first_in(block_rows.begin / down * down)] & ~7u;
  int16_t* const coefficients = coefficients_.data();
  uint64_t* job = jobs_.data();
  uint32_t position = 0;
  for (int row = block_rows.begin; row < block_rows.end; ++row) {
    const uint32_t* const starts = finder_.starts() + first_in(row);
    const int16_t* const dcs = dcs_.data() + first_in(row);
    uint64_t block = 1 + (row - block_rows.begin) * row_blocks(plane);
    for (ptrdiff_t x = columns.begin; x < columns.end; ++x, ++block) {
      const ptrdiff_t found = across == 1 ? x * blocks : (x >> 1) * blocks + (x & 1);
      position = starts[found] - origin;
      coefficients[block * kBlockPlaces] = dcs[found];
      *job++ = block << job::kBlockShift | 1 << job::kPlaceShift | position;
    }
  }
  if (plane.is_dc_only()) return true;
  // Two megabytes in one strip would overflow a lane.
  if (position > job::kPositionMask - 8 * Stream::kPadding) return false;
  const Span<uint64_t> jobs{jobs_.data(), size_t(job - jobs_.data())};
  kernels_.read_blocks(tables_.of(component).ac, stream_.data() + origin / 8, jobs, coefficients);
  return true;
}

void Decoder::feed(Resampler& resampler, int end_row, Stopwatch& clock) {
  const int width = resampler.columns().size();
  const size_t stride = round_up(width, kSlack);
  const Rows rgb{rgb_.reserve(3 * stride), stride};
  while (next_row_ < end_row) {
    const int count = std::min(end_row - next_row_, Resampler::kRowsAtOnce);
    const Rows to = resampler.stage(next_row_);
    for (int i = 0, y = next_row_; i < count; ++i, ++y) {
      if (header_->channels == 1) {
        std::memcpy(to[i], planes_[0].row(y), width);
        continue;
      }
      kernels_.to_rgb(planes_[0].row(y), planes_[1].row(y), planes_[2].row(y), width, to_grey_ ? rgb : to.from(3 * i));
      if (to_grey_) to_grey(rgb, {to[i], size_t(width)});
    }
    clock.lap(kPixels);
    resampler.commit(next_row_, count);
    clock.lap(kResize);
    next_row_ += count;
  }
}

}  // namespace stoker
