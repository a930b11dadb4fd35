package fanwire;

import java.util.concurrent.atomic.AtomicBoolean;

/** Refuses a second user of an object at once, where a lock would make that user wait. */
final class UseGuard {
  private final AtomicBoolean taken = new AtomicBoolean();
  private final String busyMessage;

  UseGuard(String busyMessage) {
    this.busyMessage = busyMessage;
  }

  void acquire() {
    if (!taken.compareAndSet(false, true)) {
      throw new FanwireException(FanwireException.Code.IN_USE, busyMessage);
    }
  }

  void release() {
    taken.setRelease(false);
  }
}
