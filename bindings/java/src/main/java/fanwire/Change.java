package fanwire;

/** One step in a watcher's view of a map. Applied in order to an empty map, they give a copy. */
public sealed interface Change {
  /** A key has this value, which the node {@code writer} gave it. */
  record Put(byte[] key, byte[] value, long writer) implements Change {}

  /** A key that had a value has none. */
  record Removed(byte[] key, long writer) implements Change {}

  /** The map's status has changed, or all of its entries have now been listed. */
  record StatusChanged(Status status) implements Change {}

  /** The watcher fell too far behind. Its copy is to be emptied, as the entries are listed again. */
  record Reset() implements Change {}
}
