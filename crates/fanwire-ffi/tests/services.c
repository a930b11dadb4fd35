// Requests, maps and views.
#include "support.h"

static void gather_reply(void *text, uint64_t source, const void *data, size_t size) {
  REQUIRE(source != 0);
  strncat(text, data, size);
}

// Answers "ping", and drops the next request.
static void *respond(void *responder) {
  for (int i = 0; i < 2; i++) {
    fanwire_request *request;
    fanwire_question question;
    OK(fanwire_responder_next(responder, TIMEOUT, &request, &question));
    REQUIRE(strcmp(question.topic, "ask.me") == 0 && question.time_left_ns > 0);
    if (holds(question.data, question.size, "ping")) {
      OK(fanwire_reply(request, "pong", 4, TIMEOUT));
      FAILS(fanwire_reply(request, "again", 5, TIMEOUT), FANWIRE_ARGUMENT, "only one");
    }
    OK(fanwire_request_close(request));
  }
  return NULL;
}

TEST(a_request_is_answered_dropped_or_unheard) {
  fanwire_node *server = open_node("reactor", "thread", NULL), *client = open_node(NULL);
  fanwire_responder *responder;
  fanwire_replies *replies;
  pthread_t thread;
  char text[16] = "";
  OK(fanwire_responder_open(server, "ask.*", &responder));
  REQUIRE(pthread_create(&thread, NULL, respond, responder) == 0);
  OK(fanwire_node_wait_for_responders(client, "ask.me", 1, TIMEOUT));
  OK(fanwire_node_request(client, "ask.me", "ping", 4, TIMEOUT, gather_reply, text));
  REQUIRE(strcmp(text, "pong") == 0);
  OK(fanwire_node_ask(client, "ask.me", NULL, 0, TIMEOUT, &replies));
  OK(fanwire_replies_wait(replies, TIMEOUT));
  REQUIRE(fanwire_replies_next(replies, gather_reply, text) == FANWIRE_NO_REPLY);
  OK(fanwire_replies_close(replies));
  FAILS(fanwire_node_request(client, "nobody", NULL, 0, TIMEOUT, gather_reply, text),
        FANWIRE_NO_RESPONDERS, "nobody");
  REQUIRE(pthread_join(thread, NULL) == 0);
}

static void gather_entry(void *text, const fanwire_entry *entry) {
  strncat(text, entry->key, entry->key_size);
  strncat(text, entry->value, entry->value_size);
}

static void gather_change(void *text, const fanwire_change *change) {
  if (change->kind == FANWIRE_CHANGE_STATUS) return;
  strcat(text, change->kind == FANWIRE_CHANGE_SET ? "+" : "-");
  gather_entry(text, &change->entry);
}

TEST(a_map_is_imported_and_followed) {
  fanwire_node *founder = open_node("reactor", "thread", NULL), *joiner = open_node(NULL);
  fanwire_map *first, *second;
  fanwire_watcher *watcher;
  fanwire_map_state state;
  char changes[64] = "", entries[64] = "";
  OK(fanwire_map_open(founder, "m", TIMEOUT, &first));
  OK(fanwire_map_set(first, "a", 1, "1", 1, TIMEOUT));
  OK(fanwire_map_open(joiner, "m", TIMEOUT, &second));
  OK(fanwire_map_wait_for_members(second, 2, TIMEOUT));
  OK(fanwire_watcher_open(second, &watcher));
  while (!*changes) OK(fanwire_watcher_next(watcher, TIMEOUT, gather_change, changes));
  OK(fanwire_map_set(first, "b", 1, "2", 1, TIMEOUT));
  OK(fanwire_map_remove(first, "a", 1, TIMEOUT));
  while (strlen(changes) < 8) OK(fanwire_watcher_next(watcher, TIMEOUT, gather_change, changes));
  REQUIRE(strcmp(changes, "+a1+b2-a") == 0);
  OK(fanwire_map_get(second, "a", 1, gather_entry, entries));
  OK(fanwire_map_get(second, "b", 1, gather_entry, entries));
  OK(fanwire_map_entries(second, gather_entry, entries));
  REQUIRE(strcmp(entries, "b2b2") == 0);
  OK(fanwire_map_wait_until_current(second, TIMEOUT));
  OK(fanwire_map_describe(second, &state));
  REQUIRE(state.status == FANWIRE_MAP_STATUS_CURRENT && state.entries == 1 && state.members == 2);
}

TEST(a_map_with_no_member_is_not_begun_by_one_who_only_joins) {
  fanwire_map *map;
  OK(fanwire_map_open_with(open_node(NULL), "m", FANWIRE_JOIN_ONLY, 0, &map));
  FAILS(fanwire_map_wait_until_current(map, TIMEOUT), FANWIRE_NO_MEMBERS, "no member");
}

static void keep_sole_member(void *id, const fanwire_view *view) {
  if (view->publisher_count == 1 && view->subscriber_count == 1) {
    REQUIRE(view->publishers[0] == view->subscribers[0] && view->number > 0);
    *(uint64_t *)id = view->publishers[0];
  }
}

TEST(a_view_names_a_topics_members) {
  struct pair pair = open_pair(open_node("reactor", "thread", NULL));
  fanwire_views *views;
  uint64_t id, member = 0;
  OK(fanwire_node_id(pair.node, &id));
  OK(fanwire_views_open(open_node(NULL), "t", &views));
  while (!member) OK(fanwire_views_next(views, TIMEOUT, keep_sole_member, &member));
  REQUIRE(member == id);
  OK(fanwire_views_close(views));
}
