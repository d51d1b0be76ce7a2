#include "files.h"

#include <cstdio>
#include <string>

#ifdef _WIN32
#ifndef NOMINMAX
#define NOMINMAX
#endif
#include <windows.h>
#else
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>
#endif

#include "jpeg/stream.h"

namespace stoker {
namespace {

std::FILE* open_at_once(const char* path) {
#ifdef _WIN32
  // Python gives names in UTF-8, and fopen would take them to be in the machine's code page.
  const int length = MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, nullptr, 0);
  if (!length) return nullptr;
  std::wstring wide(length, L'\0');
  MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, wide.data(), length);
  return _wfopen(wide.c_str(), L"rb");
#else
  // Opening a pipe in the usual way would wait for a writer.
  const int descriptor = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  std::FILE* file = descriptor < 0 ? nullptr : fdopen(descriptor, "rb");
  if (!file && descriptor >= 0) close(descriptor);
  return file;
#endif
}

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
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(open_at_once(path), std::fclose);
  long size = 0;
  if (file && std::setvbuf(file.get(), nullptr, _IONBF, 0) == 0 && std::fseek(file.get(), 0, SEEK_END) == 0)
    size = std::ftell(file.get());
  if (size <= 0 || size_t(size) > Stream::kLongest) return copy({});
  uint8_t* to = room_for(size);
  if (!to) return false;
  std::rewind(file.get());
  if (std::fread(to, 1, size, file.get()) != size_t(size)) return copy({});
  held_.push_back({to, size_t(size)});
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
