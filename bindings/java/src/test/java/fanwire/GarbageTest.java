package fanwire;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.sun.management.ThreadMXBean;
import java.lang.management.ManagementFactory;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;

/** Publishes in every way and receives, on one thread, whose allocation the JVM counts. */
final class GarbageTest extends NodeFixture implements Handler {
  private static final int ROUND = 1000, WARM_UP = 2_000_000, MEASURED = 10_000_000, SIZE = 32;
  /** Small, so that polling too is fully compiled in the warm-up: the compiler allocates on this thread. */
  private static final int LIMIT = 100;
  private static final ThreadMXBean THREADS = (ThreadMXBean) ManagementFactory.getThreadMXBean();

  private final ByteBuffer heap = ByteBuffer.allocate(SIZE).order(ByteOrder.LITTLE_ENDIAN);
  private final ByteBuffer direct = ByteBuffer.allocateDirect(SIZE).order(ByteOrder.LITTLE_ENDIAN);
  private final ByteBuffer copy = ByteBuffer.allocate(SIZE);
  private final ByteBuffer[] parts = {heap.slice(0, 4), heap.slice(4, SIZE - 4)};
  private final Batch batch = new Batch(ROUND * (SIZE + Integer.BYTES));
  private long sent;
  private long received;
  private long intact;

  @BothReactors
  void tenMillionMessagesAllocateNothing(String reactor) {
    Pair pair = pair(reactor);
    assertTrue(allocatedOver(WARM_UP, pair) > 0, "the counter sees the first use of the topic's name");
    assertEquals(0, allocatedOver(MEASURED, pair));
    assertEquals(WARM_UP + MEASURED, intact);
  }

  private long allocatedOver(int messages, Pair pair) {
    long before = THREADS.getCurrentThreadAllocatedBytes();
    for (int i = 0; i < messages; i += ROUND) {
      exchange(pair.out(), pair.in());
    }
    return THREADS.getCurrentThreadAllocatedBytes() - before;
  }

  private void exchange(Publisher out, Subscriber in) {
    for (int i = 0; i < ROUND / 10; i++) {
      out.publishMore(heap.putLong(0, ++sent).array());
      out.publishMore(direct.putLong(0, ++sent));
      out.claim(SIZE).putLong(0, ++sent).commitMore();
      out.loan(SIZE).putLong(0, ++sent).commitMore();
      heap.putLong(0, ++sent);
      out.publishParts(parts);
    }
    out.publish(heap.putLong(0, ++sent));
    while (sent % ROUND != 0) {
      batch.add(direct.putLong(0, ++sent));
    }
    out.publish(batch);
    while (received < sent) {
      if (in.poll(this, LIMIT) == 0) {
        in.poll(this, LIMIT, TIMEOUT);
      }
    }
  }

  @Override
  public void onMessage(Message message) {
    received++;
    message.copyTo(copy.clear());
    if (message.getLong(0) == received && message.seq() == received && message.topic().length() == 1) {
      intact++;
    }
  }
}
