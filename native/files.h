// The contents of some files, held between learning their sizes and decoding them.
#pragma once

#include <vector>

#include "spans.h"

namespace stoker {

class Files {
 public:
  // Forgets the files held. They may take `budget` bytes, or more if one alone does.
  void reset(size_t budget);
  // Each is false, and adds nothing, if there is no room. A file that cannot be read is held as empty.
  bool read(const char* path);
  bool copy(Bytes content);

  Bytes operator[](size_t index) const { return held_.at(index); }

 private:
  uint8_t* room_for(size_t size);

  Scratch<uint8_t> memory_;
  std::vector<Bytes> held_;
  size_t budget_ = 0, used_ = 0, advised_ = 0;
};

}  // namespace stoker
