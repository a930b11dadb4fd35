package fanwire;

/** A call failed. The message has the cause and the remedy. */
public class FanwireException extends RuntimeException {
  private static final long serialVersionUID = 1L;

  /** The kinds of failure. */
  public enum Code {
    /** The time allowed has passed. */
    TIMED_OUT(-1),
    /** The handle or its node has been closed. */
    CLOSED(-2),
    /** A bad name, or options that cannot be combined. */
    ARGUMENT(-3),
    /** A setting is misspelt, or has a value that cannot be used. */
    SETTING(-4),
    /** The interface does not exist, or cannot do what the settings ask. */
    INTERFACE(-5),
    /** The message is over the limit. */
    TOO_LARGE(-6),
    /** There are as many of something as there can be. */
    LIMIT(-7),
    /** The handle is in another call, on another thread or around this handler. */
    IN_USE(-8),
    /** The handle was inherited through {@code fork}. */
    FORKED(-9),
    /** The operating system refused something. */
    SYSTEM(-10),
    /** A fault in Fanwire. Close the node. */
    INTERNAL(-11),
    /** A request was not sent, as no responder was found. */
    NO_RESPONDERS(-12),
    /** Every responder has dropped the request or gone. */
    NO_REPLY(-13),
    /** A map has no member, and this node was not to begin it. */
    NO_MEMBERS(-14),
    /** This node has had to leave a map. The other members go on. */
    LEFT(-15),
    /** Nobody was found, but the node's seeds or etcd have never answered. */
    DISCOVERY(-16),
    /** An event or a claim was used after its time, or on another thread. */
    EXPIRED(0),
    /** The thread was interrupted while it waited. It is still marked as interrupted. */
    INTERRUPTED(0),
    /** Messages were or may be lost, and {@link Handler#onLoss} or {@link Handler#onEnd} is not overridden. */
    LOST(0);

    /** The native library's number for it, or 0 if it arises in Java. */
    final int status;

    Code(int status) {
      this.status = status;
    }

    static Code of(long status) {
      for (Code code : values()) {
        if (code.status == status) {
          return code;
        }
      }
      return INTERNAL;
    }
  }

  /** The kind of failure. */
  private final Code code;

  FanwireException(Code code, String message) {
    super(message);
    this.code = code;
  }

  /** The kind of failure. */
  public Code code() {
    return code;
  }
}
