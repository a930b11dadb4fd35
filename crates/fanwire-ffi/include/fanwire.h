// Fanwire: publish/subscribe messaging with no broker. The manual is docs/guide/c.md.
// Written by crates/fanwire-ffi/generate-header; edit the Rust source, not this file.
//
// - A pointer is NULL or valid for the call. A text is UTF-8 and ends with a NUL.
// - A callback must return: it may not throw, longjmp or end its thread. What it is given lasts
//   until it returns.
// - A handle is checked on each call, so one that is closed, in use or inherited gives a status.
//   Any thread may close it at any time, which ends a wait on it within 100 ms. Closing it again,
//   or closing NULL, does nothing.
// - Each call that returns a status can fail with FANWIRE_ARGUMENT, FANWIRE_CLOSED, FANWIRE_IN_USE,
//   FANWIRE_FORKED, FANWIRE_SYSTEM or FANWIRE_INTERNAL. One that opens a handle can also fail with
//   FANWIRE_LIMIT. Its comment names any other status.
// - Later releases may add values to an enum, fields in place of `reserved`, and fields at the end
//   of a struct that only callbacks are given. So zero a struct before filling it in, take any
//   negative status as a failure, and skip a kind that is unknown.

#ifndef FANWIRE_H
#define FANWIRE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// A timeout with no limit. Times are in nanoseconds, and a timeout of 0 never waits.
#define FANWIRE_FOREVER UINT64_MAX

// Where there is no member, fail with FANWIRE_NO_MEMBERS rather than begin the map here.
#define FANWIRE_JOIN_ONLY 1

// Never hold a publisher back; take loss events instead.
#define FANWIRE_PASSIVE 1

// Of the messages that are waiting on a stream, deliver only the newest, after a loss event.
#define FANWIRE_LATEST 2

// Deliver messages as they arrive, each once, while repair goes on.
#define FANWIRE_ARRIVAL_ORDER 4

// Begin with live messages, whatever the setting `history`.
#define FANWIRE_NO_HISTORY 8

// How a call ended. After a failure, `fanwire_last_error` has the cause and the remedy.
enum fanwire_status
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : int32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  // It succeeded.
  FANWIRE_OK = 0,
  // The time allowed has passed, which for a timeout of 0 means that it would have had to wait.
  FANWIRE_TIMED_OUT = -1,
  // The handle or its node has been closed.
  FANWIRE_CLOSED = -2,
  // A null pointer, a handle of another kind, a bad name, or options that cannot be combined.
  FANWIRE_ARGUMENT = -3,
  // A setting is misspelt, or has a value that cannot be used.
  FANWIRE_SETTING = -4,
  // The interface does not exist, or cannot do what the settings ask.
  FANWIRE_INTERFACE = -5,
  // The message is over the limit.
  FANWIRE_TOO_LARGE = -6,
  // There are as many of something as there can be.
  FANWIRE_LIMIT = -7,
  // Another thread is using the handle, or the call is not allowed inside this callback.
  FANWIRE_IN_USE = -8,
  // The handle was inherited through `fork`.
  FANWIRE_FORKED = -9,
  // The operating system refused something.
  FANWIRE_SYSTEM = -10,
  // A fault in Fanwire. Close the node.
  FANWIRE_INTERNAL = -11,
  // A request was not sent, as no responder was found.
  FANWIRE_NO_RESPONDERS = -12,
  // Every responder has dropped the request, gone, or already replied.
  FANWIRE_NO_REPLY = -13,
  // A map has no member, and this node was not to begin it.
  FANWIRE_NO_MEMBERS = -14,
  // This node has had to leave a map. The other members go on.
  FANWIRE_LEFT = -15,
  // Nobody was found, but the node's seeds or etcd have never answered.
  FANWIRE_DISCOVERY = -16,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum fanwire_status fanwire_status;
#else
typedef int32_t fanwire_status;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// How far a copy of a map can be relied on.
enum fanwire_map_status
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  // It has no entries yet, and writes wait.
  FANWIRE_MAP_STATUS_IMPORTING = 0,
  // As far as it knows, it lacks only the writes that are on their way.
  FANWIRE_MAP_STATUS_CURRENT = 1,
  // It lacks writes, has lost touch with at least half of the members, or could not look for them.
  FANWIRE_MAP_STATUS_STALE = 2,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum fanwire_map_status fanwire_map_status;
#else
typedef uint32_t fanwire_map_status;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// The steps in a watcher's view of a map. Applied in order to an empty map, they give a copy.
enum fanwire_change_kind
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  // A key has a value.
  FANWIRE_CHANGE_SET = 0,
  // A key that had a value has none.
  FANWIRE_CHANGE_REMOVED = 1,
  // The map's status has changed, or all of its entries have now been listed.
  FANWIRE_CHANGE_STATUS = 2,
  // The watcher fell too far behind. Its copy is to be emptied, as the entries are listed again.
  FANWIRE_CHANGE_RESET = 3,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum fanwire_change_kind fanwire_change_kind;
#else
typedef uint32_t fanwire_change_kind;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// A stream has one start. From there each number comes once and in order, as a message or inside
// a loss, until an end.
enum fanwire_event_kind
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  // A whole message.
  FANWIRE_EVENT_MESSAGE = 0,
  // A stream begins. `seq` is the first message that this subscription is owed.
  FANWIRE_EVENT_START = 1,
  // The messages from `seq` to `last` will never be delivered.
  FANWIRE_EVENT_LOSS = 2,
  // The publisher closed, and every message was delivered or reported lost.
  FANWIRE_EVENT_END = 3,
  // The stream was cut short. The publisher vanished, so it is unknown whether more messages
  // followed, or else it aborted, and the event's `aborted` is 1.
  FANWIRE_EVENT_VANISHED = 4,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum fanwire_event_kind fanwire_event_kind;
#else
typedef uint32_t fanwire_event_kind;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// What to do with a claimed message.
enum fanwire_commit
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  // Publish nothing.
  FANWIRE_COMMIT_NEVER = 0,
  // Publish it, as `fanwire_publish` does.
  FANWIRE_COMMIT_NOW = 1,
  // Publish it, as `fanwire_publish_more` does.
  FANWIRE_COMMIT_MORE = 2,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum fanwire_commit fanwire_commit;
#else
typedef uint32_t fanwire_commit;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// What a feed's function did.
enum fanwire_fed
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  // It has nothing to send after all.
  FANWIRE_FED_NOTHING = 0,
  // It wrote a message, and has no other until the feed is marked ready again.
  FANWIRE_FED_LAST = 1,
  // It wrote a message, and wants to be called again.
  FANWIRE_FED_MORE = 2,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum fanwire_fed fanwire_fed;
#else
typedef uint32_t fanwire_fed;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// A source of messages that is asked for each only when it can leave. Any thread may use it.
typedef struct fanwire_feed fanwire_feed;

// A copy of a map that every member can write to. Reads are local. Any thread may use it.
typedef struct fanwire_map fanwire_map;

// One participant, with its sockets and memory. A program needs only one, and any thread may
// use it.
typedef struct fanwire_node fanwire_node;

// Adds patterns to a live subscription, and removes them. Any thread may use it, also while the
// subscriber waits, and so may the subscriber's `on_event`.
typedef struct fanwire_patterns fanwire_patterns;

// How a node treats one topic. What it leaves out comes from the settings file's sections, or else
// from the node's settings.
typedef struct fanwire_policy fanwire_policy;

// Publishes to one topic, from one thread at a time.
typedef struct fanwire_publisher fanwire_publisher;

// The replies to one request, for one thread at a time.
typedef struct fanwire_replies fanwire_replies;

// A request that has been received. It can be kept, and answered later from any thread.
typedef struct fanwire_request fanwire_request;

// Receives requests, on one thread at a time.
typedef struct fanwire_responder fanwire_responder;

// The settings with which to open a node.
typedef struct fanwire_settings fanwire_settings;

// Receives the events of one subscription, on one thread at a time.
typedef struct fanwire_subscriber fanwire_subscriber;

// Yields a topic's present view and then each later one, to one thread at a time.
typedef struct fanwire_views fanwire_views;

// The changes to a map, for one thread at a time. It keeps the node a member.
typedef struct fanwire_watcher fanwire_watcher;

// Writes a message of up to `*size` bytes, leaves its length there, and returns a `fanwire_fed`.
typedef uint32_t (*fanwire_on_feed)(void *context, void *data, size_t *size);

// Is given a counter.
typedef void (*fanwire_on_counter)(void *context, const char *name, uint64_t value);

// Is given a text that lasts for the call.
typedef void (*fanwire_on_text)(void *context, const char *text);

// How one subscribing node is faring, as its publisher sees it.
typedef struct fanwire_subscriber_stats {
  // The subscribing node.
  uint64_t id;
  // Its own socket, as "ADDRESS:PORT".
  const char *address;
  // How the packets reach it, in words.
  const char *reception;
  // The packets, sent or waiting to be, from the oldest that it has not confirmed.
  uint64_t lag_packets;
  // Its requests for repair.
  uint64_t naks;
  // Those of them that were refused, as over the budget or for packets no longer held.
  uint64_t naks_refused;
  // The packets that it asked for, leaving out repeated requests.
  uint64_t requested_packets;
  // The packets sent again at its request.
  uint64_t repair_packets;
  // The time that its requests take to be answered.
  uint64_t round_trip_ns;
  // The time for which packets waited for its credit.
  uint64_t held_back_ns;
  // The times that it was left behind.
  uint64_t left_behind;
} fanwire_subscriber_stats;

// Is given one subscribing node's statistics.
typedef void (*fanwire_on_stats)(void *context, const struct fanwire_subscriber_stats *stats);

// Another node. Its texts come from the network, so escape them before showing them.
typedef struct fanwire_node_info {
  // Its id, which events give as their source.
  uint64_t id;
  // Its own socket, as "ADDRESS:PORT".
  const char *address;
  // "PROGRAM@HOST".
  const char *name;
  // Its process.
  uint32_t pid;
  // Its domain. A node of another domain is not asked for its lists.
  uint32_t domain;
  // What it publishes.
  const char *const *topics;
  // The length of `topics`.
  size_t topic_count;
  // What it subscribes to.
  const char *const *patterns;
  // The length of `patterns`.
  size_t pattern_count;
} fanwire_node_info;

// Is given another node.
typedef void (*fanwire_on_node)(void *context, const struct fanwire_node_info *info);

// A key and its value.
typedef struct fanwire_entry {
  // The key's bytes.
  const void *key;
  // The length of `key`.
  size_t key_size;
  // The value's bytes.
  const void *value;
  // The length of `value`.
  size_t value_size;
} fanwire_entry;

// Is given an entry.
typedef void (*fanwire_on_entry)(void *context, const struct fanwire_entry *entry);

// One copy of a map, at one moment.
typedef struct fanwire_map_state {
  // How far it can be relied on.
  fanwire_map_status status;
  // The keys that have a value.
  size_t entries;
  // The members that get its writes, itself included.
  size_t members;
  // Room for later releases.
  uint64_t reserved[4];
} fanwire_map_state;

// One step in a watcher's view of a map.
typedef struct fanwire_change {
  // What happened.
  fanwire_change_kind kind;
  // The key that was set or removed, and the value that was set.
  struct fanwire_entry entry;
  // The node that set or removed it.
  uint64_t writer;
  // For FANWIRE_CHANGE_STATUS.
  fanwire_map_status status;
} fanwire_change;

// Is given a change.
typedef void (*fanwire_on_change)(void *context, const struct fanwire_change *change);

// How a node's messages fared. Every subscriber has everything if the three counts are 0.
typedef struct fanwire_outcome {
  // The times that a subscriber was left behind.
  uint64_t left_behind;
  // The subscribing nodes that had not confirmed everything when the node stopped.
  uint64_t unconfirmed;
  // Messages that were accepted but still had no number when the time ran out.
  uint64_t discarded;
  // Room for later releases.
  uint64_t reserved[4];
} fanwire_outcome;

// Part of a message.
typedef struct fanwire_part {
  // The part's bytes.
  const void *data;
  // The length of `data`.
  size_t size;
} fanwire_part;

// Writes a message of `size` bytes, and returns a `fanwire_commit`.
typedef uint32_t (*fanwire_on_claim)(void *context, void *data, size_t size);

// Is given the bytes that a responder's node replied with.
typedef void (*fanwire_on_reply)(void *context, uint64_t source, const void *data, size_t size);

// What a request asks. Its pointers last until the request is closed.
typedef struct fanwire_question {
  // The topic that it was sent to.
  const char *topic;
  // The node that asks.
  uint64_t source;
  // The bytes that were sent.
  const void *data;
  // The length of `data`.
  size_t size;
  // How long the asker was sure to go on waiting, when this was received.
  uint64_t time_left_ns;
  // Room for later releases.
  uint64_t reserved[4];
} fanwire_question;

// What to subscribe to, and how. Zero is the default of each option.
typedef struct fanwire_subscription {
  // A message that matches several comes once. There may be none, until `fanwire_patterns_add`.
  const char *const *patterns;
  // The length of `patterns`.
  size_t pattern_count;
  // FANWIRE_PASSIVE, FANWIRE_LATEST, FANWIRE_ARRIVAL_ORDER and FANWIRE_NO_HISTORY.
  uint32_t flags;
  // The longest to wait for a gap, or FANWIRE_FOREVER. With 0 it is the setting `max-delay`.
  uint64_t max_delay_ns;
  // Begin each topic with up to this many retained messages. With 0 it is the setting `history`.
  uint64_t history;
  // Room for later options. It must be zero.
  uint64_t reserved[8];
} fanwire_subscription;

// One step in one publisher's stream on one topic.
typedef struct fanwire_event {
  // What happened.
  fanwire_event_kind kind;
  // The topic's name.
  const char *topic;
  // The publishing node.
  uint64_t source;
  // Counts from 1 for each source and topic. It is 0 at an end.
  uint64_t seq;
  // The last message of a loss; otherwise `seq`.
  uint64_t last;
  // A message's bytes, at any alignment; otherwise NULL.
  const void *data;
  // The length of `data`.
  size_t size;
  // 1 if a stream ended because its publisher stopped before its input was done; otherwise 0.
  uint64_t aborted;
  // Room for later releases.
  uint64_t reserved[1];
} fanwire_event;

// Is given an event that lasts for the call.
typedef void (*fanwire_on_event)(void *context, const struct fanwire_event *event);

// Who publishes a topic and who subscribes to it, at one point.
typedef struct fanwire_view {
  // Higher than that of the view before. With etcd it names the same members on every node.
  uint64_t number;
  // The publishing nodes, in order of id.
  const uint64_t *publishers;
  // The length of `publishers`.
  size_t publisher_count;
  // The subscribing nodes, in order of id.
  const uint64_t *subscribers;
  // The length of `subscribers`.
  size_t subscriber_count;
  // Views before this one may have been missed. This one is whole all the same.
  bool after_gap;
} fanwire_view;

// Is given a view.
typedef void (*fanwire_on_view)(void *context, const struct fanwire_view *view);

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The release of the library, such as "0.1.0".
const char *fanwire_version(void);

// The cause and remedy of this thread's last failure, valid until its next. It is never NULL.
const char *fanwire_last_error(void);

// Opens a feed of messages of up to `max_size` bytes. After each `fanwire_feed_ready`, `fill` is
// called as soon as the topic has a subscriber and a message could leave. It runs on the thread
// that drives the node, which waits for it. It must be quick and leave the node's handles alone.
// Errors: FANWIRE_TOO_LARGE, FANWIRE_SETTING.
fanwire_status fanwire_feed_open(struct fanwire_node *node,
                                 const char *topic,
                                 size_t max_size,
                                 fanwire_on_feed fill,
                                 void *context,
                                 struct fanwire_feed **feed);

// As `fanwire_feed_open`, with a policy as for `fanwire_publisher_open_with`.
// Errors: FANWIRE_TOO_LARGE, FANWIRE_SETTING.
fanwire_status fanwire_feed_open_with(struct fanwire_node *node,
                                      const char *topic,
                                      const struct fanwire_policy *policy,
                                      size_t max_size,
                                      fanwire_on_feed fill,
                                      void *context,
                                      struct fanwire_feed **feed);

// Says that there is something to send. It never waits for the pace. Do not hold a lock that the
// feed's function takes.
fanwire_status fanwire_feed_ready(struct fanwire_feed *feed);

// Stops and frees the feed. Its function is not called again and, unless this is called from a
// claim's or a feed's function, has returned.
fanwire_status fanwire_feed_close(struct fanwire_feed *feed);

// Gives `on_counter` each of the node's counters, such as "messages_lost".
fanwire_status fanwire_node_counters(const struct fanwire_node *node,
                                     fanwire_on_counter on_counter,
                                     void *context);

// Gives `on_notice` each unread sentence that a person should be told, such as that a subscriber
// was left behind.
fanwire_status fanwire_node_notices(struct fanwire_node *node,
                                    fanwire_on_text on_notice,
                                    void *context);

// Gives `on_stats` each node that subscribes to this one's topics.
fanwire_status fanwire_node_subscriber_stats(const struct fanwire_node *node,
                                             fanwire_on_stats on_stats,
                                             void *context);

// Asks the other nodes to announce themselves, listens for `listen_ns`, and gives `on_node` each.
fanwire_status fanwire_node_survey(struct fanwire_node *node,
                                   uint64_t listen_ns,
                                   fanwire_on_node on_node,
                                   void *context);

// Gives `on_clue` what the node can see of why nothing arrives for these patterns, the likeliest
// cause first. Call it while still subscribed. It takes up to about half a second.
fanwire_status fanwire_node_explain_silence(struct fanwire_node *node,
                                            const char *const *patterns,
                                            size_t pattern_count,
                                            fanwire_on_text on_clue,
                                            void *context);

// Joins a map, and waits until its entries have been imported from a member. If there is none,
// which takes about 250 ms to find out, the map begins here, empty.
// Errors: FANWIRE_TIMED_OUT, FANWIRE_LEFT.
fanwire_status fanwire_map_open(struct fanwire_node *node,
                                const char *name,
                                uint64_t timeout_ns,
                                struct fanwire_map **map);

// As `fanwire_map_open`, without waiting. `flags` is 0 or FANWIRE_JOIN_ONLY. A removed key is
// remembered for at least `tombstones_ns`, or with 0 for an hour.
fanwire_status fanwire_map_open_with(struct fanwire_node *node,
                                     const char *name,
                                     uint32_t flags,
                                     uint64_t tombstones_ns,
                                     struct fanwire_map **map);

// Gives `on_entry` a key's entry, if it has one.
// Errors: FANWIRE_NO_MEMBERS, FANWIRE_LEFT.
fanwire_status fanwire_map_get(const struct fanwire_map *map,
                               const void *key,
                               size_t key_size,
                               fanwire_on_entry on_entry,
                               void *context);

// Gives `on_entry` every entry of one moment, in order of key.
// Errors: FANWIRE_NO_MEMBERS, FANWIRE_LEFT.
fanwire_status fanwire_map_entries(const struct fanwire_map *map,
                                   fanwire_on_entry on_entry,
                                   void *context);

// Gives a key a value. It waits up to `timeout_ns` while the pace holds the node back.
// Errors: FANWIRE_TIMED_OUT, FANWIRE_TOO_LARGE, FANWIRE_LIMIT, FANWIRE_NO_MEMBERS, FANWIRE_LEFT.
fanwire_status fanwire_map_set(struct fanwire_map *map,
                               const void *key,
                               size_t key_size,
                               const void *value,
                               size_t value_size,
                               uint64_t timeout_ns);

// Removes a key. It waits as `fanwire_map_set` does.
// Errors: FANWIRE_TIMED_OUT, FANWIRE_TOO_LARGE, FANWIRE_LIMIT, FANWIRE_NO_MEMBERS, FANWIRE_LEFT.
fanwire_status fanwire_map_remove(struct fanwire_map *map,
                                  const void *key,
                                  size_t key_size,
                                  uint64_t timeout_ns);

// Describes this copy.
// Errors: FANWIRE_NO_MEMBERS, FANWIRE_LEFT.
fanwire_status fanwire_map_describe(const struct fanwire_map *map, struct fanwire_map_state *state);

// Waits until this copy is current.
// Errors: FANWIRE_TIMED_OUT, FANWIRE_NO_MEMBERS, FANWIRE_LEFT.
fanwire_status fanwire_map_wait_until_current(struct fanwire_map *map, uint64_t timeout_ns);

// Waits until the map has `count` members, this one included.
// Errors: FANWIRE_TIMED_OUT, FANWIRE_NO_MEMBERS, FANWIRE_LEFT.
fanwire_status fanwire_map_wait_for_members(struct fanwire_map *map,
                                            size_t count,
                                            uint64_t timeout_ns);

// Frees the handle. The node is a member until its last handle and watcher are closed.
fanwire_status fanwire_map_close(struct fanwire_map *map);

// Follows a map: every entry as a set, then its status, and from then on each change.
// Errors: FANWIRE_NO_MEMBERS, FANWIRE_LEFT.
fanwire_status fanwire_watcher_open(struct fanwire_map *map, struct fanwire_watcher **watcher);

// Waits up to `timeout_ns` for a change, and gives it to `on_change` unless that is NULL.
// Errors: FANWIRE_TIMED_OUT, FANWIRE_NO_MEMBERS, FANWIRE_LEFT.
fanwire_status fanwire_watcher_next(struct fanwire_watcher *watcher,
                                    uint64_t timeout_ns,
                                    fanwire_on_change on_change,
                                    void *context);

// Frees the watcher.
fanwire_status fanwire_watcher_close(struct fanwire_watcher *watcher);

// Opens a node. With NULL for `settings` they come from the environment. Unless they name a
// network, nothing leaves this host.
// Errors: FANWIRE_SETTING, FANWIRE_INTERFACE.
fanwire_status fanwire_node_open(const struct fanwire_settings *settings,
                                 struct fanwire_node **node);

// The node's id, which its subscribers see as the source of its messages.
fanwire_status fanwire_node_id(const struct fanwire_node *node, uint64_t *node_id);

// Gives a caller-driven node one duty cycle, without blocking, as polling and publishing do.
fanwire_status fanwire_node_drive(struct fanwire_node *node);

// For the application's own event loop, before each wait: a descriptor that becomes readable when
// there is something to do, and the longest to wait on it. Afterwards drive the node and poll its
// subscribers. The descriptor is always the same, and is the node's to close.
fanwire_status fanwire_node_prepare_wait(struct fanwire_node *node,
                                         int *descriptor,
                                         uint64_t *timeout_ns);

// Waits until everything published so far has been sent once.
// Errors: FANWIRE_TIMED_OUT.
fanwire_status fanwire_node_drain(struct fanwire_node *node, uint64_t timeout_ns);

// Stops the node as `fanwire_node_close` does, but within `limit_ns`, and says how its messages
// fared unless `outcome` is NULL. The handle stays open, for its counters and notices.
fanwire_status fanwire_node_shut_down(struct fanwire_node *node,
                                      uint64_t limit_ns,
                                      struct fanwire_outcome *outcome);

// As `fanwire_node_shut_down`, for a program that stops before its input is done. What has been
// published is still delivered, and the subscribers are then told that the node aborted. Of a
// close and an abort, the first decides that.
fanwire_status fanwire_node_abort(struct fanwire_node *node,
                                  uint64_t limit_ns,
                                  struct fanwire_outcome *outcome);

// Sends what has been published, waits until the subscribers have confirmed it or the setting
// `linger` has passed, and frees the handle. The node's subscribers then yield what they have
// queued. They and its other handles must still be closed, before or after.
fanwire_status fanwire_node_close(struct fanwire_node *node);

// Opens a handle to the subscriber's patterns. Once the subscriber is closed, a change gives
// FANWIRE_ARGUMENT.
fanwire_status fanwire_patterns_open(struct fanwire_subscriber *subscriber,
                                     struct fanwire_patterns **patterns);

// Adds those of the `count` patterns in `list` that the subscription lacks. Each topic that it did
// not match before begins with a start. A failure adds none.
// Errors: FANWIRE_LIMIT.
fanwire_status fanwire_patterns_add(struct fanwire_patterns *patterns,
                                    const char *const *list,
                                    size_t count);

// Removes the `count` patterns in `list`. How many of them the subscription had is left in
// `removed` unless that is NULL. The streams that no other pattern matches stop with no end, after
// the events that are already queued.
fanwire_status fanwire_patterns_remove(struct fanwire_patterns *patterns,
                                       const char *const *list,
                                       size_t count,
                                       size_t *removed);

// Frees the handle. The subscription keeps its patterns.
fanwire_status fanwire_patterns_close(struct fanwire_patterns *patterns);

// A policy that gives no setting yet.
fanwire_status fanwire_policy_new(struct fanwire_policy **policy);

// Sets "pace", "max-stall", "retain", "data-limit", "traffic-class" or "paced-by", as
// `fanwire_settings_set` does for a node. A failure changes nothing.
// Errors: FANWIRE_SETTING.
fanwire_status fanwire_policy_set(struct fanwire_policy *policy,
                                  const char *name,
                                  const char *value);

// Frees the policy. A topic that was given it has its own copy.
fanwire_status fanwire_policy_close(struct fanwire_policy *policy);

// Opens a publisher. The topic's stream lasts until the node closes, and publishers of the same
// topic share its numbering.
// Errors: FANWIRE_SETTING, if the settings contradict each other for this topic.
fanwire_status fanwire_publisher_open(struct fanwire_node *node,
                                      const char *topic,
                                      struct fanwire_publisher **publisher);

// As `fanwire_publisher_open`, with a policy unless that is NULL. A topic keeps the policy that it
// got from its first publisher or feed.
// Errors: FANWIRE_SETTING, if the policy contradicts itself, the node's or the topic's.
fanwire_status fanwire_publisher_open_with(struct fanwire_node *node,
                                           const char *topic,
                                           const struct fanwire_policy *policy,
                                           struct fanwire_publisher **publisher);

// Copies a message, which leaves at once. It waits up to `timeout_ns` while the pace holds the
// publisher back. A call that fails has published nothing.
// Errors: FANWIRE_TIMED_OUT, FANWIRE_TOO_LARGE.
fanwire_status fanwire_publish(struct fanwire_publisher *publisher,
                               const void *data,
                               size_t size,
                               uint64_t timeout_ns);

// As `fanwire_publish`, and says that more follows, so that messages can share datagrams. The
// message may wait for a full batch, a flush, a plain publish, or the node's next duty cycle.
// Errors: FANWIRE_TIMED_OUT, FANWIRE_TOO_LARGE.
fanwire_status fanwire_publish_more(struct fanwire_publisher *publisher,
                                    const void *data,
                                    size_t size,
                                    uint64_t timeout_ns);

// As `fanwire_publish`, for one message that is made of `count` parts, such as a header and a body.
// Errors: FANWIRE_TIMED_OUT, FANWIRE_TOO_LARGE.
fanwire_status fanwire_publish_parts(struct fanwire_publisher *publisher,
                                     const struct fanwire_part *parts,
                                     size_t count,
                                     uint64_t timeout_ns);

// Lends `fill` `size` zeroed bytes to write a message in, which saves a copy. The node waits for
// `fill`, so it must be quick and leave the node's handles alone.
// Errors: FANWIRE_TIMED_OUT, FANWIRE_TOO_LARGE.
fanwire_status fanwire_claim(struct fanwire_publisher *publisher,
                             size_t size,
                             uint64_t timeout_ns,
                             fanwire_on_claim fill,
                             void *context);

// As `fanwire_claim`, but a buffer in shared memory is not cleared, and may hold parts of this
// node's earlier messages. So on one host, a loan takes no longer for being large.
// Errors: FANWIRE_TIMED_OUT, FANWIRE_TOO_LARGE.
fanwire_status fanwire_loan(struct fanwire_publisher *publisher,
                            size_t size,
                            uint64_t timeout_ns,
                            fanwire_on_claim fill,
                            void *context);

// Lets everything that the publisher's node has published leave at once.
fanwire_status fanwire_flush(struct fanwire_publisher *publisher);

// How many subscriptions, on all nodes, are sure to get the next message.
fanwire_status fanwire_count_subscribers(struct fanwire_publisher *publisher, size_t *count);

// Waits until `count` subscriptions are sure to get the next message.
// Errors: FANWIRE_TIMED_OUT.
fanwire_status fanwire_wait_for_subscribers(struct fanwire_publisher *publisher,
                                            size_t count,
                                            uint64_t timeout_ns);

// Frees the publisher. What it has published is still delivered.
fanwire_status fanwire_publisher_close(struct fanwire_publisher *publisher);

// Sends a request to every responder of a topic, and gives `on_reply` the first reply. After
// FANWIRE_NO_RESPONDERS it was not sent; after FANWIRE_NO_REPLY or FANWIRE_TIMED_OUT it may have
// been acted on.
// Errors: those three, FANWIRE_TOO_LARGE, FANWIRE_LIMIT.
fanwire_status fanwire_node_request(struct fanwire_node *node,
                                    const char *topic,
                                    const void *data,
                                    size_t size,
                                    uint64_t timeout_ns,
                                    fanwire_on_reply on_reply,
                                    void *context);

// Starts a request without waiting. Every responder's reply comes through `replies`.
// Errors: FANWIRE_TOO_LARGE.
fanwire_status fanwire_node_ask(struct fanwire_node *node,
                                const char *topic,
                                const void *data,
                                size_t size,
                                uint64_t timeout_ns,
                                struct fanwire_replies **replies);

// Waits until the next request on a topic is sure to reach `count` responders.
// Errors: FANWIRE_TIMED_OUT, FANWIRE_LIMIT.
fanwire_status fanwire_node_wait_for_responders(struct fanwire_node *node,
                                                const char *topic,
                                                size_t count,
                                                uint64_t timeout_ns);

// Waits until `fanwire_replies_next` would not. If that times out, the request goes on.
// Errors: FANWIRE_TIMED_OUT.
fanwire_status fanwire_replies_wait(struct fanwire_replies *replies, uint64_t timeout_ns);

// Waits for the next reply. The end is FANWIRE_NO_REPLY if every responder has replied, dropped
// the request or gone, FANWIRE_TIMED_OUT if its time is up first, or FANWIRE_NO_RESPONDERS.
fanwire_status fanwire_replies_next(struct fanwire_replies *replies,
                                    fanwire_on_reply on_reply,
                                    void *context);

// Gives the request up, and frees the handle.
fanwire_status fanwire_replies_close(struct fanwire_replies *replies);

// Takes the requests on a topic or a pattern. Published messages do not reach it.
fanwire_status fanwire_responder_open(struct fanwire_node *node,
                                      const char *pattern,
                                      struct fanwire_responder **responder);

// Waits up to `timeout_ns` for a request, which must then be closed.
// Errors: FANWIRE_TIMED_OUT.
fanwire_status fanwire_responder_next(struct fanwire_responder *responder,
                                      uint64_t timeout_ns,
                                      struct fanwire_request **request,
                                      struct fanwire_question *question);

// Declines the requests that are waiting, and frees the responder.
fanwire_status fanwire_responder_close(struct fanwire_responder *responder);

// Sends the one reply, to the asker alone. It is no failure if the asker has given up.
// Errors: FANWIRE_TIMED_OUT, FANWIRE_TOO_LARGE.
fanwire_status fanwire_reply(struct fanwire_request *request,
                             const void *data,
                             size_t size,
                             uint64_t timeout_ns);

// Frees the request. If it has had no reply, the asker is told to expect none.
fanwire_status fanwire_request_close(struct fanwire_request *request);

// The defaults, whatever the environment says.
fanwire_status fanwire_settings_new(struct fanwire_settings **settings);

// The defaults, then the TOML `file` (if it is NULL, the one that FANWIRE_CONFIG names, if any),
// then the FANWIRE_* variables.
// Errors: FANWIRE_SETTING.
fanwire_status fanwire_settings_load(const char *file, struct fanwire_settings **settings);

// Sets one setting, such as "max-stall" to "2s". A failure changes nothing.
// Errors: FANWIRE_SETTING.
fanwire_status fanwire_settings_set(struct fanwire_settings *settings,
                                    const char *name,
                                    const char *value);

// Gives `on_value` a setting's value, if it has one.
// Errors: FANWIRE_SETTING.
fanwire_status fanwire_settings_get(const struct fanwire_settings *settings,
                                    const char *name,
                                    fanwire_on_text on_value,
                                    void *context);

// Frees the settings. A node that was opened with them has its own copy.
fanwire_status fanwire_settings_close(struct fanwire_settings *settings);

// Writes a random key for the setting `key-file` to a new file that only its owner can read. Its
// id, which is no secret, is left in `key_id` unless that is NULL.
fanwire_status fanwire_generate_key(const char *file, uint32_t *key_id);

// Subscribes to a topic, or to a pattern in which `*` stands for one part of a name and a final
// `**` for one or more.
fanwire_status fanwire_subscribe(struct fanwire_node *node,
                                 const char *pattern,
                                 struct fanwire_subscriber **subscriber);

// As `fanwire_subscribe`, with several patterns or with options.
fanwire_status fanwire_subscribe_with(struct fanwire_node *node,
                                      const struct fanwire_subscription *subscription,
                                      struct fanwire_subscriber **subscriber);

// Waits up to `timeout_ns` for one event. What it points to lasts until the next call on this
// subscriber, a close included.
// Errors: FANWIRE_TIMED_OUT.
fanwire_status fanwire_receive(struct fanwire_subscriber *subscriber,
                               uint64_t timeout_ns,
                               struct fanwire_event *event);

// Waits up to `timeout_ns` for an event, and then gives `on_event` those that are waiting, at
// most `limit` of them. Their number is left in `count` unless that is NULL; none is no failure.
// `on_event` may publish, and may close any handle.
fanwire_status fanwire_poll(struct fanwire_subscriber *subscriber,
                            size_t limit,
                            uint64_t timeout_ns,
                            fanwire_on_event on_event,
                            void *context,
                            size_t *count);

// Waits up to `timeout_ns` until one of the node's `handles` has something to receive, and leaves
// its index in `ready`. Each is a subscriber, a responder, replies or a watcher. It takes nothing,
// and names handles that stay ready in turn. It counts as a call on each subscriber, so the last
// event of each is no longer valid.
// Errors: FANWIRE_TIMED_OUT.
fanwire_status fanwire_node_wait_any(struct fanwire_node *node,
                                     void *const *handles,
                                     size_t count,
                                     uint64_t timeout_ns,
                                     size_t *ready);

// Unsubscribes, and frees the subscriber.
fanwire_status fanwire_subscriber_close(struct fanwire_subscriber *subscriber);

// Watches who publishes a topic and who subscribes to it. Watching makes this node neither.
fanwire_status fanwire_views_open(struct fanwire_node *node,
                                  const char *topic,
                                  struct fanwire_views **views);

// Waits up to `timeout_ns` for a view, and gives it to `on_view`.
// Errors: FANWIRE_TIMED_OUT.
fanwire_status fanwire_views_next(struct fanwire_views *views,
                                  uint64_t timeout_ns,
                                  fanwire_on_view on_view,
                                  void *context);

// Ends the watch, and frees the handle.
fanwire_status fanwire_views_close(struct fanwire_views *views);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* FANWIRE_H */
