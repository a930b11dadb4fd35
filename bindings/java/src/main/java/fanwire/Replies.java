package fanwire;

import java.time.Duration;
import java.util.Optional;

/** The replies to one request, in the order of their arrival, for one thread at a time. From {@link Node#ask}. */
public final class Replies implements AutoCloseable, Waitable {
  final Handle handle;

  Replies(Handle handle) {
    this.handle = handle;
  }

  /**
   * Waits for the next reply. It is empty once every responder has replied, dropped the request or gone.
   *
   * @throws FanwireException {@code TIMED_OUT} if the request's time is up first, or {@code NO_RESPONDERS}
   */
  public Optional<Reply> next() {
    await(Wait.NO_LIMIT);
    return Native.check(Native.nextReply(handle.id), FanwireException.Code.NO_REPLY)
        .map(it -> new Reply(it.number(), it.data()));
  }

  /** Waits until {@link #next} would not, and returns whether that was in time. If not, the request goes on. */
  public boolean await(Duration timeout) {
    return Wait.until(timeout, slice -> Native.awaitReply(handle.id, slice));
  }

  /** Gives the request up, and withdraws it if it has not been sent. */
  @Override
  public void close() {
    handle.close();
  }
}
