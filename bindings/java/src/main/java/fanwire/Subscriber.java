package fanwire;

import java.time.Duration;
import java.util.Objects;

/**
 * Receives the {@linkplain Event events} of one subscription, on one thread at a time, and makes no
 * garbage. Any thread may close it.
 *
 * <p>It has a bounded queue off the heap. While that is full, publishers with the pace {@code slowest}
 * wait; if nothing is taken from it for their {@code max-stall}, they go on, and it loses messages.
 */
public final class Subscriber implements AutoCloseable {
  private final UseGuard guard =
      new UseGuard("the subscriber is being polled, on another thread or around this handler; poll from one place");
  private final Handle handle;
  private final Cursor cursor;

  Subscriber(Handle handle, boolean expectsLoss) {
    this.handle = handle;
    cursor = new Cursor(expectsLoss);
  }

  /**
   * Gives {@code handler} events that are waiting, at most {@code limit} of them, and returns how many.
   * It never blocks, and takes one native call.
   *
   * <p>What the handler throws passes through, and the next poll goes on from the event after it.
   *
   * @throws FanwireException {@code LOST} from a {@link Handler} that does not take a loss
   * @throws IllegalArgumentException if {@code limit} is less than 1
   */
  public int poll(Handler handler, int limit) {
    return poll(handler, limit, 0);
  }

  /** As {@link #poll(Handler, int)}, but first waits up to {@code timeout} for an event. */
  public int poll(Handler handler, int limit, Duration timeout) {
    return poll(handler, limit, Wait.nanos(timeout));
  }

  /** Unsubscribes, and frees the subscriber. */
  @Override
  public void close() {
    handle.close();
  }

  private int poll(Handler handler, int limit, long timeout) {
    Objects.requireNonNull(handler, "handler");
    if (limit < 1) {
      throw new IllegalArgumentException("the limit is " + limit + ", and must be at least 1");
    }
    guard.acquire();
    try {
      // The library refuses a closed handle, whatever is left of the last batch.
      if (!cursor.hasNext() || handle.isClosed()) {
        fetch(limit, timeout);
      }
      return cursor.hasNext() ? deliver(handler, limit) : 0;
    } finally {
      guard.release();
    }
  }

  private void fetch(int limit, long timeout) {
    long left = timeout;
    do {
      cursor.fetch(handle.id, limit, Wait.slice(left));
    } while (!cursor.hasNext() && (left = Wait.afterSlice(left)) > 0);
  }

  private int deliver(Handler handler, int limit) {
    cursor.reader = Thread.currentThread();
    try {
      int count = 0;
      for (; count < limit && cursor.hasNext() && !handle.isClosed(); count++) {
        cursor.deliver(handler);
      }
      return count;
    } finally {
      cursor.reader = null;
    }
  }
}
