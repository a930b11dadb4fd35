package fanwire;

/** A stream has ended. If a publisher that vanished comes back, the same stream goes on. */
public final class End extends Event {
  private final boolean vanished;
  private final boolean aborted;

  End(Cursor cursor, boolean vanished, boolean aborted) {
    super(cursor);
    this.vanished = vanished;
    this.aborted = aborted;
  }

  /**
   * Whether the stream was cut short: the publisher went silent, so that it is unknown whether more messages
   * followed, or it {@linkplain #aborted aborted}. If not, it closed, and every message was delivered or
   * reported lost.
   */
  public boolean vanished() {
    current();
    return vanished;
  }

  /** Whether the publisher said that it stopped before its input was done. It will not come back. */
  public boolean aborted() {
    current();
    return aborted;
  }
}
