package fanwire;

/**
 * One step in one publisher's stream on one topic. A stream has one {@link Start}. From there each
 * number comes once and in order, as a {@link Message} or inside a {@link Loss}, until an {@link End}.
 *
 * <p>An event is lent to its handler, and the same object is lent again for the next of its kind. Its
 * methods throw with the code {@code EXPIRED} outside a handler, and on any other thread. Copy what is
 * to be kept.
 */
public abstract sealed class Event permits Start, Message, Loss, End {
  final Cursor cursor;

  Event(Cursor cursor) {
    this.cursor = cursor;
  }

  /** The topic's name, which may be kept. It is allocated when it is first asked for. */
  public final String topic() {
    return current().topic();
  }

  /** The {@linkplain Node#id id} of the publishing node. */
  public final long source() {
    return current().source();
  }

  final Cursor current() {
    if (cursor.reader != Thread.currentThread() || cursor.event != this) {
      throw new FanwireException(FanwireException.Code.EXPIRED,
          "an event lasts only for its handler's call, on that thread; copy what is needed, as with toByteArray()");
    }
    return cursor;
  }
}
