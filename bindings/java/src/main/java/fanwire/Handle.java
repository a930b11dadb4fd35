package fanwire;

import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.LongUnaryOperator;

/** A native handle that closes with its node. The library refuses a closed handle, so races are safe. */
final class Handle {
  final long id;
  private final LongUnaryOperator closer;
  private final Group group;
  private volatile boolean closed;

  private Handle(long id, LongUnaryOperator closer, Group group) {
    this.id = id;
    this.closer = closer;
    this.group = group;
  }

  boolean isClosed() {
    return closed;
  }

  /** Registers a handle that was opened from this handle, and that may outlive it. */
  Handle adopt(long result, LongUnaryOperator itsCloser) {
    return group.adopt(result, itsCloser);
  }

  void close() {
    closed = true;
    group.open.remove(this);
    Native.check(closer.applyAsLong(id));
  }

  /** The open handles of one node. */
  static final class Group {
    private final Set<Handle> open = ConcurrentHashMap.newKeySet();
    private volatile boolean closed;

    /** {@code result} is what the native call that opens it returned. */
    Handle adopt(long result, LongUnaryOperator closer) {
      Handle handle = new Handle(Native.check(result), closer, this);
      open.add(handle);
      if (closed) {
        handle.close();
        throw new FanwireException(FanwireException.Code.CLOSED, "the node is closed; open a new one");
      }
      return handle;
    }

    void close() {
      closed = true;
      open.forEach(Handle::close);
    }
  }
}
