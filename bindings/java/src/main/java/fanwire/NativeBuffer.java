package fanwire;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;

/** Memory off the heap that Java owns, so that no close can free it while it is being read. */
final class NativeBuffer {
  /** The library's limit on a message. The setting {@code memory} can lower it. */
  static final int MAX_MESSAGE = 64 << 20;

  final ByteBuffer bytes;
  final long address;

  NativeBuffer(int capacity) {
    bytes = ByteBuffer.allocateDirect(capacity).order(ByteOrder.LITTLE_ENDIAN);
    address = Native.address(bytes);
  }

  int capacity() {
    return bytes.capacity();
  }

  /** {@code memory}, which may be null, or a new one if a message of that length would not fit. */
  static NativeBuffer forMessage(NativeBuffer memory, int length) {
    if (memory != null && length <= memory.capacity()) {
      return memory;
    }
    if (length > MAX_MESSAGE) {
      throw new FanwireException(FanwireException.Code.TOO_LARGE, "a message of " + length
          + " bytes is over the limit of " + MAX_MESSAGE + "; split it into smaller messages");
    }
    return forGrowth(length);
  }

  /** Rounds the length up, so that a slowly rising size seldom needs another buffer. */
  static NativeBuffer forGrowth(int length) {
    return new NativeBuffer(Math.max(length, Integer.highestOneBit(Math.max(length - 1, 128)) << 1));
  }
}
