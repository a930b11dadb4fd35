package fanwire;

/** Is given a subscription's {@linkplain Event events}. It may publish, and may close any handle. */
@FunctionalInterface
public interface Handler {
  /** A whole message. */
  void onMessage(Message message);

  /**
   * Messages will never be delivered. So that this is not missed, it throws unless it is overridden or
   * the subscription is for the {@linkplain Subscription#latest latest} only.
   *
   * @throws FanwireException {@code LOST}
   */
  default void onLoss(Loss loss) {
    if (!loss.expected) {
      throw new FanwireException(FanwireException.Code.LOST, "messages " + loss.first() + " to " + loss.last()
          + " of " + loss.topic() + " were lost; poll again to go on, or override Handler.onLoss");
    }
  }

  /** A stream begins. */
  default void onStart(Start start) {}

  /**
   * The publisher closed, aborted or vanished. Unless it closed, its last messages may be missing, so then
   * this throws unless it is overridden.
   *
   * @throws FanwireException {@code LOST}
   */
  default void onEnd(End end) {
    if (end.vanished()) {
      throw new FanwireException(FanwireException.Code.LOST, String.format("node %016x %s, so its last "
          + "messages on %s may be lost; poll again to go on, or override Handler.onEnd",
          end.source(), end.aborted() ? "aborted" : "vanished", end.topic()));
    }
  }
}
