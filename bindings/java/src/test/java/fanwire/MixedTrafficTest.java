package fanwire;

import static fanwire.FanwireException.Code.ARGUMENT;
import static fanwire.FanwireException.Code.CLOSED;
import static fanwire.FanwireException.Code.SETTING;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.time.Duration;
import java.util.List;
import java.util.concurrent.Future;
import org.junit.jupiter.api.Test;

/** Policies for topics, and patterns that change. */
final class MixedTrafficTest extends NodeFixture {
  @BothReactors
  void aPolicyAppliesToItsTopicAlone(String reactor) {
    Node node = node(reactor);
    Publisher kept = node.publisher("kept", Policy.empty().set("retain", 1));
    Publisher plain = node.publisher("plain");
    kept.publish(bytes("old"));
    kept.publish(bytes("new"));
    plain.publish(bytes("gone"));
    assertTrue(node.drain(TIMEOUT));

    expect(node.subscribe(Subscription.of("kept").history(10)), "new");
    Subscriber late = node.subscribe(Subscription.of("plain").history(10));
    assertTrue(plain.awaitSubscribers(1, TIMEOUT));
    plain.publish(bytes("live"));
    expect(late, "live");
  }

  @Test
  void aBadOrContradictingPolicyIsRefused() {
    Node node = node("thread");
    assertTrue(assertFails(SETTING, () -> Policy.empty().set("ttl", 1)).contains("a topic has no setting"));
    assertFails(SETTING, () -> Policy.empty().set("pace", "quick"));
    node.publisher("t", Policy.empty().set("max-stall", Duration.ofSeconds(2)));
    node.publisher("t", Policy.empty().set("max-stall", "2s"));
    String refusal = assertFails(SETTING, () -> node.publisher("t", Policy.empty().set("max-stall", "3s")));
    assertTrue(refusal.contains("3s") && refusal.contains("2s"), refusal);
  }

  @Test
  void aPatternIsAddedWhileAnotherThreadPolls() throws Exception {
    Node node = node("thread");
    Subscriber in = node.subscribe();
    Future<List<String>> received = onAnotherThread(() -> receive(in, 1, Message::text));
    Publisher out = node.publisher("a.b");
    in.addPatterns("a.*");
    assertTrue(out.awaitSubscribers(1, TIMEOUT));
    out.publish(bytes("heard"));
    assertEquals(List.of("heard"), received.get());
  }

  @BothReactors
  void aHandlerSwapsOnePatternForAnother(String reactor) {
    Pair pair = pair(reactor);
    Publisher other = pair.node().publisher("u");
    pair.out().publish(bytes("u"));
    List<Integer> removed = receive(pair.in(), 1, message -> {
      pair.in().addPatterns(message.text());
      return pair.in().removePatterns("t", "never.added");
    });
    assertEquals(List.of(1), removed);
    assertTrue(other.awaitSubscribers(1, TIMEOUT));
    pair.out().publish(bytes("unwanted"));
    other.publish(bytes("wanted"));
    expect(pair.in(), "wanted");

    assertFails(ARGUMENT, () -> pair.in().addPatterns("a..b"));
    pair.in().close();
    assertFails(CLOSED, () -> pair.in().addPatterns("t"));
  }
}
