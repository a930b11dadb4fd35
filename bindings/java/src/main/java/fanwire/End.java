package fanwire;

/** A stream has ended. If a publisher that vanished comes back, the same stream goes on. */
public final class End extends Event {
  private final boolean vanished;

  End(Cursor cursor, boolean vanished) {
    super(cursor);
    this.vanished = vanished;
  }

  /**
   * Whether the publisher went silent, so that it is unknown whether more messages followed. If not, it
   * closed, and every message was delivered or reported lost.
   */
  public boolean vanished() {
    current();
    return vanished;
  }
}
