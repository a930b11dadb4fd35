// Loans, messages in parts, and waiting on several handles.
#include "support.h"

enum { FRAME = 1 << 20 };

static uint32_t mark_both_ends(void *context, void *data, size_t size) {
  ((char *)data)[0] = ((char *)data)[size - 1] = *(char *)context;
  return FANWIRE_COMMIT_NOW;
}

TEST(a_loan_and_a_message_in_parts_arrive_whole) {
  struct pair pair = open_pair(open_node(NULL));
  for (char mark = 'a'; mark < 'e'; mark++) {
    OK(fanwire_loan(pair.out, FRAME, TIMEOUT, mark_both_ends, &mark));
    fanwire_event event = next_event(pair.in);
    const char *data = event.data;
    REQUIRE(event.size == FRAME && data[0] == mark && data[FRAME - 1] == mark);
  }
  fanwire_part parts[] = {{"head", 4}, {NULL, 0}, {"er", 2}};
  OK(fanwire_publish_parts(pair.out, parts, 3, TIMEOUT));
  expect_message(pair.in, "header");
  parts[1].size = 1;
  FAILS(fanwire_publish_parts(pair.out, parts, 3, TIMEOUT), FANWIRE_ARGUMENT, "NULL");
}

TEST(a_wait_names_the_handle_that_has_something) {
  fanwire_node *node = open_node(NULL);
  fanwire_subscriber *quiet;
  fanwire_responder *responder;
  fanwire_replies *replies;
  OK(fanwire_subscribe(node, "quiet", &quiet));
  OK(fanwire_responder_open(node, "q", &responder));
  size_t ready;
  void *handles[] = {quiet, responder, node};
  REQUIRE(fanwire_node_wait_any(node, handles, 2, 1000, &ready) == FANWIRE_TIMED_OUT);
  OK(fanwire_node_ask(node, "q", "?", 1, TIMEOUT, &replies));
  OK(fanwire_node_wait_any(node, handles, 2, TIMEOUT, &ready));
  REQUIRE(ready == 1);

  FAILS(fanwire_node_wait_any(node, handles, 3, 0, &ready), FANWIRE_ARGUMENT, "cannot be waited on");
  FAILS(fanwire_node_wait_any(open_node(NULL), handles, 1, 0, &ready), FANWIRE_ARGUMENT, "another node");
  OK(fanwire_subscriber_close(quiet));
  FAILS(fanwire_node_wait_any(node, handles, 2, 0, &ready), FANWIRE_CLOSED, "subscriber is closed");
}
