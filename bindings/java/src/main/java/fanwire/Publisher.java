package fanwire;

import java.lang.ref.Reference;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.Objects;

/**
 * Publishes to one topic, from one thread at a time, and makes no garbage. Any thread may close it.
 *
 * <p>A publish that succeeds has copied the message, and every subscriber will get it or be told that
 * it was lost. One that fails has published nothing. A {@code ByteBuffer}'s message is its remaining
 * bytes, and its position is left as it was.
 */
public final class Publisher implements AutoCloseable {
  /** A copy costs a message of this size less than asking the JVM for the address of a direct buffer. */
  private static final int MOST_COPIED = 4096;

  private final UseGuard guard = new UseGuard("the publisher is in a call on another thread; open one for each thread");
  private final Claim claim =
      new Claim(this, new UseGuard("the publisher has a claim open; commit or close that first"));
  /** Where parts are joined, which may be while the application has a claim open. */
  private final Claim joined = new Claim(this, guard);
  private final Handle handle;
  private final String topic;
  private NativeBuffer staging;

  Publisher(Handle handle, String topic) {
    this.handle = handle;
    this.topic = topic;
  }

  /** The topic's name. */
  public String topic() {
    return topic;
  }

  /**
   * Publishes a message, which leaves at once. Blocks while the pace holds the publisher back.
   *
   * @throws FanwireException {@code TOO_LARGE}
   */
  public void publish(byte[] data) {
    send(data, 0, data.length, false, Wait.FOREVER);
  }

  /** As {@link #publish(byte[])}, with part of an array. */
  public void publish(byte[] data, int offset, int length) {
    send(data, offset, length, false, Wait.FOREVER);
  }

  /** As {@link #publish(byte[])}. */
  public void publish(ByteBuffer data) {
    send(data, data.position(), data.remaining(), false, Wait.FOREVER);
  }

  /** As {@link #publish(byte[])}, with the bytes of a message that is being handled. */
  public void publish(Message message) {
    Cursor cursor = message.current();
    send(cursor.data, cursor.offset, cursor.length, false, Wait.FOREVER);
  }

  /**
   * Publishes a batch's messages and empties it. After a failure it holds those that were not published.
   *
   * @throws FanwireException {@code TOO_LARGE}
   */
  public void publish(Batch batch) {
    send(batch, false, Wait.FOREVER);
  }

  /**
   * As {@link #publish(byte[])}, and says that more follows, so that messages can share datagrams. The
   * message may wait for a full datagram, a {@link #flush}, a plain publish, or the node's next duty cycle.
   */
  public void publishMore(byte[] data) {
    send(data, 0, data.length, true, Wait.FOREVER);
  }

  /** As {@link #publishMore(byte[])}, with part of an array. */
  public void publishMore(byte[] data, int offset, int length) {
    send(data, offset, length, true, Wait.FOREVER);
  }

  /** As {@link #publishMore(byte[])}. */
  public void publishMore(ByteBuffer data) {
    send(data, data.position(), data.remaining(), true, Wait.FOREVER);
  }

  /** As {@link #publish(Batch)}, and says that more follows. */
  public void publishMore(Batch batch) {
    send(batch, true, Wait.FOREVER);
  }

  /** As {@link #publish(byte[])}, but returns false rather than wait. */
  public boolean tryPublish(byte[] data) {
    return send(data, 0, data.length, false, 0);
  }

  /** As {@link #tryPublish(byte[])}, with part of an array. */
  public boolean tryPublish(byte[] data, int offset, int length) {
    return send(data, offset, length, false, 0);
  }

  /** As {@link #publish(byte[])}, but returns false after {@code timeout}. */
  public boolean tryPublish(byte[] data, Duration timeout) {
    return send(data, 0, data.length, false, Wait.nanos(timeout));
  }

  /** As {@link #tryPublish(byte[])}. */
  public boolean tryPublish(ByteBuffer data) {
    return send(data, data.position(), data.remaining(), false, 0);
  }

  /** As {@link #tryPublish(byte[], Duration)}. */
  public boolean tryPublish(ByteBuffer data, Duration timeout) {
    return send(data, data.position(), data.remaining(), false, Wait.nanos(timeout));
  }

  /**
   * Publishes as much of a batch as it can without waiting, and returns whether the batch is now empty.
   *
   * @throws FanwireException {@code TOO_LARGE}
   */
  public boolean tryPublish(Batch batch) {
    return send(batch, false, 0);
  }

  /**
   * Lends {@code length} zeroed bytes off the heap to write a message in. One claim may be open at a time.
   *
   * @throws FanwireException {@code TOO_LARGE}
   * @throws IllegalArgumentException if {@code length} is negative
   */
  public Claim claim(int length) {
    checkOpen();
    return claim.open(length, true);
  }

  /**
   * As {@link #claim}, but the bytes are not cleared, and may hold parts of this node's earlier messages. So on
   * one host, a loan takes no longer for being large.
   *
   * @throws FanwireException {@code TOO_LARGE}
   * @throws IllegalArgumentException if {@code length} is negative
   */
  public Claim loan(int length) {
    checkOpen();
    return claim.open(length, false);
  }

  /**
   * As {@link #publish(byte[])}, for one message that is made of several parts, such as a header and a body.
   *
   * @throws FanwireException {@code TOO_LARGE}
   */
  public void publishParts(byte[]... parts) {
    long length = 0;
    for (byte[] part : parts) {
      length += part.length;
    }
    try (Claim message = openJoined(length)) {
      int at = 0;
      for (byte[] part : parts) {
        message.putBytes(at, part, 0, part.length);
        at += part.length;
      }
      message.commit();
    }
  }

  /** As {@link #publishParts(byte[][])}. */
  public void publishParts(ByteBuffer... parts) {
    long length = 0;
    for (ByteBuffer part : parts) {
      length += part.remaining();
    }
    try (Claim message = openJoined(length)) {
      int at = 0;
      for (ByteBuffer part : parts) {
        message.putBytes(at, part, part.position(), part.remaining());
        at += part.remaining();
      }
      message.commit();
    }
  }

  /** Lets everything that this node has published leave at once. */
  public void flush() {
    Native.check(Native.flush(handle.id));
  }

  /** How many subscriptions, on all nodes, are sure to get the next message. */
  public int subscribers() {
    return (int) Native.check(Native.subscribers(handle.id));
  }

  /** Waits until {@code count} subscriptions are sure to get the next message, and returns whether they are. */
  public boolean awaitSubscribers(int count, Duration timeout) {
    return Wait.until(timeout, slice -> Native.awaitSubscribers(handle.id, Math.max(0, count), slice));
  }

  /** Frees the publisher. What it has published is still delivered. */
  @Override
  public void close() {
    handle.close();
  }

  private void checkOpen() {
    if (handle.isClosed()) {
      throw new FanwireException(FanwireException.Code.CLOSED, "the publisher is closed; open a new one");
    }
  }

  private Claim openJoined(long length) {
    return joined.open((int) Math.min(length, Integer.MAX_VALUE), false);
  }

  /** The address of a buffer in shared memory, which {@code hold} then keeps, or 0. */
  long lend(Hold hold, int length, boolean zeroed) {
    return Native.check(Native.lend(handle.id, hold.id, length, zeroed));
  }

  private boolean send(byte[] data, int offset, int length, boolean moreFollows, long timeout) {
    Objects.checkFromIndexSize(offset, length, data.length);
    guard.acquire();
    try {
      staging = NativeBuffer.forMessage(staging, length);
      staging.bytes.put(0, data, offset, length);
      return send(staging, length, moreFollows, timeout);
    } finally {
      guard.release();
    }
  }

  private boolean send(ByteBuffer data, int offset, int length, boolean moreFollows, long timeout) {
    guard.acquire();
    try {
      if (length > MOST_COPIED && data.isDirect()) {
        return sendFrom(data, Native.address(data) + offset, length, moreFollows, timeout);
      }
      staging = NativeBuffer.forMessage(staging, length);
      staging.bytes.put(0, data, offset, length);
      return send(staging, length, moreFollows, timeout);
    } finally {
      guard.release();
    }
  }

  private boolean send(NativeBuffer memory, int length, boolean moreFollows, long timeout) {
    return sendFrom(memory.bytes, memory.address, length, moreFollows, timeout);
  }

  boolean sendFrom(Object owner, long address, int length, boolean moreFollows, long timeout) {
    long left = timeout;
    do {
      long status = Native.publish(handle.id, address, length, moreFollows, Wait.slice(left));
      Reference.reachabilityFence(owner);
      if (status != Native.TIMED_OUT) {
        Native.check(status);
        return true;
      }
      left = Wait.afterSlice(left);
    } while (left > 0);
    return false;
  }

  private boolean send(Batch batch, boolean moreFollows, long timeout) {
    do {
      long published = batch.publish(handle.id, moreFollows, Wait.slice(timeout));
      if (published != Native.TIMED_OUT) {
        Native.check(published);
      } else if (Wait.afterSlice(timeout) == 0) {
        return false;
      }
    } while (!batch.isEmpty());
    return true;
  }
}
