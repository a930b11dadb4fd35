package fanwire;

import java.lang.ref.Cleaner;
import java.lang.ref.Reference;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;

/**
 * Keeps shared memory for the one thread that is using it in place. No close frees that memory: only that
 * thread's {@link #release} does, or the collector once this object is unreachable.
 */
final class Hold {
  private static final Cleaner CLEANER = Cleaner.create();

  /** A window begins at a multiple of this, and is long enough for any message that begins before the next. */
  private static final int WINDOW_STEP = 1 << 30;
  private static final int WINDOWS = 16;

  final long id = closeWith(this, Native.openHold());
  private final ByteBuffer[] windows = new ByteBuffer[WINDOWS];
  private final long[] windowStarts = new long[WINDOWS];

  private static long closeWith(Object owner, long opened) {
    long hold = Native.check(opened);
    CLEANER.register(owner, () -> Native.closeHold(hold));
    return hold;
  }

  /**
   * A buffer in which the held memory at {@code address} begins at {@link #indexOf}. Few are ever made, so large
   * messages make no garbage. Most of a window is not held, so it must never reach the application.
   */
  ByteBuffer window(long address) {
    long start = address - indexOf(address);
    int slot = (int) (address / WINDOW_STEP % WINDOWS);
    if (windows[slot] == null || windowStarts[slot] != start) {
      windows[slot] = Native.wrap(start, WINDOW_STEP + NativeBuffer.MAX_MESSAGE).order(ByteOrder.LITTLE_ENDIAN);
      windowStarts[slot] = start;
    }
    return windows[slot];
  }

  /** The first window begins at 1, as a buffer's address cannot be 0. */
  static int indexOf(long address) {
    return (int) (address - Math.max(1, address & -WINDOW_STEP));
  }

  /** A buffer of a held message, for the application. It stays mapped while it or a slice of it is reachable. */
  ByteBuffer share(long address, int length) {
    ByteBuffer root = Native.wrap(address, length);
    closeWith(root, Native.holdMapping(id, address));
    Reference.reachabilityFence(this);
    return root.asReadOnlyBuffer();
  }

  void release() {
    Native.check(Native.releaseHold(id));
    Reference.reachabilityFence(this);
  }
}
