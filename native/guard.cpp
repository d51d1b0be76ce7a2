#include "guard.h"

#include <atomic>

#ifndef _WIN32
#include <signal.h>
#include <sys/mman.h>
#endif

namespace stoker {

// Entries are reused and never freed, so the handler can walk them at any moment.
struct Guard::Entry {
  // A free entry has no size. `turn` counts its uses, so that half of one is not read with half of the next.
  std::atomic<uintptr_t> start{0}, size{0}, turn{0};
  std::atomic<bool> broken{false};
  Entry* next = nullptr;
};

namespace {

std::atomic<Guard::Entry*> entries{nullptr};

#ifdef _WIN32
// Windows does not let a mapped file be cut short.
void install() {}
bool is_unhandled() { return false; }
#else
struct sigaction earlier;

void on_fault(int signal, siginfo_t* fault, void*) {
  const bool sent = fault->si_code <= 0;
  for (Guard::Entry* entry = entries; entry && !sent; entry = entry->next) {
    const uintptr_t turn = entry->turn, size = entry->size, start = entry->start;
    if (reinterpret_cast<uintptr_t>(fault->si_addr) - start >= size || turn != entry->turn) continue;
    entry->broken = true;
    const int flags = MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS;
    if (mmap(reinterpret_cast<void*>(start), size, PROT_READ, flags, -1, 0) != MAP_FAILED) return;
  }
  // A real fault happens again on returning.
  sigaction(signal, &earlier, nullptr);
  if (sent) raise(signal);
}

void install() {
  struct sigaction action = {};
  action.sa_sigaction = on_fault;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  sigaction(SIGBUS, &action, &earlier);
}

// Lightning puts back what Python takes each signal's handler to be, and Python does not know of this one.
bool is_unhandled() {
  struct sigaction now;
  return sigaction(SIGBUS, nullptr, &now) == 0 && now.sa_handler == SIG_DFL;
}
#endif

}  // namespace

Guard::Guard(uintptr_t start, size_t size) : entry_(entries) {
  if (!entry_ || is_unhandled()) install();
  while (entry_ && entry_->size) entry_ = entry_->next;
  if (!entry_) {
    entry_ = new Entry;
    entry_->next = entries;
    entries = entry_;
  }
  ++entry_->turn;
  entry_->broken = false;
  entry_->start = start;
  entry_->size = size;
}

Guard::~Guard() { entry_->size = 0; }

bool Guard::broken() const { return entry_->broken; }

}  // namespace stoker
