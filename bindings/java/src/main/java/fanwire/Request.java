package fanwire;

import java.lang.ref.Cleaner;
import java.lang.ref.Reference;
import java.time.Duration;
import java.util.Objects;

/** One request. It can be kept, and answered later from any thread. Reply to it, or close it. */
public final class Request implements AutoCloseable {
  /** A long-running responder would otherwise pile up the requests that it forgot. */
  private static final Cleaner FORGOTTEN = Cleaner.create();

  private final String topic;
  private final long source;
  private final byte[] data;
  /** On the clock of {@link System#nanoTime}. */
  private final long deadline;
  private final Handle handle;
  private final Cleaner.Cleanable closer;

  Request(String topic, long source, byte[] data, Handle handle) {
    this.topic = topic;
    this.source = source;
    this.data = data;
    // The clock is read first, so that a pause here cannot put the deadline later than it is.
    deadline = System.nanoTime() + Native.timeLeft(handle.id);
    this.handle = handle;
    closer = FORGOTTEN.register(this, handle::close);
  }

  /** The topic that it was sent to. */
  public String topic() {
    return topic;
  }

  /** The node that asks. */
  public long source() {
    return source;
  }

  /** The bytes that were sent. */
  public byte[] data() {
    return data;
  }

  /** How long the asker is sure to go on waiting. */
  public Duration timeLeft() {
    return Duration.ofNanos(Math.max(0, deadline - System.nanoTime()));
  }

  /**
   * Sends the reply, to the asker alone, and closes the request. It is no failure if the asker has given up.
   *
   * @throws FanwireException {@code TOO_LARGE}, after which another reply can be sent
   */
  public void reply(byte[] reply) {
    Objects.requireNonNull(reply, "reply");
    Wait.until(Wait.NO_LIMIT, slice -> Native.reply(handle.id, reply, slice));
    close();
    Reference.reachabilityFence(this);
  }

  /** If there has been no reply, tells the asker to expect none. */
  @Override
  public void close() {
    closer.clean();
  }
}
