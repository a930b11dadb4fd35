package fanwire;

import java.time.Duration;
import java.util.Optional;

/** Receives requests, on one thread at a time. From {@link Node#responder}. */
public final class Responder implements AutoCloseable, Waitable {
  final Handle handle;

  Responder(Handle handle) {
    this.handle = handle;
  }

  /** Waits up to {@code timeout} for the next request. */
  public Optional<Request> next(Duration timeout) {
    return Wait.forAnswer(timeout, slice -> Native.nextRequest(handle.id, slice)).map(it -> new Request(
        it.text(), it.number(), it.data(), handle.adopt(it.number(), Native::closeRequest)));
  }

  /** Declines the requests that are waiting. Those already taken can still be answered. */
  @Override
  public void close() {
    handle.close();
  }
}
