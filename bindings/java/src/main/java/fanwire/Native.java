package fanwire;

import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;

/**
 * The entry points of crates/fanwire-ffi/src/java. A negative number or a null array is a failure.
 * Times are in nanoseconds. An address must be a {@link Region}'s, which is kept reachable.
 */
final class Native {
  static final long TIMED_OUT = -1;

  static {
    NativeLibrary.load();
  }

  private Native() {}

  static long check(long result) {
    if (result < 0) {
      throw failure(result);
    }
    return result;
  }

  static Packed.Reader check(byte[] answer) {
    if (answer == null) {
      throw failure(lastStatus());
    }
    return new Packed.Reader(answer);
  }

  private static FanwireException failure(long status) {
    byte[] message = lastError();
    return new FanwireException(FanwireException.Code.of(status), new String(message, StandardCharsets.UTF_8));
  }

  private static native long lastStatus();

  private static native byte[] lastError();

  static native long address(ByteBuffer direct);

  static native byte[] settingValues(byte[] settingsAndNames);

  static native long openNode(byte[] settings);

  static native byte[] describe(long node);

  static native byte[] counters(long node);

  static native byte[] notices(long node);

  static native byte[] subscriberFigures(long node);

  static native byte[] survey(long node, long listen);

  static native byte[] explainSilence(long node, byte[] patterns);

  static native long drive(long node);

  static native long drain(long node, long timeout);

  static native byte[] shutDown(long node, long limit);

  static native long closeNode(long node);

  static native long openPublisher(long node, byte[] topic);

  static native long publish(long publisher, long address, int length, boolean moreFollows, long timeout);

  static native long publishBatch(long publisher, long address, int length, boolean moreFollows, long timeout);

  static native long flush(long publisher);

  static native long subscribers(long publisher);

  static native long awaitSubscribers(long publisher, int count, long timeout);

  static native long closePublisher(long publisher);

  static native long subscribe(long node, byte[] subscription);

  static native long poll(long subscriber, long address, int capacity, int limit, long timeout);

  static native long closeSubscriber(long subscriber);
}
