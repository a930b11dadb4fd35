// What the C tests share. Each test runs in a process of its own, which a failure ends.
#pragma once
#define _GNU_SOURCE
#include <fanwire.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define TIMEOUT UINT64_C(60000000000)

#define REQUIRE(condition)                                                   \
  do {                                                                       \
    if (!(condition)) {                                                      \
      fprintf(stderr, "%s:%d: not so: %s\n  last error: %s\n", __FILE__,     \
              __LINE__, #condition, fanwire_last_error());                   \
      _exit(1);                                                              \
    }                                                                        \
  } while (0)
#define OK(call) REQUIRE((call) == FANWIRE_OK)
#define FAILS(call, status, words) REQUIRE((call) == (status) && strstr(fanwire_last_error(), words))

void add_test(const char *name, void (*run)(void));

#define TEST(name)                                                               \
  static void name(void);                                                        \
  __attribute__((constructor)) static void add_##name(void) { add_test(#name, name); } \
  static void name(void)

// Each test runs once with each reactor.
extern const char *reactor;

// The arguments are names and values in turn, and then NULL.
fanwire_node *open_node(const char *name, ...);

// A publisher of "t" and its subscriber, on one node.
struct pair {
  fanwire_node *node;
  fanwire_publisher *out;
  fanwire_subscriber *in;
};
struct pair open_pair(fanwire_node *node);

void publish(fanwire_publisher *out, const char *text);
// Passes over starts.
fanwire_event next_event(fanwire_subscriber *in);
void expect_message(fanwire_subscriber *in, const char *text);
bool holds(const void *data, size_t size, const char *text);
// Appends to the 4096 bytes at `context`.
void gather_text(void *context, const char *text);
