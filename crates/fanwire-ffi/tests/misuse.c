// Each mistake gives a status, and nothing crashes or hangs.
#include "support.h"

#include <sched.h>

TEST(bad_settings_are_refused_by_name_and_change_nothing) {
  fanwire_settings *settings;
  fanwire_node *node = (fanwire_node *)&node;
  char text[4096] = "";
  REQUIRE(setenv("FANWIRE_LINGER", "3s", 1) == 0);
  FAILS(fanwire_settings_load("/absent.toml", &settings), FANWIRE_SETTING, "absent.toml");
  OK(fanwire_settings_load(NULL, &settings));
  FAILS(fanwire_settings_set(settings, "lingre", "1s"), FANWIRE_SETTING, "did you mean linger");
  FAILS(fanwire_settings_set(settings, "linger", "long"), FANWIRE_SETTING, "linger");
  OK(fanwire_settings_get(settings, "linger", gather_text, text));
  REQUIRE(strcmp(text, "3s") == 0);
  OK(fanwire_settings_set(settings, "interface", "absent0"));
  FAILS(fanwire_node_open(settings, &node), FANWIRE_INTERFACE, "absent0");
  REQUIRE(node == NULL);
}

TEST(bad_arguments_are_refused) {
  struct pair pair = open_pair(open_node(NULL));
  fanwire_publisher *out;
  fanwire_subscriber *in;
  fanwire_subscription options = {.patterns = &(const char *){"t"}, .pattern_count = 1, .flags = 64};
  FAILS(fanwire_publisher_open(pair.node, "a.*", &out), FANWIRE_ARGUMENT, "not a topic");
  FAILS(fanwire_publisher_open(pair.node, "\xff", &out), FANWIRE_ARGUMENT, "UTF-8");
  FAILS(fanwire_publisher_open(pair.node, NULL, &out), FANWIRE_ARGUMENT, "`topic` is NULL");
  FAILS(fanwire_publisher_open(pair.node, "t", NULL), FANWIRE_ARGUMENT, "NULL");
  FAILS(fanwire_publisher_open(NULL, "t", &out), FANWIRE_ARGUMENT, "not a node");
  FAILS(fanwire_subscribe_with(pair.node, &options, &in), FANWIRE_ARGUMENT, "unknown flag");
  options.flags = 0;
  options.reserved[7] = 1;
  FAILS(fanwire_subscribe_with(pair.node, &options, &in), FANWIRE_ARGUMENT, "`reserved`");
  FAILS(fanwire_flush((fanwire_publisher *)pair.in), FANWIRE_ARGUMENT, "not a publisher");
  FAILS(fanwire_flush((fanwire_publisher *)&options), FANWIRE_ARGUMENT, "not a publisher");
  FAILS(fanwire_publish(pair.out, NULL, 1, 0), FANWIRE_ARGUMENT, "`data` is NULL");
  FAILS(fanwire_publish(pair.out, "x", -1, 0), FANWIRE_ARGUMENT, "negative");
  FAILS(fanwire_publish(pair.out, calloc(65, 1 << 20), 65 << 20, 0), FANWIRE_TOO_LARGE, "split");
  FAILS(fanwire_poll(pair.in, 1, 0, NULL, NULL, NULL), FANWIRE_ARGUMENT, "`on_event` is NULL");
  publish(pair.out, "unharmed");
  expect_message(pair.in, "unharmed");
}

TEST(a_closed_handle_stays_closed_when_others_are_opened) {
  struct pair old = open_pair(open_node(NULL));
  fanwire_event event;
  for (int twice = 0; twice < 2; twice++) {
    OK(fanwire_publisher_close(old.out));
    OK(fanwire_subscriber_close(old.in));
    OK(fanwire_node_close(old.node));
  }
  OK(fanwire_node_close(NULL));
  struct pair fresh = open_pair(open_node(NULL));
  FAILS(fanwire_publish(old.out, "x", 1, 0), FANWIRE_CLOSED, "publisher is closed");
  FAILS(fanwire_receive(old.in, 0, &event), FANWIRE_CLOSED, "subscriber is closed");
  FAILS(fanwire_node_drive(old.node), FANWIRE_CLOSED, "node is closed");
  publish(fresh.out, "fresh");
  expect_message(fresh.in, "fresh");
}

static void *receive_until_closed(void *in) {
  fanwire_event event;
  fanwire_status status;
  do status = fanwire_receive(in, FANWIRE_FOREVER, &event);
  while (status == FANWIRE_OK || status == FANWIRE_IN_USE);
  REQUIRE(status == FANWIRE_CLOSED);
  return NULL;
}

static void *publish_until_closed(void *out) {
  fanwire_status status;
  do status = fanwire_publish(out, "x", 1, FANWIRE_FOREVER);
  while (status == FANWIRE_OK);
  REQUIRE(status == FANWIRE_CLOSED);
  return NULL;
}

static pthread_t start_waiting_on(fanwire_subscriber *in) {
  pthread_t thread;
  fanwire_event event;
  REQUIRE(pthread_create(&thread, NULL, receive_until_closed, in) == 0);
  while (fanwire_receive(in, 0, &event) != FANWIRE_IN_USE) usleep(1000);
  return thread;
}

TEST(a_second_thread_is_refused_and_its_close_ends_the_wait) {
  struct pair pair = open_pair(open_node(NULL));
  pthread_t thread = start_waiting_on(pair.in);
  OK(fanwire_subscriber_close(pair.in));
  REQUIRE(pthread_join(thread, NULL) == 0);
}

TEST(closing_races_publishing_and_receiving) {
  for (int round = 0; round < 9; round++) {
    struct pair pair = open_pair(open_node("linger", "0", "max-stall", "100ms", NULL));
    pthread_t threads[2];
    publish(pair.out, "first");
    expect_message(pair.in, "first");
    REQUIRE(pthread_create(&threads[0], NULL, receive_until_closed, pair.in) == 0);
    REQUIRE(pthread_create(&threads[1], NULL, publish_until_closed, pair.out) == 0);
    for (int step = 0; step < 3; step++) {
      sched_yield();
      switch ((round + step) % 3) {
        case 0: OK(fanwire_node_close(pair.node)); break;
        case 1: OK(fanwire_publisher_close(pair.out)); break;
        default: OK(fanwire_subscriber_close(pair.in));
      }
    }
    for (int i = 0; i < 2; i++) REQUIRE(pthread_join(threads[i], NULL) == 0);
  }
}

static void close_everything(void *context, const fanwire_event *event) {
  struct pair *pair = context;
  if (event->kind != FANWIRE_EVENT_MESSAGE) return;
  FAILS(fanwire_poll(pair->in, 1, 0, close_everything, pair, NULL), FANWIRE_IN_USE, "callback");
  OK(fanwire_subscriber_close(pair->in));
  OK(fanwire_node_close(pair->node));
  REQUIRE(holds(event->data, event->size, "first"));
}

TEST(a_callback_may_close_its_subscriber_and_node) {
  struct pair pair = open_pair(open_node(NULL));
  fanwire_status status;
  OK(fanwire_publish_more(pair.out, "first", 5, TIMEOUT));
  publish(pair.out, "never seen");
  do status = fanwire_poll(pair.in, 8, TIMEOUT, close_everything, &pair, NULL);
  while (status == FANWIRE_OK);
  REQUIRE(status == FANWIRE_CLOSED);
}

// After this many calls, a thread enters a handle without atomic operations.
static void make_usual_thread(struct pair pair) {
  for (int i = 0; i < 2000; i++) {
    publish(pair.out, "usual");
    expect_message(pair.in, "usual");
  }
}

TEST(the_usual_threads_callback_may_close_its_subscriber) {
  struct pair pair = open_pair(open_node(NULL));
  fanwire_status status;
  make_usual_thread(pair);
  publish(pair.out, "first");
  do status = fanwire_poll(pair.in, 8, TIMEOUT, close_everything, &pair, NULL);
  while (status == FANWIRE_OK);
  REQUIRE(status == FANWIRE_CLOSED);
}

TEST(the_usual_thread_may_fork_and_then_hand_its_subscriber_over) {
  struct pair pair = open_pair(open_node(NULL));
  fanwire_event event;
  int status;
  make_usual_thread(pair);
  pid_t child = fork();
  if (child == 0) {
    FAILS(fanwire_publish(pair.out, "x", 1, TIMEOUT), FANWIRE_FORKED, "fork");
    FAILS(fanwire_receive(pair.in, 0, &event), FANWIRE_FORKED, "fork");
    OK(fanwire_publisher_close(pair.out));
    OK(fanwire_subscriber_close(pair.in));
    REQUIRE(fanwire_flush(pair.out) == FANWIRE_CLOSED);
    _exit(0);
  }
  REQUIRE(waitpid(child, &status, 0) == child && status == 0);
  make_usual_thread(pair);
  pthread_t thread = start_waiting_on(pair.in);
  OK(fanwire_subscriber_close(pair.in));
  REQUIRE(pthread_join(thread, NULL) == 0);
}

static uint32_t meddle(void *context, void *data, size_t size) {
  struct pair *pair = context;
  FAILS(fanwire_flush(pair->out), FANWIRE_IN_USE, "callback");
  FAILS(fanwire_node_close(pair->node), FANWIRE_IN_USE, "claim");
  OK(fanwire_publisher_close(pair->out));
  memset(data, 'm', size);
  return FANWIRE_COMMIT_NOW;
}

TEST(a_claims_function_cannot_deadlock_its_node) {
  struct pair pair = open_pair(open_node(NULL));
  OK(fanwire_claim(pair.out, 3, TIMEOUT, meddle, &pair));
  expect_message(pair.in, "mmm");
  REQUIRE(fanwire_flush(pair.out) == FANWIRE_CLOSED);
}

static uint32_t close_own_feed(void *feed, void *data, size_t *size) {
  OK(fanwire_feed_close(*(fanwire_feed **)feed));
  memset(data, 'f', *size);
  return FANWIRE_FED_MORE;
}

TEST(a_feed_may_close_itself) {
  struct pair pair = open_pair(open_node(NULL));
  fanwire_feed *feed;
  OK(fanwire_feed_open(pair.node, "t", 2, close_own_feed, &feed, &feed));
  OK(fanwire_feed_ready(feed));
  expect_message(pair.in, "ff");
  publish(pair.out, "after");
  expect_message(pair.in, "after");
}

TEST(a_forked_child_is_refused_and_leaves_its_parent_unharmed) {
  struct pair pair = open_pair(open_node(NULL));
  fanwire_subscriber *busy;
  fanwire_event event;
  int status;
  OK(fanwire_subscribe(pair.node, "quiet", &busy));
  pthread_t thread = start_waiting_on(busy);
  pid_t child = fork();
  if (child == 0) {
    FAILS(fanwire_publish(pair.out, "x", 1, TIMEOUT), FANWIRE_FORKED, "fork");
    FAILS(fanwire_receive(pair.in, TIMEOUT, &event), FANWIRE_FORKED, "fork");
    FAILS(fanwire_receive(busy, TIMEOUT, &event), FANWIRE_FORKED, "fork");
    FAILS(fanwire_node_drive(pair.node), FANWIRE_FORKED, "fork");
    OK(fanwire_publisher_close(pair.out));
    OK(fanwire_subscriber_close(pair.in));
    OK(fanwire_node_close(pair.node));
    pair = open_pair(open_node(NULL));
    publish(pair.out, "child");
    expect_message(pair.in, "child");
    _exit(0);
  }
  REQUIRE(waitpid(child, &status, 0) == child && status == 0);
  OK(fanwire_subscriber_close(busy));
  REQUIRE(pthread_join(thread, NULL) == 0);
  publish(pair.out, "parent");
  expect_message(pair.in, "parent");
}
