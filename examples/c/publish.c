// Waits for one subscriber, publishes each argument, and closes.
#include <string.h>

#include "check.h"

int main(int argc, char **argv) {
  if (argc < 3) {
    fputs("usage: publish TOPIC MESSAGE...\n", stderr);
    return 2;
  }
  fanwire_node *node;
  fanwire_publisher *publisher;
  check(fanwire_node_open(NULL, &node));
  check(fanwire_publisher_open(node, argv[1], &publisher));
  check(fanwire_wait_for_subscribers(publisher, 1, FANWIRE_FOREVER));
  for (int i = 2; i < argc; i++) {
    check(fanwire_publish(publisher, argv[i], strlen(argv[i]), FANWIRE_FOREVER));
  }
  check(fanwire_publisher_close(publisher));
  check(fanwire_node_close(node));
}
