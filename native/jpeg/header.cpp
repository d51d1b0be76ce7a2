// Section numbers are those of ITU-T T.81.
#include "jpeg/header.h"

#include <string_view>

namespace stoker {
namespace {

using namespace std::literals;

enum Marker {
  kBaseline = 0xC0,
  kExtended = 0xC1,
  kHuffman = 0xC4,
  kScan = 0xDA,
  kQuantisation = 0xDB,
  kRestart = 0xDD,
  kJfif = 0xE0,
  kExif = 0xE1,
  kAdobe = 0xEE,
  kLastApplication = 0xEF,
  kComment = 0xFE
};

int big16(Bytes bytes, size_t at) { return bytes[at] << 8 | bytes[at + 1]; }

std::string_view text(Bytes bytes) { return {reinterpret_cast<const char*>(bytes.data), bytes.size}; }

bool begins(Bytes bytes, std::string_view prefix) { return text(bytes).substr(0, prefix.size()) == prefix; }

// The orientation in a TIFF structure's first directory: 0 if it has none, and nothing if it is malformed.
std::optional<int> exif_orientation(Bytes tiff) {
  const bool big = begins(tiff, "MM\0*"sv);
  if (tiff.size < 8 || !(big || begins(tiff, "II*\0"sv))) return {};
  const auto number = [&](size_t at, int size) {
    uint64_t value = 0;
    for (int i = 0; i < size; ++i) value = value << 8 | tiff[at + (big ? i : size - 1 - i)];
    return value;
  };
  const uint64_t directory = number(4, 4);
  if (directory + 2 > tiff.size || directory + 2 + 12 * number(directory, 2) > tiff.size) return {};
  constexpr uint64_t kTypeSizes[] = {0, 1, 1, 2, 4, 8, 1, 1, 2, 4, 8, 4, 8, 4, 0, 0, 8, 8, 8};
  bool intact = true;
  int orientation = 0;
  for (size_t i = 0, entry = directory + 2; i < number(directory, 2); ++i, entry += 12) {
    const uint64_t type = number(entry + 2, 2), count = number(entry + 4, 4);
    const uint64_t size = type < std::size(kTypeSizes) ? kTypeSizes[type] * count : 0;
    // Pillow stops reading at a value that lies outside the data.
    intact &= size <= 4 || number(entry + 8, 4) + size <= tiff.size;
    if (number(entry, 2) != 0x0112) continue;
    if (type != 3 || count != 1 || !intact) return {};
    const int value = int(number(entry + 8, 2));
    orientation = value >= 1 && value <= 8 ? value : 1;
  }
  return orientation;
}

// Pillow obeys XMP's orientation where EXIF has none.
bool xmp_turns(std::string_view xmp) {
  constexpr auto kName = "tiff:Orientation"sv;
  for (size_t at = xmp.find(kName); at != xmp.npos; at = xmp.find(kName, at + 1)) {
    const auto value = xmp.substr(at + kName.size(), 3);
    if (value.find_first_of("2345678") != value.npos) return true;
  }
  return false;
}

class Parser {
 public:
  std::optional<Header> parse(Bytes file) {
    if (!begins(file, "\xFF\xD8"sv)) return {};
    header_.file = file;
    for (Bytes rest = file.from(2); rest.size >= 4 && rest[0] == 0xFF;) {
      const int marker = rest[1];
      const size_t length = big16(rest, 2);
      if (length < 2 || length + 2 > rest.size || !segment(marker, rest.from(4).first(length - 2))) return {};
      rest = rest.from(length + 2);
      header_.scan = rest;
      if (marker == kScan) return header_;
    }
    return {};
  }

 private:
  bool segment(int marker, Bytes body) {
    if (marker == kBaseline || marker == kExtended) return frame(body);
    if (marker == kHuffman) return huffman_tables(body);
    if (marker == kQuantisation) return quantisation_tables(body);
    if (marker == kScan) return scan(body) && is_ycbcr_or_grey() && (exif_orientation_ || !xmp_turns_);
    if (marker == kRestart && body.size == 2) header_.restart_interval = big16(body, 0);
    if (marker == kRestart) return body.size == 2;
    return marker == kComment || (marker >= kJfif && marker <= kLastApplication && application(marker, body));
  }

  // B.2.2
  bool frame(Bytes body) {
    if (header_.channels || body.size < 6 || body[0] != 8) return false;
    header_.height = big16(body, 1);
    header_.width = big16(body, 3);
    const int channels = header_.channels = body[5];
    if ((channels != 1 && channels != 3) || body.size != size_t(6 + 3 * channels)) return false;
    for (int c = 0; c < channels; ++c) {
      const int across = body[7 + 3 * c] >> 4, down = body[7 + 3 * c] & 15, most = c ? 1 : 2;
      if (across < 1 || across > most || down < 1 || down > most) return false;
      // A.2.2: a lone component's MCU is one block, whatever its factors.
      if (channels == 3) header_.components[c].across = across, header_.components[c].down = down;
    }
    frame_ = body.from(6);
    constexpr int kLongestSide = 65500;  // libjpeg's limit
    return std::min(header_.height, header_.width) > 0 && std::max(header_.height, header_.width) <= kLongestSide;
  }

  // B.2.3
  bool scan(Bytes body) {
    const int channels = header_.channels;
    if (!channels || body.size != size_t(4 + 2 * channels) || body[0] != channels) return false;
    for (int c = 0; c < channels; ++c) {
      const int dc = body[2 + 2 * c] >> 4, ac = body[2 + 2 * c] & 15, steps = frame_[3 * c + 2];
      if (body[1 + 2 * c] != frame_[3 * c] || dc > 3 || ac > 3 || steps > 3) return false;
      Component& component = header_.components[c];
      component.dc = huffman_[0][dc], component.ac = huffman_[1][ac], component.steps = steps_[steps];
      if (!component.dc.size || !component.ac.size || !component.steps.size) return false;
    }
    return text(body.from(1 + 2 * channels)) == "\x00\x3F\x00"sv;
  }

  // B.2.4.1
  bool quantisation_tables(Bytes body) {
    while (body.size) {
      const size_t size = body[0] >> 4 ? 128 : 64;
      if (body[0] & 0xEC || body.size <= size) return false;
      steps_[body[0] & 3] = body.from(1).first(size);
      body = body.from(1 + size);
    }
    return true;
  }

  // B.2.4.2
  bool huffman_tables(Bytes body) {
    while (body.size) {
      if (body.size < 17 || body[0] & 0xEC) return false;
      size_t symbols = 0;
      for (uint32_t length = 1, code = 0; length <= 16; ++length, code *= 2) {
        symbols += body[length];
        code += body[length];
        // The codes have to fit their length, and none may be all ones.
        if (code >= 1u << length) return false;
      }
      if (symbols > 256 || body.size < 17 + symbols) return false;
      const bool is_ac = body[0] >> 4;
      for (const uint8_t symbol : body.from(17).first(symbols)) {
        if (!is_ac && symbol > 15) return false;
      }
      huffman_[is_ac][body[0] & 3] = body.from(1).first(16 + symbols);
      body = body.from(17 + symbols);
    }
    return true;
  }

  bool application(int marker, Bytes body) {
    if (marker == kJfif && begins(body, "JFIF"sv)) return jfif_ = body.size >= 14 && body[4] == 0;
    if (marker == kAdobe && begins(body, "Adobe"sv)) {
      if (body.size >= 12) adobe_transform_ = body[11];
      return body.size >= 12;
    }
    if (marker == kExif && begins(body, "Exif\0\0"sv) && !has_exif_) {
      const std::optional<int> orientation = exif_orientation(body.from(6));
      has_exif_ = true;
      exif_orientation_ = orientation.value_or(0);
      header_.orientation = std::max(exif_orientation_, 1);
      return orientation.has_value();
    }
    if (marker == kExif && begins(body, "http://ns.adobe.com/xap/"sv)) xmp_turns_ |= xmp_turns(text(body));
    return true;
  }

  // As libjpeg decides it.
  bool is_ycbcr_or_grey() const {
    if (header_.channels == 1) return true;
    if (frame_[0] == frame_[3] || frame_[0] == frame_[6] || frame_[3] == frame_[6]) return false;
    if (jfif_) return true;
    return adobe_transform_ ? *adobe_transform_ == 1 : frame_[0] != 'R';
  }

  Header header_;
  Bytes frame_, steps_[4], huffman_[2][4];
  bool jfif_ = false, has_exif_ = false, xmp_turns_ = false;
  int exif_orientation_ = 0;
  std::optional<int> adobe_transform_;
};

}  // namespace

std::optional<Header> parse_header(Bytes file, uint64_t pixel_limit) {
  const std::optional<Header> header = Parser().parse(file);
  if (!header || uint64_t(header->width) * header->height > pixel_limit) return {};
  // A block takes at least two bits, so a small file cannot ask for a large picture's memory.
  return header->mcus() * header->blocks_per_mcu() <= 4 * header->scan.size ? header : std::nullopt;
}

}  // namespace stoker
