package fanwire;

import java.lang.ref.Reference;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;

/** A subscriber's place in a batch of events, in the form of crates/fanwire-ffi/src/java/batch.rs. */
final class Cursor {
  private static final int MESSAGE = 0, START = 1, LOSS = 2, END = 3, VANISHED = 4, STREAM = 5, ABORTED = 6;
  private static final int SHARED = 7;
  private static final int LENGTH = 4, NUMBER = 8, HEADER = 16;
  private static final int FIRST_CAPACITY = 64 << 10;

  /** The thread that may use {@link #event}, or null outside a poll. */
  Thread reader;
  Event event;
  ByteBuffer bytes;
  int body;
  /** The message lies in {@code data} from {@code offset}. That is the batch, or a window of {@link #hold}. */
  ByteBuffer data;
  int offset;
  int length;

  /** The batch for the application, whose changes to its order or limit must not affect ours. */
  private ByteBuffer lent;
  private final Hold hold = new Hold();
  private boolean isHolding;
  /** Whether {@link #buffer} has copied the shared message behind the batch. */
  private boolean isCopied;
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
      size = (int) Native.check(Native.poll(subscriber, hold.id, memory.address, memory.capacity(), limit, timeout));
      Reference.reachabilityFence(this);
      if (size <= memory.capacity()) {
        break;
      }
      use(NativeBuffer.forGrowth(size));
    }
    next = 0;
    end = size;
  }

  /** Ends a poll. Once no event of the batch is to come, its shared messages go back to their publishers. */
  void finish(boolean isClosed) {
    reader = null;
    if (isHolding && (isClosed || !hasNext())) {
      next = end;
      isHolding = false;
      hold.release();
    }
    Reference.reachabilityFence(this);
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
      case MESSAGE -> handler.onMessage(copiedMessage());
      case SHARED -> handler.onMessage(sharedMessage());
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

  private Message copiedMessage() {
    if (data != bytes) {
      data = bytes;
    }
    offset = body;
    return lend(message);
  }

  private Message sharedMessage() {
    isHolding = true;
    isCopied = false;
    data = hold.window(sharedAddress());
    offset = Hold.indexOf(sharedAddress());
    length = (int) bytes.getLong(body + Long.BYTES);
    return lend(message);
  }

  private long sharedAddress() {
    return bytes.getLong(body);
  }

  boolean isShared() {
    return data != bytes;
  }

  /** The application may keep this buffer, so a shared message is copied into it. */
  ByteBuffer buffer() {
    if (isShared() && !isCopied) {
      copyBehindBatch();
    }
    return lent;
  }

  int offsetInBuffer() {
    return isShared() ? end : body;
  }

  private void copyBehindBatch() {
    if (end + length > memory.capacity()) {
      NativeBuffer larger = NativeBuffer.forGrowth(end + length);
      larger.bytes.put(0, bytes, 0, end);
      use(larger);
    }
    bytes.put(end, data, offset, length);
    isCopied = true;
  }

  ByteBuffer slice() {
    ByteBuffer slice = isShared() ? hold.share(sharedAddress(), length) : bytes.slice(body, length).asReadOnlyBuffer();
    return slice.order(ByteOrder.LITTLE_ENDIAN);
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
