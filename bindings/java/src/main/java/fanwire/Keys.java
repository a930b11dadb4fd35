package fanwire;

import java.nio.file.Path;

/** Makes keys for the setting {@code key-file}. */
public final class Keys {
  private Keys() {}

  /**
   * Writes a random key to a new file that only its owner can read, and returns its id, which is no secret.
   *
   * @throws FanwireException {@code SYSTEM}, also if the file exists
   */
  public static long generate(Path file) {
    return Native.check(Native.generateKey(new Packed().text(file.toString()).toBytes()));
  }
}
