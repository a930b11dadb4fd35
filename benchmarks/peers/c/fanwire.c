// Fanwire's C library, one call a message.
// Variants: thread (default settings), spin (the harness drives the node), and +x4 (four threads).
#include "link.h"

#include <fanwire.h>

static const uint64_t PATIENCE_NS = 10000000000;
static fanwire_node *node;
static fanwire_publisher *out[MAX_THREADS];
static fanwire_subscriber *in;
static size_t size;
static uint64_t wait_ns;

const bool link_takes_any_load = true;

static void check(fanwire_status status) {
  if (status != FANWIRE_OK) {
    fprintf(stderr, "%s\n", fanwire_last_error());
    exit(1);
  }
}

void link_open(const struct options *o) {
  fanwire_settings *settings;
  check(fanwire_settings_new(&settings));
  check(fanwire_settings_set(settings, "interface", o->local));
  check(fanwire_settings_set(settings, "transport", same(o->transport, "ipc") ? "shm" : o->transport));
  if (!o->sleeps) {
    check(fanwire_settings_set(settings, "reactor", "caller"));
    check(fanwire_settings_set(settings, "idle", "spin"));
  }
  check(fanwire_node_open(settings, &node));
  size = o->size;
  wait_ns = o->sleeps ? 250000000 : 0;
  char topic[32];
  snprintf(topic, sizeof topic, "lane.%d.*", o->in_lane);
  if (o->receives) check(fanwire_subscribe(node, topic, &in));
  for (int i = 0; o->sends && i < o->threads; i++) {
    snprintf(topic, sizeof topic, "lane.%d.%d", o->out_lane, i);
    check(fanwire_publisher_open(node, topic, &out[i]));
    check(fanwire_wait_for_subscribers(out[i], 1, PATIENCE_NS));
  }
}

// In a round trip, where both halves receive, nothing more follows a message.
void link_send(const void *message) {
  if (in) check(fanwire_publish(out[0], message, size, PATIENCE_NS));
  else check(fanwire_publish_more(out[((const struct header *)message)->stream], message, size, PATIENCE_NS));
}

void link_flush(void) {
  if (!in) check(fanwire_flush(out[0]));
}

static void on_event(void *context, const fanwire_event *event) {
  (void)context;
  if (event->kind == FANWIRE_EVENT_MESSAGE) on_message(event->data);
}

void link_poll(void) { check(fanwire_poll(in, 1024, wait_ns, on_event, NULL, NULL)); }
