package fanwire;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.concurrent.ThreadLocalRandom;
import java.util.function.Function;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.function.Executable;

/** Nodes in a domain of the test's own, which are closed after it. */
abstract class NodeFixture {
  static final Duration TIMEOUT = Duration.ofMinutes(1);

  private final long domain = ThreadLocalRandom.current().nextLong(1, 1L << 32);
  private final List<Node> nodes = new ArrayList<>();

  /** A publisher of "t" and its subscriber, on one node. */
  record Pair(Node node, Publisher out, Subscriber in) {}

  Node node(String reactor, String... namesAndValues) {
    Settings settings = Settings.defaults().set("domain", domain).set("reactor", reactor)
        .set("node-timeout", TIMEOUT).set("max-stall", "never").set("linger", "100ms");
    for (int i = 0; i < namesAndValues.length; i += 2) {
      settings = settings.set(namesAndValues[i], namesAndValues[i + 1]);
    }
    Node node = Node.open(settings);
    nodes.add(node);
    return node;
  }

  Pair pair(String reactor, String... namesAndValues) {
    Node node = node(reactor, namesAndValues);
    Pair pair = new Pair(node, node.publisher("t"), node.subscribe("t"));
    assertTrue(pair.out.awaitSubscribers(1, TIMEOUT));
    return pair;
  }

  @AfterEach
  void closeNodes() {
    nodes.forEach(Node::close);
  }

  static byte[] bytes(String text) {
    return text.getBytes(UTF_8);
  }

  static <T> List<T> receive(Subscriber in, int count, Function<Message, T> read) {
    List<T> received = new ArrayList<>();
    while (received.size() < count) {
      assertTrue(in.poll(message -> received.add(read.apply(message)), count - received.size(), TIMEOUT) > 0);
    }
    return received;
  }

  static void expect(Subscriber in, String... texts) {
    assertEquals(List.of(texts), receive(in, texts.length, Message::text));
  }

  /** Returns the message. */
  static String assertFails(FanwireException.Code code, Executable call) {
    FanwireException failure = assertThrows(FanwireException.class, call);
    assertEquals(code, failure.code(), failure.getMessage());
    return failure.getMessage();
  }

  static <T> Future<T> onAnotherThread(Callable<T> work) {
    FutureTask<T> task = new FutureTask<>(work);
    new Thread(task).start();
    return task;
  }
}
