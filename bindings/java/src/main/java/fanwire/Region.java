package fanwire;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;

/** Memory off the heap that Java owns, so that no close can free it while it is being read. */
final class Region {
  /** The library's limit on a message. The setting {@code memory} can lower it. */
  static final int MAX_MESSAGE = 64 << 20;

  final ByteBuffer bytes;
  final long address;

  Region(int capacity) {
    bytes = ByteBuffer.allocateDirect(capacity).order(ByteOrder.LITTLE_ENDIAN);
    address = Native.address(bytes);
  }

  int capacity() {
    return bytes.capacity();
  }

  /** {@code region}, which may be null, or a new one if a message of that length would not fit. */
  static Region forMessage(Region region, int length) {
    if (region != null && length <= region.capacity()) {
      return region;
    }
    if (length > MAX_MESSAGE) {
      throw new FanwireException(FanwireException.Code.TOO_LARGE, "a message of " + length
          + " bytes is over the limit of " + MAX_MESSAGE + "; split it into smaller messages");
    }
    return forGrowth(length);
  }

  /** Rounds up, so that a slowly rising size seldom needs another. */
  static Region forGrowth(int length) {
    return new Region(Math.max(length, Integer.highestOneBit(Math.max(length - 1, 128)) << 1));
  }
}
