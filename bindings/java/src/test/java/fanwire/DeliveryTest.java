package fanwire;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.nio.ByteBuffer;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.concurrent.Future;
import java.util.logging.Logger;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

final class DeliveryTest extends NodeFixture {
  /** Writes each event down. */
  private static final class Journal implements Handler {
    final List<String> lines = new ArrayList<>();

    @Override
    public void onMessage(Message message) {
      note(message, message.seq() + " " + message.text());
    }

    @Override
    public void onStart(Start start) {
      note(start, "start " + start.seq());
    }

    @Override
    public void onLoss(Loss loss) {
      note(loss, "lost " + loss.first() + "-" + loss.last());
    }

    @Override
    public void onEnd(End end) {
      note(end, end.aborted() ? "aborted" : end.vanished() ? "vanished" : "end");
    }

    private void note(Event event, String what) {
      lines.add(event.source() + " " + event.topic() + " " + what);
    }

    void expect(Subscriber in, Node source, String... events) {
      lines.clear();
      while (lines.size() < events.length) {
        assertEquals(1, in.poll(this, 1, TIMEOUT));
      }
      assertEquals(List.of(events).stream().map(event -> source.id() + " " + event).toList(), lines);
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"shm", "multicast", "unicast", "tcp"})
  void aStreamHasAStartItsMessagesAndAnEnd(String transport) {
    Node sender = node("thread", "transport", transport, "linger", "1min");
    Subscriber in = node("thread", "transport", transport).subscribe("other", "a.**");
    Publisher out = sender.publisher("a.b.c");
    assertTrue(out.awaitSubscribers(1, TIMEOUT));
    out.publish(bytes("caf\u00e9"));
    out.publish(new byte[0]);
    assertTrue(sender.shutDown(TIMEOUT).isComplete());
    new Journal().expect(in, sender, "a.b.c start 1", "a.b.c 1 caf\u00e9", "a.b.c 2 ", "a.b.c end");
    assertEquals(2, sender.counters().get("messages_published"));
  }

  @Test
  void aGeneratedKeyOpensANodeAndIsNeverOverwritten(@TempDir Path folder) {
    Path file = folder.resolve("key");
    assertTrue(Keys.generate(file) > 0);
    assertFails(FanwireException.Code.SYSTEM, () -> Keys.generate(file));
    Pair pair = pair("thread", "key-file", file.toString());
    pair.out().publish(bytes("secret"));
    expect(pair.in(), "secret");
  }

  @Test
  void aSilentPublisherVanishesWhichThrowsUnlessItIsHandled() {
    Node sender = node("caller", "node-timeout", "2s");
    Node receiver = node("thread", "node-timeout", "2s");
    Subscriber handled = receiver.subscribe("t");
    Subscriber unhandled = receiver.subscribe("t");
    sender.publisher("t");
    for (Subscriber in : List.of(handled, unhandled)) {
      while (in.poll(message -> {}, 1, Duration.ofMillis(1)) == 0) {
        sender.drive();
      }
    }
    new Journal().expect(handled, sender, "t vanished");
    assertTrue(assertFails(FanwireException.Code.LOST, () -> unhandled.poll(message -> {}, 1, TIMEOUT))
        .contains("onEnd"));
  }

  @Test
  void anAbortThrowsUnlessItIsHandled() {
    Node sender = node("thread", "linger", "1min");
    Node receiver = node("thread");
    Subscriber handled = receiver.subscribe("t");
    Subscriber unhandled = receiver.subscribe("t");
    assertTrue(sender.publisher("t").awaitSubscribers(2, TIMEOUT));
    assertTrue(sender.abort(TIMEOUT).isComplete());
    for (Subscriber in : List.of(handled, unhandled)) {
      assertEquals(1, in.poll(message -> {}, 1, TIMEOUT));
    }
    new Journal().expect(handled, sender, "t aborted");
    assertTrue(assertFails(FanwireException.Code.LOST, () -> unhandled.poll(message -> {}, 1, TIMEOUT))
        .contains("aborted"));
  }

  @Test
  void aCloseWarnsOfWhatWasNotConfirmedUnlessShutDownHasToldIt() {
    List<String> warnings = new ArrayList<>();
    Logger logger = Logger.getLogger("fanwire");
    Node stalled = node("caller");
    stalled.subscribe("t");
    List<Node> senders = List.of(node("thread"), node("thread"));
    List<Publisher> outs = senders.stream().map(sender -> sender.publisher("t")).toList();
    while (!outs.stream().allMatch(out -> out.awaitSubscribers(1, Duration.ofMillis(1)))) {
      stalled.drive();
    }
    outs.forEach(out -> out.publish(bytes("unconfirmed")));
    logger.setFilter(record -> !warnings.add(record.getMessage()));
    try {
      node("thread").close();
      assertFalse(senders.get(0).shutDown(TIMEOUT).isComplete());
      senders.get(0).close();
      assertEquals(List.of(), warnings);
      senders.get(1).close();
      senders.get(1).close();
      assertEquals(1, warnings.size());
      assertTrue(warnings.get(0).contains("unconfirmed=[" + stalled.id() + "]"), warnings.get(0));
    } finally {
      logger.setFilter(null);
    }
  }

  @BothReactors
  void everyWayToPublishKeepsTheOrder(String reactor) {
    Pair pair = pair(reactor);
    Publisher out = pair.out();
    ByteBuffer direct = ByteBuffer.allocateDirect(4).put(bytes("xcdx")).position(1).limit(3);
    Batch batch = new Batch(12);
    out.publishMore(bytes("xax"), 1, 1);
    out.publishMore(ByteBuffer.wrap(bytes("b")).asReadOnlyBuffer());
    out.publish(direct);
    assertEquals(1, direct.position());
    assertTrue(batch.add(bytes("e")) && batch.add(direct));
    assertFalse(batch.add(bytes("")));
    out.publishMore(batch);
    assertTrue(batch.isEmpty());
    out.claim(1).putByte(0, (byte) 'f').commitMore();
    out.flush();
    assertTrue(out.tryPublish(bytes("g"), TIMEOUT));
    expect(pair.in(), "a", "b", "cd", "e", "cd", "f", "g");
  }

  @BothReactors
  void aClaimIsZeroedAndItsNumbersComeBack(String reactor) {
    Pair pair = pair(reactor);
    pair.out().claim(32).putLong(24, -1).close();
    pair.out().claim(32).putShort(0, (short) 258).putInt(2, -3).putLong(6, 1L << 40).putFloat(14, 1.5f)
        .putDouble(18, 0.1).commit();
    List<List<Number>> read = receive(pair.in(), 1, it -> List.of(
        it.getByte(0), it.getShort(0), it.getInt(2), it.getLong(6), it.getFloat(14), it.getDouble(18),
        it.getInt(28), it.buffer().getInt(it.offset() + 2)));
    assertEquals(List.of(List.<Number>of((byte) 2, (short) 258, -3, 1L << 40, 1.5f, 0.1, 0, -3)), read);
  }

  @BothReactors
  void aHandlerMayPublishItsMessageWhateverItDidToTheBuffer(String reactor) {
    Pair pair = pair(reactor);
    pair.out().publish(bytes("again"));
    receive(pair.in(), 1, message -> {
      message.buffer().limit(0);
      pair.out().publish(message);
      return true;
    });
    expect(pair.in(), "again");
  }

  @Test
  void largeMessagesAmongSmallOnesArriveWhole() throws Exception {
    Pair pair = pair("thread");
    Random random = new Random(1);
    List<byte[]> sent = IntStream.range(0, 1000)
        .mapToObj(i -> new byte[i == 500 ? 3 << 20 : i % 100 > 89 ? 30_000 + i : i % 17]).toList();
    sent.forEach(random::nextBytes);
    Future<Boolean> sending = onAnotherThread(() -> sent.stream().allMatch(it -> pair.out().tryPublish(it, TIMEOUT)));
    assertArrayEquals(sent.toArray(), receive(pair.in(), sent.size(), Message::toByteArray).toArray());
    assertTrue(sending.get());
  }

  @Test
  void aBurstOfLargeMessagesNeedsNoLargerBufferThanOneDoes() {
    Pair pair = pair("thread");
    pair.out().publish(bytes("small"));
    expect(pair.in(), "small");
    IntStream.range(0, 50).forEach(i -> pair.out().publish(new byte[20_000]));
    assertTrue(pair.node().shutDown(TIMEOUT).isComplete());
    List<Integer> capacities = receive(pair.in(), 50, message -> message.buffer().capacity());
    assertEquals(List.of(64 << 10), capacities.stream().distinct().toList());
  }

  @BothReactors
  void eachMessageHasItsOwnTopicWhichIsAllocatedOnce(String reactor) {
    Node node = node(reactor);
    Subscriber in = node.subscribe("n.*");
    List<Publisher> outs = IntStream.range(0, 100).mapToObj(i -> node.publisher("n." + i)).toList();
    List<List<String>> rounds = new ArrayList<>();
    for (int round = 0; round < 2; round++) {
      for (Publisher out : outs) {
        assertTrue(out.awaitSubscribers(1, TIMEOUT));
        out.publishMore(bytes(out.topic()));
      }
      outs.get(0).flush();
      rounds.add(receive(in, outs.size(), message -> {
        assertEquals(message.text(), message.topic());
        return message.topic();
      }).stream().sorted().toList());
    }
    IntStream.range(0, outs.size()).forEach(i -> assertSame(rounds.get(0).get(i), rounds.get(1).get(i)));
  }

  @BothReactors
  void aBatchThatIsHeldBackKeepsWhatWasNotPublished(String reactor) {
    Pair pair = pair(reactor, "queue", "64KiB", "memory", "16MiB");
    ByteBuffer message = ByteBuffer.allocate(1000);
    Batch batch = new Batch(1 << 20);
    int added = 0;
    do {
      while (batch.add(message.putInt(0, Integer.reverseBytes(added)))) {
        added++;
      }
    } while (pair.out().tryPublish(batch));
    List<Integer> received = new ArrayList<>();
    while (received.size() < added) {
      pair.out().tryPublish(batch);
      pair.in().poll(it -> received.add(it.getInt(0)), 1000, Duration.ofMillis(1));
    }
    assertEquals(IntStream.range(0, added).boxed().toList(), received);
  }

  @BothReactors
  void historyAndConflationAreOptionsOfASubscription(String reactor) {
    Pair pair = pair(reactor, "retain", "10");
    Subscriber newest = pair.node().subscribe(Subscription.of("t").latest());
    Subscriber lambda = pair.node().subscribe(Subscription.of("t").latest().noMaxDelay());
    assertTrue(pair.out().awaitSubscribers(3, TIMEOUT));
    List.of("a", "b", "c").forEach(text -> pair.out().publish(bytes(text)));
    expect(pair.in(), "a", "b", "c");
    expect(pair.node().subscribe(Subscription.of("t").history(2)), "b", "c");
    new Journal().expect(newest, pair.node(), "t start 1", "t lost 1-2", "t 3 c");
    expect(lambda, "c");
  }

  @Test
  void aLossThrowsUnlessItIsHandledAndThenPollingGoesOn() {
    Node node = node("thread", "queue", "64KiB", "memory", "16MiB");
    Subscriber in = node.subscribe(Subscription.of("t").passive());
    Publisher out = node.publisher("t");
    assertTrue(out.awaitSubscribers(1, TIMEOUT));
    for (int i = 0; i < 5000; i++) {
      out.publish(new byte[8000]);
    }
    out.publish(bytes("last"));
    assertTrue(assertFails(FanwireException.Code.LOST, () -> receive(in, 5001, Message::length)).contains("onLoss"));
    Journal rest = new Journal();
    while (rest.lines.isEmpty() || !rest.lines.get(rest.lines.size() - 1).matches(".*(5001 last|-5001)")) {
      rest.lines.clear();
      assertEquals(1, in.poll(rest, 1, TIMEOUT));
    }
  }

  @BothReactors
  void aNodeDescribesOthersAndExplainsSilence(String reactor) {
    Pair other = pair("thread");
    Node node = node(reactor);
    NodeInfo peer = null;
    while (peer == null || peer.topics().isEmpty()) {
      peer = node.survey(Duration.ofMillis(50)).stream().filter(it -> it.id() == other.node().id()).findAny()
          .orElse(null);
    }
    assertEquals(List.of(List.of("t"), List.of("t")), List.of(peer.topics(), peer.patterns()));
    assertEquals(ProcessHandle.current().pid(), peer.pid());
    assertFalse(node.explainSilence("absent").isEmpty());
    assertEquals(other.node().id(), other.node().subscriberStats().get(0).id());
    assertTrue(node.networkInterface().startsWith("lo "));
  }
}
