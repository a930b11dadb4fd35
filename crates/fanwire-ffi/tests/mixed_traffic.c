// Policies for topics, and patterns that change.
#include "support.h"

static fanwire_policy *policy_of(const char *name, const char *value) {
  fanwire_policy *policy;
  OK(fanwire_policy_new(&policy));
  OK(fanwire_policy_set(policy, name, value));
  return policy;
}

static fanwire_subscriber *subscribe_with_history(fanwire_node *node, const char *pattern) {
  fanwire_subscription options = {.patterns = &pattern, .pattern_count = 1, .history = 10};
  fanwire_subscriber *in;
  OK(fanwire_subscribe_with(node, &options, &in));
  return in;
}

TEST(a_policy_applies_to_its_topic_alone) {
  fanwire_node *node = open_node("linger", "0", NULL);
  fanwire_policy *policy = policy_of("retain", "1");
  fanwire_publisher *kept, *plain;
  OK(fanwire_publisher_open_with(node, "kept", policy, &kept));
  OK(fanwire_policy_close(policy));
  OK(fanwire_publisher_open_with(node, "plain", NULL, &plain));
  publish(kept, "old");
  publish(kept, "new");
  publish(plain, "gone");
  OK(fanwire_node_drain(node, TIMEOUT));

  expect_message(subscribe_with_history(node, "kept"), "new");
  fanwire_event start;
  OK(fanwire_receive(subscribe_with_history(node, "plain"), TIMEOUT, &start));
  REQUIRE(start.kind == FANWIRE_EVENT_START && start.seq == 2);
}

static uint32_t fill_nothing(void *context, void *data, size_t *size) {
  (void)context, (void)data, (void)size;
  return FANWIRE_FED_NOTHING;
}

TEST(a_bad_or_contradicting_policy_is_refused) {
  fanwire_node *node = open_node(NULL);
  fanwire_policy *source = policy_of("pace", "source"), *fastest = policy_of("pace", "fastest");
  fanwire_publisher *out;
  fanwire_feed *feed;
  FAILS(fanwire_policy_set(source, "pace", "quick"), FANWIRE_SETTING, "slowest, fastest or source");
  FAILS(fanwire_policy_set(source, "ttl", "1"), FANWIRE_SETTING, "a topic has no setting");
  OK(fanwire_feed_open_with(node, "t", source, 8, fill_nothing, NULL, &feed));
  FAILS(fanwire_publisher_open_with(node, "t", fastest, &out), FANWIRE_SETTING, "has the pace source");
  REQUIRE(!out);
  OK(fanwire_publisher_open_with(node, "t", source, &out));
  OK(fanwire_policy_close(source));
  FAILS(fanwire_publisher_open_with(node, "u", source, &out), FANWIRE_CLOSED, "policy is closed");
}

static void add_the_named_topic(void *patterns, const fanwire_event *event) {
  if (event->kind != FANWIRE_EVENT_MESSAGE) return;
  REQUIRE(holds(event->data, event->size, "u"));
  OK(fanwire_patterns_add(patterns, &(const char *){"u"}, 1));
}

TEST(a_callback_adds_a_pattern_and_a_removed_one_stops) {
  struct pair pair = open_pair(open_node(NULL));
  fanwire_publisher *other;
  fanwire_patterns *patterns;
  OK(fanwire_publisher_open(pair.node, "u", &other));
  OK(fanwire_patterns_open(pair.in, &patterns));
  publish(pair.out, "u");
  for (int event = 0; event < 2; event++) {
    OK(fanwire_poll(pair.in, 1, TIMEOUT, add_the_named_topic, patterns, NULL));
  }
  OK(fanwire_wait_for_subscribers(other, 1, TIMEOUT));

  size_t removed;
  const char *list[] = {"t", "never.added"};
  OK(fanwire_patterns_remove(patterns, list, 2, &removed));
  REQUIRE(removed == 1);
  publish(pair.out, "unwanted");
  publish(other, "wanted");
  expect_message(pair.in, "wanted");

  FAILS(fanwire_patterns_add(patterns, &(const char *){"a..b"}, 1), FANWIRE_ARGUMENT, "empty part");
  FAILS(fanwire_patterns_add(patterns, NULL, 1), FANWIRE_ARGUMENT, "NULL");
  OK(fanwire_subscriber_close(pair.in));
  FAILS(fanwire_patterns_add(patterns, list, 1), FANWIRE_ARGUMENT, "subscription has ended");
  OK(fanwire_patterns_close(patterns));
}
