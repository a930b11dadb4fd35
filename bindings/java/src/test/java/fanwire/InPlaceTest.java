package fanwire;

import static fanwire.FanwireException.Code.CLOSED;
import static fanwire.FanwireException.Code.EXPIRED;
import static fanwire.FanwireException.Code.TOO_LARGE;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertDoesNotThrow;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.nio.ByteBuffer;
import java.nio.ReadOnlyBufferException;
import java.util.Arrays;
import java.util.List;
import java.util.function.Function;

/** Large messages that are written and read in shared memory, and messages in parts. */
final class InPlaceTest extends NodeFixture {
  private static final int FRAME = 1 << 20, LAST = FRAME - Long.BYTES;

  private static <T> T one(Pair pair, Function<Message, T> read) {
    return receive(pair.in(), 1, read).get(0);
  }

  /** A pair whose ring has grown to take a frame in a buffer. */
  private Pair sharing(String reactor) {
    Pair pair = pair(reactor);
    do {
      pair.out().publish(new byte[FRAME]);
    } while (!one(pair, Message::isShared));
    return pair;
  }

  private static void closeFromAnotherThread(Pair pair) {
    assertDoesNotThrow(() -> onAnotherThread(() -> {
      pair.node().close();
      System.gc();
      return true;
    }).get());
  }

  @BothReactors
  void aLoanIsTheMemoryThatTheSubscriberReads(String reactor) {
    Pair pair = sharing(reactor);
    // A slice goes on showing its buffer, so it shows a later loan of that buffer before the commit.
    boolean isSeenEarly = false;
    for (long mark = 1; !isSeenEarly; mark += 2) {
      pair.out().loan(FRAME).putLong(LAST, mark).commit();
      ByteBuffer slice = one(pair, Message::slice);
      try (Claim loan = pair.out().loan(FRAME)) {
        loan.putLong(LAST, mark + 1);
        isSeenEarly = slice.getLong(LAST) == mark + 1;
      }
    }
  }

  @BothReactors
  void aLargeClaimIsZeroedAndBounded(String reactor) {
    Pair pair = sharing(reactor);
    byte[] ones = new byte[FRAME];
    Arrays.fill(ones, (byte) 1);
    for (int round = 0; round < 10; round++) {
      pair.out().loan(FRAME).putBytes(0, ones, 0, FRAME).commit();
      assertArrayEquals(ones, one(pair, Message::toByteArray));
      Claim claim = pair.out().claim(FRAME);
      assertThrows(IndexOutOfBoundsException.class, () -> claim.putLong(LAST + 1, 1));
      assertThrows(IndexOutOfBoundsException.class, () -> claim.putByte(-1, (byte) 1));
      claim.commit();
      assertFails(EXPIRED, () -> claim.putLong(0, 1));
      assertArrayEquals(new byte[FRAME], one(pair, Message::toByteArray));
    }
  }

  @BothReactors
  void anOpenLoanHoldsNobodyUpAndOutlivesItsNode(String reactor) throws Exception {
    Pair pair = sharing(reactor);
    Claim loan = pair.out().loan(FRAME).putLong(0, 7);
    onAnotherThread(() -> assertFails(EXPIRED, loan::commit)).get();
    for (int i = 0; i < 20; i++) {
      pair.out().publish(new byte[FRAME]);
      assertEquals(0, (long) one(pair, message -> message.getLong(0)));
    }
    loan.commit();
    assertEquals(7, (long) one(pair, message -> message.getLong(0)));
    Claim late = pair.out().loan(FRAME);
    closeFromAnotherThread(pair);
    assertFails(CLOSED, late.putLong(LAST, 1)::commit);
  }

  @BothReactors
  void loansThatAreNeverCommittedStopNoPublisher(String reactor) {
    Pair pair = sharing(reactor);
    for (int i = 0; i < 70; i++) {
      pair.node().publisher("t").loan(FRAME).putLong(0, -1);
    }
    pair.out().loan(FRAME).putLong(0, 5).commit();
    assertEquals(5, (long) one(pair, message -> message.getLong(0)));
  }

  @BothReactors
  void aSharedMessageIsTheSameHoweverItIsRead(String reactor) {
    Pair pair = sharing(reactor);
    pair.out().claim(FRAME).putLong(LAST, 9).commit();
    pair.out().publish(bytes("small"));
    one(pair, message -> {
      assertTrue(message.isShared());
      assertEquals(9, message.buffer().getLong(message.offset() + LAST));
      assertEquals(List.of(9L, 9L), List.of(message.getLong(LAST), message.slice().getLong(LAST)));
      assertEquals(List.of("t", FRAME), List.of(message.topic(), message.slice().capacity()));
      assertThrows(IndexOutOfBoundsException.class, () -> message.getByte(FRAME));
      assertThrows(ReadOnlyBufferException.class, () -> message.slice().put(0, (byte) 1));
      return true;
    });
    one(pair, message -> {
      assertFalse(message.isShared());
      assertEquals(ByteBuffer.wrap(bytes("small")), message.slice());
      return true;
    });
    pair.out().claim(FRAME).putLong(LAST, 10).commit();
    one(pair, message -> {
      pair.out().publish(message);
      return true;
    });
    assertEquals(10, (long) one(pair, message -> message.getLong(LAST)));
  }

  @BothReactors
  void aCloseFreesNeitherAMessageInItsHandlerNorAKeptSlice(String reactor) {
    Pair pair = sharing(reactor);
    pair.out().claim(FRAME).putLong(LAST, 3).commit();
    ByteBuffer kept = one(pair, message -> {
      closeFromAnotherThread(pair);
      assertEquals(3, message.getLong(LAST));
      return message.slice().slice(LAST, 1);
    });
    System.gc();
    assertEquals(3, kept.get(0));
  }

  @BothReactors
  void partsArriveAsOneMessage(String reactor) {
    Pair pair = sharing(reactor);
    ByteBuffer body = ByteBuffer.allocateDirect(5).put(bytes("xbody")).position(1);
    try (Claim open = pair.out().claim(1)) {
      pair.out().publishParts(bytes("head "), bytes(""), bytes("tail"));
      pair.out().publishParts(ByteBuffer.wrap(bytes("head ")), body);
      open.putByte(0, (byte) 'c').commit();
    }
    expect(pair.in(), "head tail", "head body", "c");
    assertEquals(1, body.position());
    byte[] frame = new byte[FRAME - 2];
    pair.out().publishParts(bytes("<"), frame, bytes(">"));
    assertEquals("<" + "\0".repeat(FRAME - 2) + ">", one(pair, Message::text));
    byte[][] tooMany = new byte[5000][];
    Arrays.fill(tooMany, frame);
    assertFails(TOO_LARGE, () -> pair.out().publishParts(tooMany));
  }
}
