package fanwire;

import java.util.List;

/** Warns of patterns that have another system's wildcard. */
final class WildcardHints {
  private WildcardHints() {}

  /** {@code result} is what the native call that took the patterns returned. */
  static void log(long result, List<String> patterns) {
    Native.check(result);
    for (String hint : Native.check(Native.wildcardHints(new Packed().texts(patterns).toBytes())).texts()) {
      System.getLogger("fanwire").log(System.Logger.Level.WARNING, hint);
    }
  }
}
