package fanwire;

import java.time.Duration;
import java.util.List;

/** What to subscribe to, and how. An instance never changes: each option returns another. */
public final class Subscription {
  private static final int PASSIVE = 1, LATEST = 2, ARRIVAL_ORDER = 4, NO_HISTORY = 8;
  private static final long NODES_DELAY = 0, NO_LIMIT = -1;

  private final List<String> patterns;
  private final int flags;
  private final long maxDelay;
  private final long history;

  private Subscription(List<String> patterns, int flags, long maxDelay, long history) {
    this.patterns = patterns;
    this.flags = flags;
    this.maxDelay = maxDelay;
    this.history = history;
  }

  /**
   * The topics that match any of these patterns, in which {@code *} stands for one part of a name
   * and a final {@code **} for one or more. A message that matches several comes once.
   */
  public static Subscription of(String... patterns) {
    return new Subscription(List.of(patterns), 0, NODES_DELAY, 0);
  }

  /** Never holds a publisher back: when it falls behind, it loses messages instead. */
  public Subscription passive() {
    return with(PASSIVE);
  }

  /** Of the messages that are waiting on a stream, delivers only the newest. It is passive too. */
  public Subscription latest() {
    return with(LATEST);
  }

  /** Delivers messages as they arrive, each once, while repair goes on. */
  public Subscription arrivalOrder() {
    return with(ARRIVAL_ORDER);
  }

  /** Gives up on a gap after this long, whatever the setting {@code max-delay}. It is passive too. */
  public Subscription maxDelay(Duration limit) {
    return new Subscription(patterns, flags, Math.max(1, Wait.nanos(limit)), history);
  }

  /** Waits for a gap without limit, whatever the setting {@code max-delay}. */
  public Subscription noMaxDelay() {
    return new Subscription(patterns, flags, NO_LIMIT, history);
  }

  /**
   * Begins each topic with up to this many retained messages, whatever the setting {@code history}.
   *
   * @throws IllegalArgumentException if {@code count} is negative
   */
  public Subscription history(long count) {
    if (count < 0) {
      throw new IllegalArgumentException("a history cannot have " + count + " messages");
    }
    return new Subscription(patterns, count == 0 ? flags | NO_HISTORY : flags & ~NO_HISTORY, maxDelay, count);
  }

  private Subscription with(int flag) {
    return new Subscription(patterns, flags | flag, maxDelay, history);
  }

  List<String> patterns() {
    return patterns;
  }

  boolean isLatest() {
    return (flags & LATEST) != 0;
  }

  byte[] pack() {
    return new Packed().texts(patterns).number(flags).number(maxDelay).number(history).toBytes();
  }
}
