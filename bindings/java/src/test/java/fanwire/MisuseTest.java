package fanwire;

import static fanwire.FanwireException.Code.ARGUMENT;
import static fanwire.FanwireException.Code.CLOSED;
import static fanwire.FanwireException.Code.EXPIRED;
import static fanwire.FanwireException.Code.INTERFACE;
import static fanwire.FanwireException.Code.INTERRUPTED;
import static fanwire.FanwireException.Code.IN_USE;
import static fanwire.FanwireException.Code.SETTING;
import static fanwire.FanwireException.Code.TOO_LARGE;
import static org.junit.jupiter.api.Assertions.assertDoesNotThrow;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.time.temporal.ChronoUnit;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Future;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

final class MisuseTest extends NodeFixture {
  @Test
  void aBadSettingIsRefusedWhereItIsSet(@TempDir Path folder) throws Exception {
    Settings settings = Settings.load(Files.writeString(folder.resolve("f.toml"), "linger = \"3s\""));
    assertTrue(assertFails(SETTING, () -> settings.set("lingre", "1s")).contains("did you mean linger"));
    assertFails(SETTING, () -> settings.set("ttl", 0));
    assertFails(SETTING, () -> Settings.load(folder.resolve("absent")));
    assertFails(INTERFACE, () -> Node.open(settings.set("interface", "absent0")));
    assertEquals(Optional.of("3s"), settings.get("linger"));
    assertEquals(Optional.of("250us"), settings.set("linger", Duration.ofNanos(250_000)).get("linger"));
  }

  @Test
  void anEndlessTimeIsNever() {
    Settings settings = Settings.defaults().set("max-stall", ChronoUnit.FOREVER.getDuration());
    assertEquals(Optional.of("never"), settings.get("max-stall"));
  }

  @Test
  void badArgumentsThrowAndLeaveTheHandlesWorking() {
    Pair pair = pair("thread", "memory", "4MiB");
    Publisher out = pair.out();
    assertFails(ARGUMENT, () -> pair.node().publisher("a.*"));
    assertFails(ARGUMENT, () -> pair.node().subscribe(""));
    assertFails(ARGUMENT, () -> pair.node().subscribe(Subscription.of("t").latest().arrivalOrder()));
    assertFails(TOO_LARGE, () -> out.publish(new byte[2 << 20]));
    assertFails(TOO_LARGE, () -> out.claim(Integer.MAX_VALUE));
    assertFails(TOO_LARGE, () -> out.claim(2 << 20).commit());
    assertFails(TOO_LARGE, () -> new Batch(8).add(new byte[5]));
    assertThrows(NullPointerException.class, () -> out.publish((byte[]) null));
    assertThrows(IndexOutOfBoundsException.class, () -> out.publish(new byte[4], 2, -1));
    assertThrows(IllegalArgumentException.class, () -> out.claim(-1));
    assertThrows(IllegalArgumentException.class, () -> pair.in().poll(message -> {}, 0));
    try (Claim claim = out.claim(7)) {
      assertThrows(IndexOutOfBoundsException.class, () -> claim.putLong(0, 1));
    }
    out.publish(bytes("seven.."));
    receive(pair.in(), 1, it -> assertThrows(IndexOutOfBoundsException.class, () -> it.getLong(0)));
  }

  @BothReactors
  void closingANodeClosesItsHandlesForGood(String reactor) {
    Pair old = pair(reactor);
    Claim claim = old.out().claim(1);
    old.node().close();
    old.node().close();
    Pair fresh = pair(reactor);
    assertFails(CLOSED, claim::commit);
    assertFails(CLOSED, () -> old.out().claim(1));
    assertFails(CLOSED, () -> old.out().publish(bytes("old")));
    assertFails(CLOSED, () -> old.in().poll(message -> {}, 1));
    assertFails(CLOSED, () -> old.node().subscribe("t"));
    assertFails(CLOSED, old.node()::counters);
    old.out().close();
    fresh.out().publish(bytes("fresh"));
    expect(fresh.in(), "fresh");
  }

  @BothReactors
  void aMessageExpiresAfterItsHandlerAndOnOtherThreads(String reactor) {
    Pair pair = pair(reactor);
    pair.out().publish(bytes("x"));
    Message kept = receive(pair.in(), 1, message -> {
      assertDoesNotThrow(() -> onAnotherThread(() -> assertFails(EXPIRED, message::text)).get());
      return message;
    }).get(0);
    assertFails(EXPIRED, kept::topic);
    assertFails(EXPIRED, () -> kept.getByte(0));
    assertFails(EXPIRED, () -> pair.out().publish(kept));
  }

  @BothReactors
  void aClaimIsOneThreadsAndHoldsNobodyUp(String reactor) throws Exception {
    Pair pair = pair(reactor);
    Claim claim = pair.out().claim(1).putByte(0, (byte) 'c');
    assertFails(IN_USE, () -> pair.out().claim(1));
    onAnotherThread(() -> assertFails(EXPIRED, claim::commit)).get();
    pair.out().publish(bytes("meanwhile"));
    expect(pair.in(), "meanwhile");
    claim.commit();
    assertFails(EXPIRED, () -> claim.putByte(0, (byte) 1));
    assertFails(EXPIRED, claim::commit);
    expect(pair.in(), "c");
  }

  @BothReactors
  void aHandlerThatThrowsLosesNoOtherMessage(String reactor) {
    Pair pair = pair(reactor);
    List.of("a", "b", "c", "d").forEach(text -> pair.out().publishMore(bytes(text)));
    pair.out().flush();
    expect(pair.in(), "a");
    assertThrows(NumberFormatException.class, () -> receive(pair.in(), 3, it -> Integer.parseInt(it.text())));
    expect(pair.in(), "c", "d");
  }

  @BothReactors
  void aHandlerMayCloseItsNodeButNotPoll(String reactor) {
    Pair pair = pair(reactor);
    List.of("a", "b").forEach(text -> pair.out().publishMore(bytes(text)));
    pair.out().flush();
    List<String> seen = new ArrayList<>();
    assertFails(CLOSED, () -> receive(pair.in(), 10, message -> {
      assertFails(IN_USE, () -> pair.in().poll(inner -> {}, 1));
      pair.node().close();
      return seen.add(message.text());
    }));
    assertEquals(List.of("a"), seen);
  }

  @BothReactors
  void aSecondThreadIsRefusedAndItsCloseEndsTheWait(String reactor) throws Exception {
    Pair pair = pair(reactor);
    CountDownLatch handling = new CountDownLatch(1);
    CountDownLatch refused = new CountDownLatch(1);
    pair.out().publish(bytes("x"));
    Future<String> waiter = onAnotherThread(() -> assertFails(CLOSED, () -> receive(pair.in(), 2, message -> {
      handling.countDown();
      assertDoesNotThrow(() -> refused.await());
      return true;
    })));
    handling.await();
    assertFails(IN_USE, () -> pair.in().poll(message -> {}, 1));
    refused.countDown();
    assertFalse(pair.out().awaitSubscribers(2, Duration.ofMillis(150)));
    pair.in().close();
    assertTrue(waiter.get().contains("subscriber is closed"));
  }

  @BothReactors
  void closingRacesPublishingAndPolling(String reactor) throws Exception {
    for (int round = 0; round < 6; round++) {
      Pair pair = pair(reactor, "max-stall", "100ms");
      CountDownLatch flowing = new CountDownLatch(100);
      Handler handler = new Handler() {
        @Override
        public void onMessage(Message message) {
          assertEquals("racing", message.text());
          flowing.countDown();
        }

        @Override
        public void onLoss(Loss loss) {}
      };
      List<Future<String>> racers = List.of(
          repeatUntilClosed(() -> pair.out().publish(bytes("racing"))),
          repeatUntilClosed(() -> pair.in().poll(handler, 64, TIMEOUT)));
      flowing.await();
      List<Runnable> closes = new ArrayList<>(List.of(pair.node()::close, pair.out()::close, pair.in()::close));
      Collections.rotate(closes, round);
      closes.forEach(Runnable::run);
      for (Future<String> racer : racers) {
        racer.get();
      }
    }
  }

  private static Future<String> repeatUntilClosed(Runnable call) {
    return onAnotherThread(() -> assertFails(CLOSED, () -> {
      while (true) {
        call.run();
      }
    }));
  }

  @BothReactors
  void anInterruptEndsAWaitOfAnyLengthAndStaysSet(String reactor) {
    Pair pair = pair(reactor, "queue", "64KiB", "memory", "16MiB");
    Subscriber quiet = pair.node().subscribe("quiet");
    Thread.currentThread().interrupt();
    assertFails(INTERRUPTED, () -> quiet.poll(message -> {}, 1, TIMEOUT));
    assertFails(INTERRUPTED, () -> quiet.poll(message -> {}, 1, Duration.ofMillis(10)));
    assertEquals(0, quiet.poll(message -> {}, 1));
    assertFails(INTERRUPTED, () -> {
      while (true) {
        pair.out().publish(new byte[8000]);
      }
    });
    assertTrue(Thread.interrupted());
  }
}
