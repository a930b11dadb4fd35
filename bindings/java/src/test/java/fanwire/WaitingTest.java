package fanwire;

import static fanwire.FanwireException.Code.ARGUMENT;
import static fanwire.FanwireException.Code.CLOSED;
import static org.junit.jupiter.api.Assertions.assertEquals;

import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.List;
import java.util.Optional;

/** Waiting on several sources, and large direct buffers. */
final class WaitingTest extends NodeFixture {
  @BothReactors
  void aWaitReturnsTheSourceThatHasSomething(String reactor) {
    Pair pair = pair(reactor);
    Subscriber quiet = pair.node().subscribe("quiet");
    Responder responder = pair.node().responder("q");
    assertEquals(Optional.empty(), pair.node().awaitAny(Duration.ofMillis(1), quiet, responder));
    pair.out().publish(bytes("x"));
    assertEquals(Optional.of(pair.in()), pair.node().awaitAny(TIMEOUT, quiet, pair.in(), responder));
    expect(pair.in(), "x");
    pair.node().ask("q", bytes("?"), TIMEOUT);
    assertEquals(Optional.of(responder), pair.node().awaitAny(TIMEOUT, quiet, pair.in(), responder));

    assertFails(ARGUMENT, () -> node(reactor).awaitAny(TIMEOUT, quiet));
    quiet.close();
    assertFails(CLOSED, () -> pair.node().awaitAny(TIMEOUT, quiet, responder));
  }

  @BothReactors
  void aLargeDirectBufferIsPublishedFromItsPosition(String reactor) {
    Pair pair = pair(reactor);
    ByteBuffer frame = ByteBuffer.allocateDirect(100_000).put(10, (byte) 1).put(90_009, (byte) 2);
    pair.out().publish(frame.position(10).limit(90_010).asReadOnlyBuffer());
    assertEquals(List.of(List.of(90_000, 1, 2)),
        receive(pair.in(), 1, it -> List.of(it.length(), (int) it.getByte(0), (int) it.getByte(89_999))));
  }
}
