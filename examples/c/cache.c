// A replicated cache: joins a map, sets some pairs, and prints it once it has COUNT entries.
#include <string.h>

#include "check.h"

static void print(void *context, const fanwire_entry *entry) {
  (void)context;
  printf("%.*s=%.*s\n", (int)entry->key_size, (const char *)entry->key, (int)entry->value_size,
         (const char *)entry->value);
}

static size_t count_entries(const fanwire_map *map) {
  fanwire_map_state state;
  check(fanwire_map_describe(map, &state));
  return state.entries;
}

static int usage(void) {
  fputs("usage: cache NAME [KEY=VALUE...] COUNT\n", stderr);
  return 2;
}

int main(int argc, char **argv) {
  if (argc < 3) return usage();
  for (int i = 2; i < argc - 1; i++) {
    if (!strchr(argv[i], '=')) return usage();
  }
  fanwire_node *node;
  fanwire_map *map;
  fanwire_watcher *watcher;
  check(fanwire_node_open(NULL, &node));
  check(fanwire_map_open(node, argv[1], FANWIRE_FOREVER, &map));
  fputs("ready\n", stderr);
  for (int i = 2; i < argc - 1; i++) {
    const char *value = strchr(argv[i], '=') + 1;
    check(fanwire_map_set(map, argv[i], strcspn(argv[i], "="), value, strlen(value), FANWIRE_FOREVER));
  }
  check(fanwire_watcher_open(map, &watcher));
  while (count_entries(map) < strtoul(argv[argc - 1], NULL, 10)) {
    check(fanwire_watcher_next(watcher, FANWIRE_FOREVER, NULL, NULL));
  }
  check(fanwire_map_entries(map, print, NULL));
  check(fanwire_watcher_close(watcher));
  check(fanwire_map_close(map));
  check(fanwire_node_close(node));
}
