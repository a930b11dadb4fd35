package fanwire;

import java.time.Duration;
import java.util.Optional;

/** Yields a topic's present view and then each later one, to one thread at a time. From {@link Node#watch}. */
public final class Views implements AutoCloseable {
  private final Handle handle;

  Views(Handle handle) {
    this.handle = handle;
  }

  /** Waits up to {@code timeout} for the next view. */
  public Optional<View> next(Duration timeout) {
    return Wait.forAnswer(timeout, slice -> Native.nextView(handle.id, slice)).map(it ->
        new View(it.number(), it.list(Packed.Reader::number), it.list(Packed.Reader::number), it.number() != 0));
  }

  /** Ends the watch. */
  @Override
  public void close() {
    handle.close();
  }
}
