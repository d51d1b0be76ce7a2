#include "files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <string>

#ifdef _WIN32
#ifndef NOMINMAX
#define NOMINMAX
#endif
#include <io.h>
#include <windows.h>
#else
#include <sys/mman.h>
#include <unistd.h>
#endif

#include "jpeg/stream.h"

namespace stoker {
namespace {

// Descriptors take half the system calls that the C library's streams do.
class File {
 public:
  explicit File(const char* path) {
#ifdef _WIN32
    // Python gives names in UTF-8, and open would take them to be in the machine's code page.
    const int length = MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, nullptr, 0);
    std::wstring wide(length, L'\0');
    MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, wide.data(), length);
    descriptor_ = _wopen(wide.c_str(), _O_RDONLY | _O_BINARY | _O_NOINHERIT);
#else
    // Opening a pipe in the usual way would wait for a writer.
    descriptor_ = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
#endif
  }
  File(const File&) = delete;
  ~File() {
    if (descriptor_ >= 0) close(descriptor_);
  }

  size_t size() const {
    struct stat status;
    return descriptor_ >= 0 && fstat(descriptor_, &status) == 0 ? size_t(status.st_size) : 0;
  }

  bool fill(Span<uint8_t> to) {
    while (to.size) {
      const ptrdiff_t count = read(descriptor_, to.data, unsigned(to.size));
      if (count <= 0) return false;
      to = to.from(count);
    }
    return true;
  }

 private:
  int descriptor_;
};

}  // namespace

void Files::reset(size_t budget) {
  held_.clear();
  budget_ = budget;
  used_ = 0;
}

uint8_t* Files::room_for(size_t size) {
  if (!used_) {
    const size_t wanted = std::max(budget_, size);
    uint8_t* const memory = memory_.reserve(wanted);
#ifdef MADV_HUGEPAGE
    // Each epoch's new threads would otherwise fault it in again, a small page at a time.
    constexpr size_t kHuge = 2 << 20;
    const size_t skipped = -reinterpret_cast<uintptr_t>(memory) % kHuge;
    if (wanted > advised_ && wanted >= 2 * kHuge)
      madvise(memory + skipped, (advised_ = wanted) - skipped, MADV_HUGEPAGE);
#endif
    return memory;
  }
  return used_ + size <= budget_ ? memory_.data() + used_ : nullptr;
}

bool Files::read(const char* path) {
  File file(path);
  const size_t size = file.size();
  if (!size || size > Stream::kLongest) return copy({});
  uint8_t* to = room_for(size);
  if (!to) return false;
  if (!file.fill({to, size})) return copy({});
  held_.push_back({to, size});
  used_ += size;
  return true;
}

bool Files::copy(Bytes content) {
  uint8_t* to = content.size ? room_for(content.size) : nullptr;
  if (content.size && !to) return false;
  std::copy(content.begin(), content.end(), to);
  held_.push_back({to, content.size});
  used_ += content.size;
  return true;
}

}  // namespace stoker
