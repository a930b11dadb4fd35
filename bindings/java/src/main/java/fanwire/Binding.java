package fanwire;

import java.time.Duration;

/** Which map to join, and how. An instance never changes: each option returns another. */
public final class Binding {
  private final String name;
  private final boolean joinOnly;
  private final long tombstones;

  private Binding(String name, boolean joinOnly, long tombstones) {
    this.name = name;
    this.joinOnly = joinOnly;
    this.tombstones = tombstones;
  }

  /** A name is written as a topic is. */
  public static Binding of(String name) {
    return new Binding(name, false, 0);
  }

  /** If the map has no member, its calls throw with the code {@code NO_MEMBERS} rather than begin it here. */
  public Binding joinOnly() {
    return new Binding(name, true, tombstones);
  }

  /** The least time for which a removed key is remembered; an hour by default. */
  public Binding tombstones(Duration life) {
    return new Binding(name, joinOnly, Math.max(1, Wait.nanos(life)));
  }

  byte[] pack() {
    return new Packed().text(name).number(joinOnly ? 1 : 0).number(tombstones).toBytes();
  }
}
