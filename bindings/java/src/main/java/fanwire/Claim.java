package fanwire;

import java.nio.ByteBuffer;
import java.util.Objects;

/**
 * Bytes off the heap to write a message in, from {@link Publisher#claim}. Numbers are little-endian.
 *
 * <pre>{@code
 * try (Claim claim = publisher.claim(16)) {
 *   claim.putLong(0, orderId).putDouble(8, price).commit();
 * }
 * }</pre>
 *
 * <p>The bytes are the publisher's own, and a commit copies them in one native call. So an open claim
 * holds nobody up, and it is the commit that waits for the pace. Each claim of a publisher is the same
 * object. After a commit or a close, or on another thread, its methods throw with the code
 * {@code EXPIRED}. A write beyond its length is an {@link IndexOutOfBoundsException}.
 */
public final class Claim implements AutoCloseable {
  private static final byte[] ZEROS = new byte[4096];

  private final UseGuard guard = new UseGuard("the publisher has a claim open; commit or close that first");
  private final Publisher publisher;
  private Thread writer;
  private NativeBuffer memory;
  private int length;

  Claim(Publisher publisher) {
    this.publisher = publisher;
  }

  Claim open(int size) {
    if (size < 0) {
      throw new IllegalArgumentException("a claim cannot have " + size + " bytes");
    }
    guard.acquire();
    try {
      memory = NativeBuffer.forMessage(memory, size);
    } catch (RuntimeException | OutOfMemoryError failure) {
      guard.release();
      throw failure;
    }
    for (int at = 0; at < size; at += ZEROS.length) {
      memory.bytes.put(at, ZEROS, 0, Math.min(ZEROS.length, size - at));
    }
    length = size;
    writer = Thread.currentThread();
    return this;
  }

  /** The message's length. */
  public int length() {
    check();
    return length;
  }

  /** Writes a {@code byte} at {@code index}. */
  public Claim putByte(int index, byte value) {
    room(index, Byte.BYTES).put(index, value);
    return this;
  }

  /** Writes a {@code short} at {@code index}. */
  public Claim putShort(int index, short value) {
    room(index, Short.BYTES).putShort(index, value);
    return this;
  }

  /** Writes an {@code int} at {@code index}. */
  public Claim putInt(int index, int value) {
    room(index, Integer.BYTES).putInt(index, value);
    return this;
  }

  /** Writes a {@code long} at {@code index}. */
  public Claim putLong(int index, long value) {
    room(index, Long.BYTES).putLong(index, value);
    return this;
  }

  /** Writes a {@code float} at {@code index}. */
  public Claim putFloat(int index, float value) {
    room(index, Float.BYTES).putFloat(index, value);
    return this;
  }

  /** Writes a {@code double} at {@code index}. */
  public Claim putDouble(int index, double value) {
    room(index, Double.BYTES).putDouble(index, value);
    return this;
  }

  /** Copies part of an array to {@code index}. */
  public Claim putBytes(int index, byte[] source, int offset, int count) {
    room(index, count).put(index, source, offset, count);
    return this;
  }

  /** Copies part of a buffer to {@code index}. */
  public Claim putBytes(int index, ByteBuffer source, int offset, int count) {
    room(index, count).put(index, source, offset, count);
    return this;
  }

  /**
   * Publishes the message, as {@link Publisher#publish(byte[])} does. Even a failure ends the claim.
   *
   * @throws FanwireException {@code TOO_LARGE}
   */
  public void commit() {
    finish(false, Wait.FOREVER);
  }

  /**
   * Publishes the message, as {@link Publisher#publishMore(byte[])} does. Even a failure ends the claim.
   *
   * @throws FanwireException {@code TOO_LARGE}
   */
  public void commitMore() {
    finish(true, Wait.FOREVER);
  }

  /** As {@link #commit}, but rather than wait it returns false, and the claim stays open. */
  public boolean tryCommit() {
    return finish(false, 0);
  }

  /** Ends this thread's claim, if it is still open, and publishes nothing. */
  @Override
  public void close() {
    if (writer == Thread.currentThread()) {
      writer = null;
      guard.release();
    }
  }

  private boolean finish(boolean moreFollows, long timeout) {
    check();
    boolean ended = true;
    try {
      ended = publisher.send(memory, length, moreFollows, timeout);
      return ended;
    } finally {
      if (ended) {
        close();
      }
    }
  }

  private ByteBuffer room(int index, int count) {
    check();
    Objects.checkFromIndexSize(index, count, length);
    return memory.bytes;
  }

  private void check() {
    if (writer != Thread.currentThread()) {
      throw new FanwireException(FanwireException.Code.EXPIRED,
          "the claim has ended, or is another thread's; claim again, and write and commit on that thread");
    }
  }
}
