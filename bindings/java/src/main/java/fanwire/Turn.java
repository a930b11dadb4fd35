package fanwire;

import java.util.concurrent.atomic.AtomicBoolean;

/** Refuses a second user of something, where a lock would make it wait. */
final class Turn {
  private final AtomicBoolean taken = new AtomicBoolean();
  private final String refusal;

  Turn(String refusal) {
    this.refusal = refusal;
  }

  void take() {
    if (!taken.compareAndSet(false, true)) {
      throw new FanwireException(FanwireException.Code.IN_USE, refusal);
    }
  }

  void release() {
    taken.setRelease(false);
  }
}
