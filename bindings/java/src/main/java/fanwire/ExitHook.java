package fanwire;

/**
 * Lets what a node has published leave before the JVM exits. It does not close the node, which the
 * application's own hooks may still be using.
 */
final class ExitHook {
  private static final long TIMEOUT_NANOS = 500_000_000;

  private final Thread thread;

  ExitHook(long node) {
    thread = new Thread(() -> drain(node), "fanwire-exit");
    unlessExiting(() -> Runtime.getRuntime().addShutdownHook(thread));
  }

  void remove() {
    unlessExiting(() -> Runtime.getRuntime().removeShutdownHook(thread));
  }

  private static void drain(long node) {
    if (Native.drain(node, TIMEOUT_NANOS) == Native.TIMED_OUT) {
      System.getLogger("fanwire").log(System.Logger.Level.WARNING,
          "the JVM is exiting before a node has sent everything; close the node first");
    }
  }

  private static void unlessExiting(Runnable change) {
    try {
      change.run();
    } catch (IllegalStateException exiting) {
      // The hooks are running already, and can no longer be changed.
      return;
    }
  }
}
