package fanwire;

/** How far a copy of a map can be relied on. */
public enum Status {
  // In the order of the native library's numbers.
  /** It has no entries yet, and writes wait. */
  IMPORTING,
  /** As far as it knows, it lacks only the writes that are on their way. */
  CURRENT,
  /** It lacks writes, has lost touch with at least half of the members, or could not look for them. */
  STALE
}
