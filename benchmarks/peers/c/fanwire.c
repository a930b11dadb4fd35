// Fanwire's C library, with a node that the harness drives.
#include "link.h"

#include <fanwire.h>

static const uint64_t PATIENCE_NS = 10000000000;
static fanwire_node *node;
static fanwire_publisher *out;
static fanwire_subscriber *in;
static size_t size;

static void check(fanwire_status status) {
  if (status != FANWIRE_OK) {
    fprintf(stderr, "%s\n", fanwire_last_error());
    exit(1);
  }
}

void link_open(const struct options *o) {
  static const char *const topics[] = {"lane.0", "lane.1"};
  fanwire_settings *settings;
  check(fanwire_settings_new(&settings));
  check(fanwire_settings_set(settings, "interface", o->local));
  check(fanwire_settings_set(settings, "transport", same(o->transport, "ipc") ? "shm" : o->transport));
  check(fanwire_settings_set(settings, "reactor", "caller"));
  check(fanwire_settings_set(settings, "idle", "spin"));
  check(fanwire_node_open(settings, &node));
  size = o->size;
  if (o->receives) check(fanwire_subscribe(node, topics[o->in_lane], &in));
  if (o->sends) {
    check(fanwire_publisher_open(node, topics[o->out_lane], &out));
    check(fanwire_wait_for_subscribers(out, 1, PATIENCE_NS));
  }
}

// In a round trip, where both halves receive, nothing more follows a message.
void link_send(const void *message) {
  check((in ? fanwire_publish : fanwire_publish_more)(out, message, size, PATIENCE_NS));
}

void link_flush(void) {
  if (!in) check(fanwire_flush(out));
}

static void on_event(void *context, const fanwire_event *event) {
  (void)context;
  if (event->kind == FANWIRE_EVENT_MESSAGE) on_message(event->data);
}

void link_poll(void) { check(fanwire_poll(in, 1024, 0, on_event, NULL, NULL)); }
