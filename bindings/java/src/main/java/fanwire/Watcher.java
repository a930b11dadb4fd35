package fanwire;

import java.time.Duration;
import java.util.Optional;

/** The changes to a map, for one thread at a time. It keeps the node a member. From {@link ReplicatedMap#watch}. */
public final class Watcher implements AutoCloseable, Waitable {
  private static final int PUT = 0, REMOVED = 1, STATUS_CHANGED = 2;

  final Handle handle;

  Watcher(Handle handle) {
    this.handle = handle;
  }

  /**
   * Waits up to {@code timeout} for the next change.
   *
   * @throws FanwireException {@code NO_MEMBERS} or {@code LEFT}
   */
  public Optional<Change> next(Duration timeout) {
    return Wait.forAnswer(timeout, slice -> Native.nextChange(handle.id, slice)).map(Watcher::read);
  }

  /** Ends the watch. */
  @Override
  public void close() {
    handle.close();
  }

  private static Change read(Packed.Reader change) {
    int kind = (int) change.number();
    byte[] key = change.data();
    byte[] value = change.data();
    long writer = change.number();
    return switch (kind) {
      case PUT -> new Change.Put(key, value, writer);
      case REMOVED -> new Change.Removed(key, writer);
      case STATUS_CHANGED -> new Change.StatusChanged(Status.values()[(int) change.number()]);
      default -> new Change.Reset();
    };
  }
}
