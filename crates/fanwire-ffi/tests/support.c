#include "support.h"

#include <stdarg.h>

enum { MOST_TESTS = 64, LONGEST_TEST_S = 180 };

static struct {
  const char *name;
  void (*run)(void);
} tests[MOST_TESTS];
static int test_count;
const char *reactor;

void add_test(const char *name, void (*run)(void)) {
  REQUIRE(test_count < MOST_TESTS);
  tests[test_count].name = name;
  tests[test_count++].run = run;
}

fanwire_node *open_node(const char *name, ...) {
  fanwire_settings *settings;
  fanwire_node *node;
  char domain[16];
  snprintf(domain, sizeof domain, "%d", getpid());
  OK(fanwire_settings_new(&settings));
  OK(fanwire_settings_set(settings, "domain", domain));
  OK(fanwire_settings_set(settings, "reactor", reactor));
  OK(fanwire_settings_set(settings, "node-timeout", "1min"));
  va_list rest;
  va_start(rest, name);
  for (; name; name = va_arg(rest, const char *)) {
    OK(fanwire_settings_set(settings, name, va_arg(rest, const char *)));
  }
  va_end(rest);
  OK(fanwire_node_open(settings, &node));
  OK(fanwire_settings_close(settings));
  return node;
}

struct pair open_pair(fanwire_node *node) {
  struct pair pair = {.node = node};
  OK(fanwire_subscribe(node, "t", &pair.in));
  OK(fanwire_publisher_open(node, "t", &pair.out));
  OK(fanwire_wait_for_subscribers(pair.out, 1, TIMEOUT));
  return pair;
}

void publish(fanwire_publisher *out, const char *text) {
  OK(fanwire_publish(out, text, strlen(text), TIMEOUT));
}

fanwire_event next_event(fanwire_subscriber *in) {
  fanwire_event event;
  do OK(fanwire_receive(in, TIMEOUT, &event));
  while (event.kind == FANWIRE_EVENT_START);
  return event;
}

void expect_message(fanwire_subscriber *in, const char *text) {
  fanwire_event event = next_event(in);
  REQUIRE(event.kind == FANWIRE_EVENT_MESSAGE && holds(event.data, event.size, text));
}

bool holds(const void *data, size_t size, const char *text) {
  return size == strlen(text) && memcmp(data, text, size) == 0;
}

void gather_text(void *context, const char *text) {
  strncat(context, text, 4095 - strlen(context));
}

static bool passes(void (*run)(void)) {
  int status;
  pid_t child = fork();
  if (child == 0) {
    alarm(LONGEST_TEST_S);
    run();
    _exit(0);
  }
  return waitpid(child, &status, 0) == child && status == 0;
}

// An argument selects the tests whose names contain it.
int main(int argc, char **argv) {
  static const char *const reactors[] = {"thread", "caller"};
  int ran = 0, failed = 0;
  for (int i = 0; i < test_count * 2; i++) {
    if (argc > 1 && !strstr(tests[i / 2].name, argv[1])) continue;
    reactor = reactors[i % 2];
    ran++;
    if (!passes(tests[i / 2].run)) {
      fprintf(stderr, "FAILED %s, with the reactor %s\n", tests[i / 2].name, reactor);
      failed++;
    }
  }
  printf("%d of %d C tests passed\n", ran - failed, ran);
  return failed > 0 || ran == 0;
}
