package fanwire;

/** The subscription has been matched to a publisher's topic. Its first message may come much later. */
public final class Start extends Event {
  Start(Cursor cursor) {
    super(cursor);
  }

  /** The number of the first message that this subscription is owed. */
  public long seq() {
    return current().number();
  }
}
