// What is remembered of a JPEG: where a few MCUs of each row start, and the DC values just before them.
//
// Packed, it is a `Marks::Head`, and then each mark's four numbers in as few bits as this file's need.
#pragma once

#include <vector>

#include "jpeg/header.h"

namespace stoker {

struct Mark {
  // In bits of the unstuffed stream.
  uint32_t position;
  int16_t predictions[3];
};

class Marks {
 public:
  // How many MCUs of a row lie between marks. Closer ones cost more room, and waste less decoding left of a crop.
  static int spacing(const Header& header);
  static size_t count(const Header& header) { return size_t(header.mcus_down()) * per_row(header); }
  static void pack(const Header& header, Span<const Mark> marks, std::vector<uint8_t>& packed);

  // False unless the bytes have the size that this picture's marks would. It keeps a view of them.
  bool open(const Header& header, Bytes packed);
  // The column of the nearest mark at or left of this one.
  int column_before(int column) const { return column - column % spacing_; }
  Mark at(int row, int column) const;

 private:
  struct Head {
    int16_t least[3];
    uint8_t widths[4];

    int bits() const { return widths[0] + widths[1] + widths[2] + widths[3]; }
    // Numbers are read eight bytes at a time.
    size_t packed_size(size_t marks) const { return sizeof(Head) + marks * bits() / 8 + 8; }
  };

  static int per_row(const Header& header) { return (header.mcus_across() - 1) / spacing(header) + 1; }

  Head head_{};
  const uint8_t* numbers_ = nullptr;
  int spacing_ = 1, per_row_ = 1;
};

}  // namespace stoker
