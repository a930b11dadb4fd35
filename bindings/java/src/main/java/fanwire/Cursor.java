package fanwire;

import java.lang.ref.Reference;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;

/** A subscriber's place in a batch of events, in the form of crates/fanwire-ffi/src/java/batch.rs. */
final class Cursor {
  private static final int MESSAGE = 0, START = 1, LOSS = 2, END = 3, VANISHED = 4, STREAM = 5, ABORTED = 6;
  private static final int LENGTH = 4, NUMBER = 8, HEADER = 16;
  private static final int FIRST_CAPACITY = 64 << 10;

  /** The thread that may use {@link #event}, or null outside a poll. */
  Thread reader;
  Event event;
  ByteBuffer bytes;
  /** The same bytes for the application, whose changes to its order or limit must not affect ours. */
  ByteBuffer lent;
  int body;
  int length;

  private final Message message = new Message(this);
  private final Start start = new Start(this);
  private final End closed = new End(this, false, false);
  private final End vanished = new End(this, true, false);
  private final End aborted = new End(this, true, true);
  private final Loss loss;
  private final TopicNames names = new TopicNames();
  private NativeBuffer memory;
  private int next;
  private int end;
  private int stream;
  private String topic;

  Cursor(boolean expectsLoss) {
    loss = new Loss(this, expectsLoss);
    use(new NativeBuffer(FIRST_CAPACITY));
  }

  private void use(NativeBuffer larger) {
    lent = larger.bytes.asReadOnlyBuffer().order(ByteOrder.LITTLE_ENDIAN);
    bytes = larger.bytes;
    memory = larger;
  }

  boolean hasNext() {
    return next < end;
  }

  /** Takes the next batch, which may be empty, from the native library. */
  void fetch(long subscriber, int limit, long timeout) {
    int size;
    while (true) {
      size = (int) Native.check(Native.poll(subscriber, memory.address, memory.capacity(), limit, timeout));
      Reference.reachabilityFence(memory);
      if (size <= memory.capacity()) {
        break;
      }
      use(NativeBuffer.forGrowth(size));
    }
    next = 0;
    end = size;
  }

  /** Moves past the next event before handing it over, so that a handler that throws does not get it again. */
  void deliver(Handler handler) {
    int kind = advance();
    if (kind == STREAM) {
      stream = body - HEADER;
      topic = null;
      kind = advance();
    }
    switch (kind) {
      case MESSAGE -> handler.onMessage(lend(message));
      case START -> handler.onStart(lend(start));
      case LOSS -> handler.onLoss(lend(loss));
      case END -> handler.onEnd(lend(closed));
      case VANISHED -> handler.onEnd(lend(vanished));
      case ABORTED -> handler.onEnd(lend(aborted));
      default -> throw new FanwireException(FanwireException.Code.INTERNAL,
          "the jar does not match its native library; build both again");
    }
  }

  private int advance() {
    int record = next;
    length = bytes.getInt(record + LENGTH);
    body = record + HEADER;
    next = body + (length + 7 & -8);
    return bytes.getInt(record);
  }

  private <E extends Event> E lend(E kind) {
    // Storing a reference costs the collector's barrier, and most events are of the last one's kind.
    if (event != kind) {
      event = kind;
    }
    return kind;
  }

  long number() {
    return bytes.getLong(body - HEADER + NUMBER);
  }

  long source() {
    return bytes.getLong(stream + NUMBER);
  }

  String topic() {
    if (topic == null) {
      topic = names.find(bytes, stream + HEADER, bytes.getInt(stream + LENGTH));
    }
    return topic;
  }
}
