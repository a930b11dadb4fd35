package fanwire;

import java.lang.ref.Reference;
import java.nio.ByteBuffer;
import java.util.Objects;

/**
 * Messages gathered off the heap, which {@link Publisher#publish(Batch)} publishes in one native call.
 * It is the fastest way to publish small messages. Use it again and again, from one thread at a time.
 *
 * <pre>{@code
 * if (!batch.add(message)) {
 *   publisher.publishMore(batch);
 *   batch.add(message);
 * }
 * }</pre>
 */
public final class Batch {
  private final NativeBuffer memory;
  private int start;
  private int end;

  /**
   * A batch of {@code capacity} bytes, of which each message takes its length and 4.
   *
   * @throws IllegalArgumentException if {@code capacity} is negative
   */
  public Batch(int capacity) {
    memory = new NativeBuffer(capacity);
  }

  /**
   * Adds a message, or returns false if the batch must be published first.
   *
   * @throws FanwireException {@code TOO_LARGE} if it would not fit an empty batch
   */
  public boolean add(byte[] data) {
    return add(data, 0, data.length);
  }

  /** As {@link #add(byte[])}, with part of an array. */
  public boolean add(byte[] data, int offset, int length) {
    Objects.checkFromIndexSize(offset, length, data.length);
    if (!hasRoom(length)) {
      return false;
    }
    memory.bytes.putInt(end, length).put(end + Integer.BYTES, data, offset, length);
    end += Integer.BYTES + length;
    return true;
  }

  /** As {@link #add(byte[])}, with a buffer's remaining bytes. Its position is left as it was. */
  public boolean add(ByteBuffer data) {
    return add(data, data.position(), data.remaining());
  }

  /** As {@link #add(byte[])}, with part of a buffer. */
  public boolean add(ByteBuffer data, int offset, int length) {
    Objects.checkFromIndexSize(offset, length, data.limit());
    if (!hasRoom(length)) {
      return false;
    }
    memory.bytes.putInt(end, length).put(end + Integer.BYTES, data, offset, length);
    end += Integer.BYTES + length;
    return true;
  }

  /** Whether no message is waiting to be published. */
  public boolean isEmpty() {
    return start == end;
  }

  /** Discards the messages that are waiting. */
  public void clear() {
    start = 0;
    end = 0;
  }

  private boolean hasRoom(int length) {
    int longest = memory.capacity() - Integer.BYTES;
    if (length > longest) {
      throw new FanwireException(FanwireException.Code.TOO_LARGE, "a message of " + length + " bytes can never "
          + "fit a batch of " + memory.capacity() + "; publish it by itself, or make the batch larger");
    }
    return length <= longest - end;
  }

  /** Makes one native call and returns its result. The messages that it published leave the batch. */
  long publish(long publisher, boolean moreFollows, long timeout) {
    // Read once and checked, so that a race between threads cannot reach outside the memory.
    int from = start;
    int length = end - from;
    Objects.checkFromIndexSize(from, length, memory.capacity());
    long published = Native.publishBatch(publisher, memory.address + from, length, moreFollows, timeout);
    Reference.reachabilityFence(memory);
    if (published == length) {
      clear();
    } else if (published > 0) {
      start = from + (int) published;
    } else if (published == 0) {
      throw new FanwireException(FanwireException.Code.IN_USE, "two threads used the batch at once; clear it");
    }
    return published;
  }
}
