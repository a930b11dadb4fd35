package fanwire;

/** What {@link Node#awaitAny} can wait on. */
public sealed interface Waitable permits Subscriber, Responder, Replies, Watcher {}
