package fanwire;

import java.util.List;

/**
 * How a stopped node's messages fared. Passive subscribers are not counted.
 *
 * @param leftBehind the times that a subscriber was left behind
 * @param unconfirmed the subscribing nodes that had not confirmed everything
 * @param discarded messages that were accepted but still had no number when the time ran out
 */
public record Outcome(long leftBehind, List<Long> unconfirmed, long discarded) {
  /** Whether every subscriber has everything that it was owed. */
  public boolean isComplete() {
    return leftBehind == 0 && unconfirmed.isEmpty() && discarded == 0;
  }
}
