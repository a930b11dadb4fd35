package fanwire;

import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.Objects;

/**
 * A whole message, lent as an {@link Event} is. Numbers are little-endian. Only {@link #toByteArray},
 * {@link #text} and {@link #slice} allocate. A read beyond its length is an {@link IndexOutOfBoundsException}.
 */
public final class Message extends Event {
  Message(Cursor cursor) {
    super(cursor);
  }

  /** Counts from 1 for each source and topic. */
  public long seq() {
    return current().number();
  }

  /** The message's length in bytes. */
  public int length() {
    return current().length;
  }

  /**
   * Whether the bytes are read where the publisher wrote them, in shared memory. That is as a rule so for a
   * message of 32 KiB or more from this host.
   */
  public boolean isShared() {
    return current().isShared();
  }

  /** The {@code byte} at {@code index}. */
  public byte getByte(int index) {
    int at = locate(index, Byte.BYTES);
    return cursor.data.get(at);
  }

  /** The {@code short} at {@code index}. */
  public short getShort(int index) {
    int at = locate(index, Short.BYTES);
    return cursor.data.getShort(at);
  }

  /** The {@code int} at {@code index}. */
  public int getInt(int index) {
    int at = locate(index, Integer.BYTES);
    return cursor.data.getInt(at);
  }

  /** The {@code long} at {@code index}. */
  public long getLong(int index) {
    int at = locate(index, Long.BYTES);
    return cursor.data.getLong(at);
  }

  /** The {@code float} at {@code index}. */
  public float getFloat(int index) {
    int at = locate(index, Float.BYTES);
    return cursor.data.getFloat(at);
  }

  /** The {@code double} at {@code index}. */
  public double getDouble(int index) {
    int at = locate(index, Double.BYTES);
    return cursor.data.getDouble(at);
  }

  /** Copies {@code count} bytes from {@code index} into an array. */
  public void getBytes(int index, byte[] target, int offset, int count) {
    int at = locate(index, count);
    cursor.data.get(at, target, offset, count);
  }

  /** Appends the message to a buffer, whose position moves past it. */
  public void copyTo(ByteBuffer target) {
    int length = length();
    target.put(target.position(), cursor.data, cursor.offset, length).position(target.position() + length);
  }

  /** A copy that may be kept. */
  public byte[] toByteArray() {
    byte[] copy = new byte[length()];
    getBytes(0, copy, 0, copy.length);
    return copy;
  }

  /** The message, decoded as UTF-8. */
  public String text() {
    return new String(toByteArray(), StandardCharsets.UTF_8);
  }

  /**
   * For a decoder that reads in place: a read-only direct buffer with the message at {@link #offset}. It
   * is the same object until a large message needs a larger one. Nothing checks its use: after the
   * handler returns it is still safe to read, but holds other messages. Its position and limit stay as they
   * were left, so {@code clear} it before setting them. A {@linkplain #isShared shared} message is copied
   * into it, which {@link #slice} avoids.
   */
  public ByteBuffer buffer() {
    return current().buffer();
  }

  /** Where the message begins in {@link #buffer}. */
  public int offset() {
    return current().offsetInBuffer();
  }

  /**
   * A new read-only, little-endian direct buffer of exactly the message, which is never a copy. After the handler
   * returns it is still safe to read, but holds other messages. That of a {@linkplain #isShared shared} message keeps
   * the publisher's ring in memory until it has been collected.
   */
  public ByteBuffer slice() {
    return current().slice();
  }

  private int locate(int index, int count) {
    return Objects.checkFromIndexSize(index, count, length()) + cursor.offset;
  }
}
