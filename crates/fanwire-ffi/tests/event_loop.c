// After a call with a timeout of 0 is held back, an event loop must not sleep for ever.
#include "support.h"

enum { SOON_NS = 1000000, LARGE = 5 << 20 };

static void expect_to_come_back_soon(fanwire_node *node, fanwire_status status) {
  int descriptor;
  uint64_t timeout;
  REQUIRE(status == FANWIRE_TIMED_OUT);
  do OK(fanwire_node_prepare_wait(node, &descriptor, &timeout));
  while (timeout == 0);
  REQUIRE(timeout <= SOON_NS);
}

static uint32_t commit(void *context, void *data, size_t size) {
  (void)context, (void)data, (void)size;
  return FANWIRE_COMMIT_NOW;
}

TEST(an_event_loop_comes_back_to_a_claim_or_a_publish_that_was_held_back) {
  fanwire_node *node = open_node("max-stall", "never", NULL);
  fanwire_subscriber *stalled;
  fanwire_publisher *out;
  fanwire_status status;
  static char data[8000];
  OK(fanwire_subscribe(open_node("reactor", "thread", NULL), "t", &stalled));
  OK(fanwire_publisher_open(node, "t", &out));
  OK(fanwire_wait_for_subscribers(out, 1, TIMEOUT));
  while ((status = fanwire_claim(out, sizeof data, 0, commit, NULL)) == FANWIRE_OK) continue;
  expect_to_come_back_soon(node, status);
  while ((status = fanwire_publish(out, data, sizeof data, 0)) == FANWIRE_OK) continue;
  expect_to_come_back_soon(node, status);
}

TEST(an_event_loop_comes_back_to_a_write_that_was_held_back) {
  fanwire_node *node = open_node(NULL);
  fanwire_status status = FANWIRE_OK;
  // A map refuses writes while it looks for its members.
  for (char name[] = "a"; status == FANWIRE_OK; ++*name) {
    fanwire_map *map;
    OK(fanwire_map_open_with(node, name, 0, 0, &map));
    status = fanwire_map_set(map, "k", 1, "v", 1, 0);
  }
  expect_to_come_back_soon(node, status);
}

TEST(an_event_loop_comes_back_to_a_reply_that_was_held_back) {
  fanwire_node *server = open_node("reactor", "thread", NULL);
  fanwire_node *stalled = open_node("reactor", "caller", NULL);
  fanwire_responder *responder;
  fanwire_request *requests[16];
  fanwire_status status = FANWIRE_OK;
  static char data[LARGE];
  OK(fanwire_responder_open(server, "ask", &responder));
  for (int i = 0; i < 16; i++) {
    fanwire_replies *replies;
    fanwire_question question;
    OK(fanwire_node_ask(stalled, "ask", NULL, 0, TIMEOUT, &replies));
    do OK(fanwire_node_drive(stalled));
    while (fanwire_responder_next(responder, SOON_NS, &requests[i], &question) != FANWIRE_OK);
  }
  for (int i = 0; i < 16 && status == FANWIRE_OK; i++) status = fanwire_reply(requests[i], data, LARGE, 0);
  expect_to_come_back_soon(server, status);
}
