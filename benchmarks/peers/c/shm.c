// Shared memory between two processes.
// Variants: line (one mailbox whose flag shares a cache line with the message; ping-pong only),
// ring (SPSC ring, published after every message), batch (the ring, published every 16 KiB).
#include "link.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

enum { RING_BYTES = 1 << 20, BATCH_BYTES = 1 << 14 };

static struct lane {
  _Alignas(128) _Atomic uint64_t read;
  _Alignas(128) _Atomic uint64_t written;
  char mailbox[MAX_MESSAGE];
  _Alignas(128) char ring[RING_BYTES];
} *out, *in;
static size_t size, slots, batch, write_at, read_at;
static uint64_t written, published, limit, consumed;
static bool line;

const bool link_takes_any_load = false;

void link_open(const struct options *o) {
  int fd = shm_open("/floor", O_RDWR | O_CREAT, 0600);
  MUST(fd >= 0 && ftruncate(fd, 2 * sizeof *out) == 0);
  struct lane *lanes = mmap(NULL, 2 * sizeof *out, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, fd, 0);
  MUST(lanes != MAP_FAILED);
  out = lanes + o->out_lane;
  in = lanes + o->in_lane;
  size = o->size;
  slots = RING_BYTES / size;
  line = same(o->variant, "line");
  batch = same(o->variant, "batch") ? BATCH_BYTES / size : 1;
}

void link_send(const void *message) {
  if (line) {
    memcpy(out->mailbox, message, size);
  } else {
    for (uint64_t spins = 0; written == limit; spins++) {
      if (spins >> 33) exit(0); // the other end has finished
      limit = atomic_load_explicit(&out->read, memory_order_acquire) + slots;
    }
    memcpy(out->ring + write_at * size, message, size);
    if (++write_at == slots) write_at = 0;
  }
  if (++written - published >= batch) link_flush();
}

void link_flush(void) {
  if (published != written) atomic_store_explicit(&out->written, published = written, memory_order_release);
}

void link_poll(void) {
  uint64_t available = atomic_load_explicit(&in->written, memory_order_acquire);
  if (available == consumed) return;
  if (available - consumed > slots / 4) available = consumed + slots / 4;
  for (; consumed < available; consumed++) {
    on_message(line ? in->mailbox : in->ring + read_at * size);
    if (++read_at == slots) read_at = 0;
  }
  if (!line) atomic_store_explicit(&in->read, consumed, memory_order_release);
}
