package fanwire;

import java.lang.ref.Reference;
import java.nio.ByteBuffer;
import java.util.Objects;

/**
 * Bytes off the heap to write a message in, from {@link Publisher#claim} or {@link Publisher#loan}. Numbers are
 * little-endian.
 *
 * <pre>{@code
 * try (Claim claim = publisher.claim(16)) {
 *   claim.putLong(0, orderId).putDouble(8, price).commit();
 * }
 * }</pre>
 *
 * <p>A claim of 32 KiB or more is as a rule the very memory in which subscribers on this host read the
 * message. Any other is a buffer of the publisher's, which a commit copies. Either way an open claim
 * holds nobody up, and it is the commit that waits for the pace. Each claim of a publisher is the same
 * object. After a commit or a close, or on another thread, its methods throw with the code
 * {@code EXPIRED}. A write beyond its length is an {@link IndexOutOfBoundsException}.
 */
public final class Claim implements AutoCloseable {
  /**
   * The shortest message that has a buffer of its own in shared memory. A shorter one lies among others, so
   * writing it in place would keep the node locked for as long as the claim is open.
   */
  private static final int LEAST_SHARED = 32 << 10;
  private static final byte[] ZEROS = new byte[4096];

  private final UseGuard guard;
  private final Publisher publisher;
  private Thread writer;
  private NativeBuffer memory;
  private Hold hold;
  /** The message lies in {@code bytes} from {@code start}. That is {@link #memory}, or a window of {@link #hold}. */
  private ByteBuffer bytes;
  private int start;
  private long address;
  private int length;
  private boolean isShared;

  Claim(Publisher publisher, UseGuard guard) {
    this.publisher = publisher;
    this.guard = guard;
  }

  Claim open(int size, boolean zeroed) {
    if (size < 0) {
      throw new IllegalArgumentException("a claim cannot have " + size + " bytes");
    }
    guard.acquire();
    writer = Thread.currentThread();
    boolean isOpen = false;
    try {
      if (size < LEAST_SHARED || !borrow(size, zeroed)) {
        useOwnMemory(size, zeroed);
      }
      length = size;
      isOpen = true;
      return this;
    } finally {
      if (!isOpen) {
        close();
      }
    }
  }

  private boolean borrow(int size, boolean zeroed) {
    if (hold == null) {
      hold = new Hold();
    }
    address = publisher.lend(hold, size, zeroed);
    isShared = address != 0;
    if (isShared) {
      bytes = hold.window(address);
      start = Hold.indexOf(address);
    }
    return isShared;
  }

  private void useOwnMemory(int size, boolean zeroed) {
    if (memory == null || size > memory.capacity() || bytes != memory.bytes) {
      memory = NativeBuffer.forMessage(memory, size);
      bytes = memory.bytes;
    }
    start = 0;
    address = memory.address;
    for (int at = 0; zeroed && at < size; at += ZEROS.length) {
      bytes.put(at, ZEROS, 0, Math.min(ZEROS.length, size - at));
    }
  }

  /** The message's length. */
  public int length() {
    check();
    return length;
  }

  /** Writes a {@code byte} at {@code index}. */
  public Claim putByte(int index, byte value) {
    int at = locate(index, Byte.BYTES);
    bytes.put(at, value);
    return written();
  }

  /** Writes a {@code short} at {@code index}. */
  public Claim putShort(int index, short value) {
    int at = locate(index, Short.BYTES);
    bytes.putShort(at, value);
    return written();
  }

  /** Writes an {@code int} at {@code index}. */
  public Claim putInt(int index, int value) {
    int at = locate(index, Integer.BYTES);
    bytes.putInt(at, value);
    return written();
  }

  /** Writes a {@code long} at {@code index}. */
  public Claim putLong(int index, long value) {
    int at = locate(index, Long.BYTES);
    bytes.putLong(at, value);
    return written();
  }

  /** Writes a {@code float} at {@code index}. */
  public Claim putFloat(int index, float value) {
    int at = locate(index, Float.BYTES);
    bytes.putFloat(at, value);
    return written();
  }

  /** Writes a {@code double} at {@code index}. */
  public Claim putDouble(int index, double value) {
    int at = locate(index, Double.BYTES);
    bytes.putDouble(at, value);
    return written();
  }

  /** Copies part of an array to {@code index}. */
  public Claim putBytes(int index, byte[] source, int offset, int count) {
    int at = locate(index, count);
    bytes.put(at, source, offset, count);
    return written();
  }

  /** Copies part of a buffer to {@code index}. */
  public Claim putBytes(int index, ByteBuffer source, int offset, int count) {
    int at = locate(index, count);
    bytes.put(at, source, offset, count);
    return written();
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
      try {
        if (isShared) {
          isShared = false;
          hold.release();
        }
      } finally {
        guard.release();
      }
    }
  }

  private boolean finish(boolean moreFollows, long timeout) {
    check();
    boolean ended = true;
    try {
      ended = publisher.sendFrom(this, address, length, moreFollows, timeout);
      return ended;
    } finally {
      if (ended) {
        close();
      }
    }
  }

  private int locate(int index, int count) {
    check();
    return start + Objects.checkFromIndexSize(index, count, length);
  }

  /** Keeps the collector from ending the hold during a write. */
  private Claim written() {
    Reference.reachabilityFence(this);
    return this;
  }

  private void check() {
    if (writer != Thread.currentThread()) {
      throw new FanwireException(FanwireException.Code.EXPIRED,
          "the claim has ended, or is another thread's; claim again, and write and commit on that thread");
    }
  }
}
