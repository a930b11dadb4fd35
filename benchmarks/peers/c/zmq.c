// ZeroMQ: PAIR over ipc, or PUB and SUB over epgm for multicast. The variant is ZMQ_RATE in Mbit/s.
// Receives block, because the library's I/O thread needs the same core.
#include "link.h"

#include <zmq.h>

static void *context, *out, *in;
static size_t size;

static void set_option(void *socket, int name, int value) {
  MUST(zmq_setsockopt(socket, name, &value, sizeof value) == 0);
}

static void *open_socket(const struct options *o, int type) {
  void *socket = zmq_socket(context, type);
  set_option(socket, ZMQ_SNDHWM, 10000);
  set_option(socket, ZMQ_RCVHWM, type == ZMQ_SUB ? 0 : 10000);
  set_option(socket, ZMQ_SNDBUF, 4 << 20);
  set_option(socket, ZMQ_RCVBUF, 4 << 20);
  set_option(socket, ZMQ_SNDTIMEO, 3000);
  set_option(socket, ZMQ_RCVTIMEO, 1);
  if (type != ZMQ_PAIR) {
    set_option(socket, ZMQ_RATE, atoi(o->variant) * 1000);
    set_option(socket, ZMQ_RECOVERY_IVL, 2000);
  }
  if (type == ZMQ_PUB) set_option(socket, ZMQ_XPUB_NODROP, 1);
  if (type == ZMQ_SUB) MUST(zmq_setsockopt(socket, ZMQ_SUBSCRIBE, "", 0) == 0);
  return socket;
}

static void *open_multicast(const struct options *o, int type, int lane) {
  char endpoint[80];
  snprintf(endpoint, sizeof endpoint, "epgm://%s;239.77.0.%d:%d", o->local, 1 + 2 * lane, 7700 + lane);
  void *socket = open_socket(o, type);
  MUST((type == ZMQ_SUB ? zmq_bind : zmq_connect)(socket, endpoint) == 0);
  return socket;
}

const bool link_takes_any_load = false;

void link_open(const struct options *o) {
  context = zmq_ctx_new();
  size = o->size;
  if (same(o->transport, "ipc")) {
    out = in = open_socket(o, ZMQ_PAIR);
    MUST((o->out_lane == 0 ? zmq_connect : zmq_bind)(out, "ipc:///dev/shm/zmq") == 0);
    return;
  }
  if (o->sends) out = open_multicast(o, ZMQ_PUB, o->out_lane);
  if (o->receives) in = open_multicast(o, ZMQ_SUB, o->in_lane);
}

void link_send(const void *message) { MUST(zmq_send(out, message, size, 0) >= 0); }

void link_flush(void) {}

void link_poll(void) {
  char message[MAX_MESSAGE];
  if (zmq_recv(in, message, sizeof message, 0) > 0) on_message(message);
}
