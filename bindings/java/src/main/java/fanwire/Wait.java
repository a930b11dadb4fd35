package fanwire;

import java.time.Duration;
import java.util.Optional;
import java.util.concurrent.TimeUnit;
import java.util.function.LongFunction;
import java.util.function.LongUnaryOperator;

/** Waits in slices, between which an interrupt is noticed. Times are in nanoseconds. */
final class Wait {
  /** Nearly three centuries. */
  static final long FOREVER = Long.MAX_VALUE;
  static final Duration NO_LIMIT = Duration.ofNanos(FOREVER);

  private static final long SLICE = 100_000_000;

  private Wait() {}

  static long nanos(Duration time) {
    return Math.max(0, TimeUnit.NANOSECONDS.convert(time));
  }

  static long slice(long left) {
    return Math.min(left, SLICE);
  }

  /** The time left once a slice has passed with no result. It throws if the thread was interrupted. */
  static long afterSlice(long left) {
    if (left > 0 && Thread.currentThread().isInterrupted()) {
      throw new FanwireException(FanwireException.Code.INTERRUPTED, "the thread was interrupted while it waited");
    }
    return left - slice(left);
  }

  /** Repeats a native call that takes a timeout, and returns whether it succeeded in time. */
  static boolean until(Duration timeout, LongUnaryOperator call) {
    long left = nanos(timeout);
    do {
      long status = call.applyAsLong(slice(left));
      if (status != Native.TIMED_OUT) {
        Native.check(status);
        return true;
      }
      left = afterSlice(left);
    } while (left > 0);
    return false;
  }

  /** As {@link #until}, for a call that gives an answer. */
  static Optional<Packed.Reader> forAnswer(Duration timeout, LongFunction<byte[]> call) {
    long left = nanos(timeout);
    Optional<Packed.Reader> answer;
    do {
      answer = Native.check(call.apply(slice(left)), FanwireException.Code.TIMED_OUT);
    } while (answer.isEmpty() && (left = afterSlice(left)) > 0);
    return answer;
  }
}
