// Adds up the CPU time that threads spend while they hold the GIL. benchmarks/gil.py preloads it.
//
// CPython signals one condition variable whenever it takes the GIL and another whenever it drops it, both under
// the GIL's own mutex. So this sees every handover, whichever library causes it, and needs no lock.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <time.h>

long held_nanoseconds, drops;
static pthread_cond_t *taken, *dropped;
static __thread pthread_cond_t* latest;
static __thread long since;

static long cpu_time(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec * 1000000000L + now.tv_nsec;
}

int pthread_cond_signal(pthread_cond_t* condition) {
  static int (*original)(pthread_cond_t*);
  if (!original) original = dlsym(RTLD_NEXT, "pthread_cond_signal");
  latest = condition;
  if (condition == taken) since = cpu_time();
  if (condition == dropped && since) {
    held_nanoseconds += cpu_time() - since;
    ++drops;
  }
  return original(condition);
}

// Call this without the GIL, and then the next with it.
void note_dropped(void) { dropped = latest; }
void note_taken(void) { taken = latest; }
