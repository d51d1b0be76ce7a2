// A keyed 128-bit hash that runs at the speed of memory.
//
// NH, as in VMAC, shrinks each 2 kB to 16 bytes, and SipHash-2-4 hashes those. Whoever does not know the secret
// cannot make two inputs collide with a chance above 2^-64.
#pragma once

#include <array>

#include "spans.h"

namespace stoker {

using Digest = std::array<uint64_t, 2>;

class Hasher {
 public:
  explicit Hasher(Digest secret);

  // Equal bytes under another `context` have an unrelated digest.
  Digest operator()(Digest context, Bytes bytes) const;

 private:
  static constexpr size_t kChunkWords = 256;

  Digest secret_;
  uint64_t keys_[kChunkWords];
};

}  // namespace stoker
