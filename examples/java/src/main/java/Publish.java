import fanwire.Node;
import fanwire.Publisher;
import java.nio.charset.StandardCharsets;
import java.time.temporal.ChronoUnit;

/** Waits for one subscriber, publishes each argument, and closes. */
public final class Publish {
  private Publish() {}

  public static void main(String[] args) {
    if (args.length < 2) {
      System.err.println("usage: publish TOPIC MESSAGE...");
      System.exit(2);
    }
    try (Node node = Node.open(); Publisher publisher = node.publisher(args[0])) {
      publisher.awaitSubscribers(1, ChronoUnit.FOREVER.getDuration());
      for (int i = 1; i < args.length; i++) {
        publisher.publish(args[i].getBytes(StandardCharsets.UTF_8));
      }
    }
  }
}
