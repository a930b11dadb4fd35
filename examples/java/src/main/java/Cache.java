import fanwire.Node;
import fanwire.ReplicatedMap;
import fanwire.Watcher;
import java.time.Duration;
import java.util.List;

/** A replicated cache: joins a map, sets some pairs, and prints it once it has COUNT entries. */
public final class Cache {
  private Cache() {}

  public static void main(String[] args) {
    List<String> pairs = args.length < 2 ? null : List.of(args).subList(1, args.length - 1);
    if (pairs == null || !pairs.stream().allMatch(pair -> pair.contains("="))) {
      System.err.println("usage: cache NAME [KEY=VALUE...] COUNT");
      System.exit(2);
    }
    int count = Integer.parseInt(args[args.length - 1]);
    try (Node node = Node.open();
        ReplicatedMap cache = node.map(args[0], Duration.ofMinutes(1));
        Watcher changes = cache.watch()) {
      System.err.println("ready");
      for (String pair : pairs) {
        String[] parts = pair.split("=", 2);
        cache.put(parts[0], parts[1]);
      }
      while (cache.size() < count) {
        changes.next(Duration.ofMinutes(1));
      }
      cache.textEntries().forEach(entry -> System.out.println(entry.getKey() + "=" + entry.getValue()));
    }
  }
}
