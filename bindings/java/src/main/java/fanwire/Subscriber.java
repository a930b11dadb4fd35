package fanwire;

import java.time.Duration;
import java.util.List;
import java.util.Objects;

/**
 * Receives the {@linkplain Event events} of one subscription, on one thread at a time, and makes no
 * garbage. Any thread may close it.
 *
 * <p>It has a bounded queue off the heap, and a share of the node's {@code backlog} for when it is not polled.
 * While those are full, its topics with the pace {@code slowest} wait; if nothing is taken for their
 * {@code max-stall}, they go on, and it loses messages.
 */
public final class Subscriber implements AutoCloseable, Waitable {
  private final UseGuard guard =
      new UseGuard("the subscriber is being polled, on another thread or around this handler; poll from one place");
  final Handle handle;
  /** A handle of its own, as a poll keeps the subscriber's to itself. */
  private final Handle patternsHandle;
  private final Cursor cursor;

  Subscriber(Handle handle, boolean expectsLoss) {
    this.handle = handle;
    patternsHandle = handle.adopt(Native.openPatterns(handle.id), Native::closePatterns);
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

  /**
   * Adds the patterns that the subscription lacks. Each topic that it did not match before begins with a
   * {@link Start}. Any thread may call this at any time, and so may a handler.
   *
   * @throws FanwireException {@code ARGUMENT} for a bad pattern, or {@code LIMIT}; none has then been added
   */
  public void addPatterns(String... patterns) {
    List<String> list = List.of(patterns);
    WildcardHints.log(Native.addPatterns(patternsHandle.id, new Packed().texts(list).toBytes()), list);
  }

  /**
   * Removes patterns, and returns how many of them the subscription had. The streams that no other pattern matches
   * stop with no {@link End}, after the events that are already queued. Any thread may call this at any time, and so
   * may a handler.
   *
   * @throws FanwireException {@code ARGUMENT} for a bad pattern; none has then been removed
   */
  public int removePatterns(String... patterns) {
    byte[] list = new Packed().texts(List.of(patterns)).toBytes();
    return (int) Native.check(Native.removePatterns(patternsHandle.id, list));
  }

  /** Unsubscribes, and frees the subscriber. */
  @Override
  public void close() {
    patternsHandle.close();
    handle.close();
  }

  /** Whether events that have left the native queue have yet to be handed over. */
  boolean hasFetched() {
    return cursor.hasNext() && !handle.isClosed();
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
      cursor.finish(handle.isClosed());
    }
  }
}
