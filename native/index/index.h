// A bounded map from a file's content to a few bytes, which threads and processes share through two files.
//
// `entries` is a log that is only appended to: each entry is a checksum and its bytes. `slots` is a hash table that
// says where to look in the log. Neither is trusted. An entry is copied out, and used only if its checksum, which
// covers the key too, is right. So nothing is locked between processes, and any fault or race is just a miss.
// The files are read and written rather than mapped, so that a full disk or a truncation raises no signal.
#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <vector>

#include "index/digest.h"

namespace stoker {

class Index {
 public:
  // The log begins with the secret, which whoever opens it writes.
  static constexpr size_t kSecretBytes = sizeof(Digest);

  // Takes over both descriptors, that of `entries` being opened to append. `limit` is in bytes, for both together.
  Index(int slots, int entries, Digest secret, uint64_t limit);
  Index(const Index&) = delete;
  ~Index();

  // Whether the folder is on a disk or in the memory of this machine.
  static bool is_local(const char* folder);

  struct Search {
    Digest key;
    // Empty if there is no sound entry. Then `vacancy` is the slot for a new one, if there is room.
    Bytes found;
    std::optional<uint64_t> vacancy;
    // Whether the file was noted or added before, most likely.
    bool was_seen = false;
  };

  // What is found lies in `memory`.
  Search find(Bytes content, std::vector<uint8_t>& memory);
  void add(const Search& search, Bytes bytes, std::vector<uint8_t>& memory);
  // Remembers only that the file was seen, until the table needs the slot.
  void note(const Search& search);

 private:
  bool is_own() const;
  bool read_in_time(int file, Span<uint8_t> to, uint64_t place);
  void fill_slot(const Search& search, uint64_t size_and_place);
  Bytes checked(Digest key, const std::vector<uint8_t>& entry) const;
  bool has_room(bool in_table);

  const int slots_, entries_;
  const long process_;
  const Hasher hash_;
  int levels_ = 0;
  uint64_t log_limit_ = 0;
  // Threads share the log's file position, which is how each learns where its entry went.
  std::mutex appending_;
  std::atomic<bool> has_failed_{false};
  std::atomic<int64_t> waits_to_skip_{0};
};

}  // namespace stoker
