package fanwire;

/** Consecutive messages that this subscription will never get. */
public final class Loss extends Event {
  /** Whether the subscription asked to skip messages. */
  final boolean expected;

  Loss(Cursor cursor, boolean expected) {
    super(cursor);
    this.expected = expected;
  }

  /** The number of the first message lost. */
  public long first() {
    return current().number();
  }

  /** The number of the last message lost. */
  public long last() {
    return current().bytes.getLong(cursor.body);
  }

  /** How many messages were lost. */
  public long count() {
    return last() - first() + 1;
  }
}
