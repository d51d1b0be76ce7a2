#include "index/digest.h"

namespace stoker {
namespace {

// SipHash-2-4 with 128 bits of output, over whole words.
class Sip {
 public:
  explicit Sip(Digest key)
      : v_{key[0] ^ 0x736f6d6570736575, key[1] ^ 0x646f72616e646f6d ^ 0xee, key[0] ^ 0x6c7967656e657261,
           key[1] ^ 0x7465646279746573} {}

  Sip& add(uint64_t word) {
    v_[3] ^= word;
    mix(2);
    v_[0] ^= word;
    bytes_ += 8;
    return *this;
  }

  Digest finish() {
    add(bytes_ << 56);
    v_[2] ^= 0xee;
    const uint64_t first = mix(4);
    v_[1] ^= 0xdd;
    return {first, mix(4)};
  }

 private:
  static uint64_t turned(uint64_t x, int by) { return x << by | x >> (64 - by); }

  uint64_t mix(int rounds) {
    auto& [a, b, c, d] = v_;
    while (rounds--) {
      a += b, b = turned(b, 13) ^ a, a = turned(a, 32);
      c += d, d = turned(d, 16) ^ c;
      a += d, d = turned(d, 21) ^ a;
      c += b, b = turned(b, 17) ^ c, c = turned(c, 32);
    }
    return a ^ b ^ c ^ d;
  }

  uint64_t v_[4], bytes_ = 0;
};

#ifdef __SIZEOF_INT128__
using Wide = unsigned __int128;

void add_product(Wide& sum, uint64_t a, uint64_t b) { sum += Wide(a) * b; }
Digest words_of(Wide sum) { return {uint64_t(sum), uint64_t(sum >> 64)}; }
#else
using Wide = Digest;

void add_product(Wide& sum, uint64_t a, uint64_t b) {
  const uint64_t a0 = uint32_t(a), a1 = a >> 32, b0 = uint32_t(b), b1 = b >> 32;
  const uint64_t middle = a1 * b0 + (a0 * b0 >> 32), low = a * b;
  sum[0] += low;
  sum[1] += a1 * b1 + (middle >> 32) + ((a0 * b1 + uint32_t(middle)) >> 32) + (sum[0] < low);
}
Digest words_of(Wide sum) { return sum; }
#endif

}  // namespace

Hasher::Hasher(Digest secret) : secret_(secret) {
  for (size_t i = 0; i < kChunkWords; ++i) keys_[i] = Sip(secret).add(i).finish()[0];
}

Digest Hasher::operator()(Digest context, Bytes bytes) const {
  Sip sip(secret_);
  sip.add(context[0]).add(context[1]).add(bytes.size);
  while (bytes.size) {
    const size_t size = std::min(bytes.size, sizeof keys_);
    Wide sum{};
    const auto add = [&](size_t pair, size_t count) {
      uint64_t words[2] = {};
      std::memcpy(words, bytes.data + 16 * pair, count);
      add_product(sum, words[0] + keys_[2 * pair], words[1] + keys_[2 * pair + 1]);
    };
    STOKER_UNROLL for (size_t pair = 0; pair < size / 16; ++pair) add(pair, 16);
    if (size % 16) add(size / 16, size % 16);
    for (const uint64_t word : words_of(sum)) sip.add(word);
    bytes = bytes.from(size);
  }
  return sip.finish();
}

}  // namespace stoker
