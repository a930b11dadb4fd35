// Publishing and subscribing.
#include "support.h"

#include <poll.h>

TEST(a_stream_has_a_start_its_messages_and_an_end) {
  fanwire_node *sender = open_node("reactor", "thread", NULL), *receiver = open_node(NULL);
  fanwire_publisher *out;
  fanwire_subscriber *in;
  fanwire_event event;
  uint64_t source;
  OK(fanwire_node_id(sender, &source));
  OK(fanwire_subscribe(receiver, "a.**", &in));
  OK(fanwire_publisher_open(sender, "a.b.c", &out));
  OK(fanwire_receive(in, TIMEOUT, &event));
  REQUIRE(event.kind == FANWIRE_EVENT_START && event.seq == 1 && !event.data);
  OK(fanwire_publish_more(out, "one", 3, TIMEOUT));
  OK(fanwire_publish_more(out, NULL, 0, TIMEOUT));
  OK(fanwire_flush(out));
  expect_message(in, "one");
  event = next_event(in);
  REQUIRE(event.size == 0 && event.seq == 2 && event.source == source);
  REQUIRE(strcmp(event.topic, "a.b.c") == 0);
  REQUIRE(fanwire_receive(in, 0, &event) == FANWIRE_TIMED_OUT);
  OK(fanwire_node_shut_down(sender, 1000000000, NULL));
  REQUIRE(next_event(in).kind == FANWIRE_EVENT_END);
}

TEST(an_abort_delivers_what_was_published_and_is_no_clean_end) {
  struct pair pair = open_pair(open_node(NULL));
  fanwire_outcome outcome = {1, 1, 1, {1}};
  publish(pair.out, "half");
  OK(fanwire_node_abort(pair.node, TIMEOUT, &outcome));
  REQUIRE(!outcome.left_behind && !outcome.unconfirmed && !outcome.discarded);
  expect_message(pair.in, "half");
  fanwire_event end = next_event(pair.in);
  REQUIRE(end.kind == FANWIRE_EVENT_VANISHED && end.aborted == 1);
}

static void find_published(void *published, const char *name, uint64_t value) {
  if (strcmp(name, "messages_published") == 0) *(uint64_t *)published = value;
}

TEST(a_stopped_node_gives_its_outcome_its_counters_and_what_is_queued) {
  struct pair pair = open_pair(open_node(NULL));
  fanwire_outcome outcome = {1, 1, 1, {1}};
  uint64_t published = 0;
  publish(pair.out, "last");
  OK(fanwire_node_drain(pair.node, TIMEOUT));
  OK(fanwire_node_shut_down(pair.node, TIMEOUT, &outcome));
  REQUIRE(!outcome.left_behind && !outcome.unconfirmed && !outcome.discarded && !outcome.reserved[0]);
  OK(fanwire_node_counters(pair.node, find_published, &published));
  REQUIRE(published == 1);
  OK(fanwire_node_close(pair.node));
  expect_message(pair.in, "last");
  FAILS(fanwire_publish(pair.out, "x", 1, 0), FANWIRE_CLOSED, "node is closed");
}

static uint32_t fill_claim(void *choice, void *data, size_t size) {
  REQUIRE(size == 2 && memcmp(data, "\0", 2) == 0);
  memcpy(data, "ok", 2);
  return *(uint32_t *)choice;
}

TEST(only_a_committed_claim_is_published) {
  struct pair pair = open_pair(open_node(NULL));
  uint32_t choices[] = {FANWIRE_COMMIT_NEVER, 77, FANWIRE_COMMIT_MORE, FANWIRE_COMMIT_NOW};
  for (int i = 0; i < 4; i++) OK(fanwire_claim(pair.out, 2, TIMEOUT, fill_claim, &choices[i]));
  publish(pair.out, "after");
  expect_message(pair.in, "ok");
  expect_message(pair.in, "ok");
  expect_message(pair.in, "after");
}

static uint32_t count_down(void *left, void *data, size_t *size) {
  *size = snprintf(data, *size, "%d", --*(int *)left);
  return *(int *)left > 0 ? FANWIRE_FED_MORE : FANWIRE_FED_LAST;
}

TEST(a_feed_is_asked_until_it_has_no_more) {
  struct pair pair = open_pair(open_node(NULL));
  fanwire_feed *feed;
  int left = 2;
  OK(fanwire_feed_open(pair.node, "t", 16, count_down, &left, &feed));
  OK(fanwire_feed_ready(feed));
  expect_message(pair.in, "1");
  expect_message(pair.in, "0");
  OK(fanwire_feed_close(feed));
  REQUIRE(left == 0 && fanwire_feed_ready(feed) == FANWIRE_CLOSED);
}

TEST(a_full_queue_holds_the_publisher_back_and_loses_nothing) {
  struct pair pair = open_pair(open_node("queue", "64KiB", "max-stall", "never", NULL));
  static char data[8000];
  uint64_t sent = 0;
  fanwire_status status;
  while ((status = fanwire_publish(pair.out, data, sizeof data, 150000000)) == FANWIRE_OK) sent++;
  REQUIRE(status == FANWIRE_TIMED_OUT);
  for (uint64_t seq = 1; seq <= sent; seq++) {
    fanwire_event event = next_event(pair.in);
    REQUIRE(event.kind == FANWIRE_EVENT_MESSAGE && event.seq == seq);
  }
}

TEST(history_and_conflation_are_options_of_a_subscription) {
  fanwire_node *node = open_node("retain", "10", NULL);
  struct pair pair = open_pair(node);
  const char *patterns[] = {"other", "t"};
  fanwire_subscription options = {.patterns = patterns, .pattern_count = 2, .flags = FANWIRE_LATEST};
  fanwire_subscriber *newest, *late;
  OK(fanwire_subscribe_with(node, &options, &newest));
  OK(fanwire_wait_for_subscribers(pair.out, 2, TIMEOUT));
  for (char text[] = "a"; *text <= 'c'; ++*text) {
    publish(pair.out, text);
    expect_message(pair.in, text);
  }
  options.flags = 0;
  options.history = 2;
  OK(fanwire_subscribe_with(node, &options, &late));
  expect_message(late, "b");
  expect_message(late, "c");
  fanwire_event loss = next_event(newest);
  REQUIRE(loss.kind == FANWIRE_EVENT_LOSS && loss.seq == 1 && loss.last == 2);
  expect_message(newest, "c");
}

static void count_messages(void *count, const fanwire_event *event) {
  *(int *)count += event->kind == FANWIRE_EVENT_MESSAGE;
}

TEST(a_node_fits_an_event_loop) {
  struct pair pair = open_pair(open_node(NULL));
  struct pollfd descriptor = {.events = POLLIN};
  for (int i = 0; i < 3; i++) publish(pair.out, "x");
  for (int received = 0; received < 3;) {
    uint64_t timeout;
    size_t count;
    OK(fanwire_node_prepare_wait(pair.node, &descriptor.fd, &timeout));
    REQUIRE(poll(&descriptor, 1, timeout == FANWIRE_FOREVER ? -1 : (int)(timeout / 1000000)) >= 0);
    OK(fanwire_node_drive(pair.node));
    OK(fanwire_poll(pair.in, 2, 0, count_messages, &received, &count));
    REQUIRE(count <= 2);
  }
}

static void gather_topics(void *text, const fanwire_node_info *peer) {
  for (size_t i = 0; i < peer->topic_count; i++) gather_text(text, peer->topics[i]);
  for (size_t i = 0; i < peer->pattern_count; i++) gather_text(text, peer->patterns[i]);
}

static void keep_id(void *id, const fanwire_subscriber_stats *stats) {
  *(uint64_t *)id = stats->id;
}

TEST(a_node_describes_others_and_explains_silence) {
  struct pair other = open_pair(open_node("reactor", "thread", NULL));
  fanwire_node *node = open_node(NULL);
  char text[4096] = "";
  uint64_t id, subscriber = 0;
  while (!*text) OK(fanwire_node_survey(node, 50000000, gather_topics, text));
  REQUIRE(strcmp(text, "tt") == 0);
  *text = 0;
  OK(fanwire_node_explain_silence(node, &(const char *){"absent"}, 1, gather_text, text));
  REQUIRE(*text);
  OK(fanwire_node_id(other.node, &id));
  OK(fanwire_node_subscriber_stats(other.node, keep_id, &subscriber));
  REQUIRE(subscriber == id);
}

TEST(a_generated_key_opens_a_node_and_is_never_overwritten) {
  char file[32];
  uint32_t id = 0;
  snprintf(file, sizeof file, "%s.key", reactor);
  OK(fanwire_generate_key(file, &id));
  FAILS(fanwire_generate_key(file, NULL), FANWIRE_SYSTEM, "never overwritten");
  struct pair pair = open_pair(open_node("key-file", file, NULL));
  REQUIRE(id != 0 && unlink(file) == 0);
  publish(pair.out, "secret");
  expect_message(pair.in, "secret");
}

static void expect_own_topic(void *count, const fanwire_event *event) {
  if (event->kind != FANWIRE_EVENT_MESSAGE) return;
  REQUIRE(holds(event->data, event->size, event->topic));
  ++*(int *)count;
}

TEST(each_polled_event_has_its_own_topic) {
  static const char *const topics[] = {"n.a", "n.b", "n.longer"};
  fanwire_node *node = open_node(NULL);
  fanwire_publisher *outs[3];
  fanwire_subscriber *in;
  OK(fanwire_subscribe(node, "n.*", &in));
  for (int i = 0; i < 3; i++) {
    OK(fanwire_publisher_open(node, topics[i], &outs[i]));
    OK(fanwire_wait_for_subscribers(outs[i], 1, TIMEOUT));
  }
  for (int i = 0; i < 900; i++) {
    int which = i / 3 % 3;
    OK(fanwire_publish_more(outs[which], topics[which], strlen(topics[which]), TIMEOUT));
  }
  OK(fanwire_flush(outs[0]));
  for (int count = 0; count < 900;) OK(fanwire_poll(in, 7, TIMEOUT, expect_own_topic, &count, NULL));
}
