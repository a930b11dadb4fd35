// Prints COUNT messages that match a pattern.
#include <inttypes.h>

#include "check.h"

int main(int argc, char **argv) {
  if (argc != 3) {
    fputs("usage: subscribe PATTERN COUNT\n", stderr);
    return 2;
  }
  fanwire_node *node;
  fanwire_subscriber *subscriber;
  check(fanwire_node_open(NULL, &node));
  check(fanwire_subscribe(node, argv[1], &subscriber));
  fputs("ready\n", stderr);
  for (long left = atol(argv[2]); left > 0;) {
    fanwire_event event;
    check(fanwire_receive(subscriber, FANWIRE_FOREVER, &event));
    if (event.kind == FANWIRE_EVENT_MESSAGE) {
      printf("%s %.*s\n", event.topic, (int)event.size, (const char *)event.data);
      fflush(stdout);
      left--;
    } else if (event.kind == FANWIRE_EVENT_LOSS) {
      fprintf(stderr, "lost %" PRIu64 " to %" PRIu64 " of %s\n", event.seq, event.last, event.topic);
      return 1;
    } else if (event.kind == FANWIRE_EVENT_VANISHED) {
      fprintf(stderr, "the publisher of %s %s\n", event.topic, event.aborted ? "aborted" : "vanished");
      return 1;
    }
  }
  check(fanwire_subscriber_close(subscriber));
  check(fanwire_node_close(node));
}
