#include "index/index.h"

#ifndef _WIN32
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>
#endif
#if defined(__linux__)
#include <sys/vfs.h>
#elif defined(__APPLE__)
#include <sys/mount.h>
#endif

#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <ctime>

namespace stoker {

bool Index::is_local(const char* folder) {
#if defined(__linux__)
  // ext4, XFS, Btrfs, ZFS, F2FS, bcachefs, tmpfs and overlay.
  constexpr uint32_t kLocal[] = {0xEF53,     0x58465342, 0x9123683E, 0x2FC12FC1,
                                 0xF2F52010, 0xCA451A4E, 0x01021994, 0x794C7630};
  struct statfs system;
  return statfs(folder, &system) == 0 && std::count(std::begin(kLocal), std::end(kLocal), uint32_t(system.f_type));
#elif defined(__APPLE__)
  struct statfs system;
  return statfs(folder, &system) == 0 && system.f_flags & MNT_LOCAL;
#else
  return false;
#endif
}

#ifdef _WIN32
// No folder is local there, so no index is ever opened.
Index::Index(int, int, Digest secret, uint64_t) : slots_(), entries_(), process_(), hash_(secret) {}
Index::~Index() {}
Index::Search Index::find(Bytes, std::vector<uint8_t>&) { return {}; }
void Index::add(const Search&, Bytes, std::vector<uint8_t>&) {}
void Index::note(const Search&) {}
#else
namespace {

// Raise it when the meaning of any stored byte changes, that of the marks included.
constexpr uint64_t kVersion = 1;

// A slot is zero, or says where an entry is, how much to read, and enough of its key to pass over most others.
constexpr int kPlaceBits = 36, kSizeBits = 12, kTagShift = kPlaceBits + kSizeBits;
constexpr uint64_t kSizeUnit = 256, kLongestEntry = ((1 << kSizeBits) - 1) * kSizeUnit;
constexpr size_t kBucketSlots = 16, kBucketBytes = kBucketSlots * sizeof(uint64_t);

// An entry is its checksum, the number of its bytes, and those.
constexpr size_t kHead = sizeof(Digest) + sizeof(uint32_t);

// The table grows by levels, so that a few files touch a few pages. A key goes on to the next where its bucket is full.
constexpr uint64_t kFirstLevelBytes = 64 << 10, kGrowth = 8;
// The most of the limit that is for the table, and what is left for the entries that are on their way as the log fills.
constexpr uint64_t kTableShare = 16, kSpareShare = 64;

// Levels do not depend on the limit, which may differ between processes.
constexpr uint64_t level_at(int level) { return level ? kFirstLevelBytes + kGrowth * level_at(level - 1) : 0; }

// A full index takes no more, which for a dataset that is larger than it gives the most hits. It starts afresh at the
// first miss after this long, so that it does not stay full of files that are no longer read.
constexpr time_t kSecondsFull = 3 * 3600;

// After a longer wait for the disk, enough others are skipped to bring their mean down to the second of these.
constexpr std::chrono::microseconds kLongestWait{150}, kMeanWait{20};

}  // namespace

Index::Index(int slots, int entries, Digest secret, uint64_t limit)
    : slots_(slots), entries_(entries), process_(getpid()), hash_(secret) {
  limit = std::min(limit, uint64_t(1) << kPlaceBits);
  while (level_at(levels_ + 1) <= limit / kTableShare) ++levels_;
  log_limit_ = limit - level_at(levels_) - limit / kSpareShare;
#ifdef __linux__
  posix_fadvise(slots_, 0, 0, POSIX_FADV_RANDOM);
#endif
}

Index::~Index() {
  if (is_own()) close(slots_), close(entries_);
}

// A forked child shares the log's file position but not the lock, and may have given the descriptors to other files.
bool Index::is_own() const { return getpid() == process_; }

Index::Search Index::find(Bytes content, std::vector<uint8_t>& memory) {
  Search search{hash_({kVersion, 0}, content), {}, {}};
  std::optional<uint64_t> others_note;
  for (int level = 0; level < levels_ && !search.vacancy; ++level) {
    const uint64_t bucket_at = level_at(level) + search.key[0] * kBucketBytes % (level_at(level + 1) - level_at(level));
    uint64_t bucket[kBucketSlots] = {};
    if (!read_in_time(slots_, {reinterpret_cast<uint8_t*>(bucket), sizeof bucket}, bucket_at)) return {};
    for (size_t i = 0; i < kBucketSlots; ++i) {
      // Keys begin at different slots, so that two writers seldom take the same.
      const size_t at = (search.key[1] + i) % kBucketSlots;
      const uint64_t slot = bucket[at], slot_at = bucket_at + at * sizeof slot;
      const size_t size = (slot >> kPlaceBits) % (1 << kSizeBits) * kSizeUnit;
      if (slot && (slot ^ search.key[1]) >> kTagShift) {
        if (!size && !others_note) others_note = slot_at;
        continue;
      }
      if (size) {
        memory.assign(size, 0);
        if (!read_in_time(entries_, {memory.data(), size}, slot % (uint64_t(1) << kPlaceBits))) return {};
        if ((search.found = checked(search.key, memory)).size) return search;
      }
      search.was_seen |= slot != 0;
      if (!search.vacancy) search.vacancy = slot_at;
    }
  }
  if (!search.vacancy) search.vacancy = others_note;
  if (!has_room(search.vacancy.has_value())) search.vacancy.reset();
  return search;
}

// False if it is on a disk that is slower than decoding without it. It is then fetched for the next time.
// What lies past the file's end is left as it is.
bool Index::read_in_time(int file, Span<uint8_t> to, uint64_t place) {
  bool is_on_disk = false;
#ifdef RWF_NOWAIT
  const iovec whole{to.data, to.size};
  const ptrdiff_t at_once = preadv2(file, &whole, 1, off_t(place), RWF_NOWAIT);
  if (at_once == ptrdiff_t(to.size)) return true;
  // Only its first page may have been in memory.
  is_on_disk = at_once > 0 || (at_once < 0 && errno == EAGAIN);
  if (is_on_disk && waits_to_skip_ > 0) {
    --waits_to_skip_;
    posix_fadvise(file, off_t(place), to.size, POSIX_FADV_WILLNEED);
    return false;
  }
#endif
  const auto start = std::chrono::steady_clock::now();
  const ptrdiff_t count = pread(file, to.data, to.size, off_t(place));
  const auto wait = std::chrono::steady_clock::now() - start;
  if (is_on_disk && wait > kLongestWait) waits_to_skip_ = wait / kMeanWait;
  return count >= 0;
}

Bytes Index::checked(Digest key, const std::vector<uint8_t>& entry) const {
  Digest checksum;
  uint32_t size;
  std::memcpy(&checksum, entry.data(), sizeof checksum);
  std::memcpy(&size, entry.data() + sizeof checksum, sizeof size);
  const Bytes bytes{entry.data() + kHead, size};
  return size <= entry.size() - kHead && hash_(key, bytes) == checksum ? bytes : Bytes{};
}

bool Index::has_room(bool in_table) {
  struct stat log;
  if (has_failed_ || !levels_ || fstat(entries_, &log) != 0) return false;
  if (in_table && uint64_t(log.st_size) < log_limit_) return true;
  if (std::abs(std::time(nullptr) - log.st_mtime) > kSecondsFull && is_own())
    has_failed_ = ftruncate(entries_, kSecretBytes) != 0 || ftruncate(slots_, 0) != 0;
  return false;
}

void Index::add(const Search& search, Bytes bytes, std::vector<uint8_t>& memory) {
  if (kHead + bytes.size > kLongestEntry || !is_own()) return;
  const Digest checksum = hash_(search.key, bytes);
  const uint32_t size = uint32_t(bytes.size);
  memory.resize(kHead + size);
  std::memcpy(memory.data(), &checksum, sizeof checksum);
  std::memcpy(memory.data() + sizeof checksum, &size, sizeof size);
  std::copy(bytes.begin(), bytes.end(), memory.data() + kHead);
  off_t end = -1;
  if (const std::lock_guard<std::mutex> lock(appending_);
      write(entries_, memory.data(), memory.size()) == ptrdiff_t(memory.size()))
    end = lseek(entries_, 0, SEEK_CUR);
  const uint64_t units = round_up(memory.size(), kSizeUnit) / kSizeUnit;
  if (end < 0)
    has_failed_ = true;
  else
    fill_slot(search, units << kPlaceBits | (end - memory.size()));
}

// No entry has a size of nothing. The 1 is for a key whose tag is zero.
void Index::note(const Search& search) {
  if (is_own()) fill_slot(search, 1);
}

void Index::fill_slot(const Search& search, uint64_t size_and_place) {
  const uint64_t slot = search.key[1] >> kTagShift << kTagShift | size_and_place;
  if (pwrite(slots_, &slot, sizeof slot, off_t(search.vacancy.value())) < 0) has_failed_ = true;
}
#endif

}  // namespace stoker
