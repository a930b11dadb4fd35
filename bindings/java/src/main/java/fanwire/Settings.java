package fanwire;

import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.TimeUnit;

/**
 * The settings with which to open a node, each by the name that it has everywhere. An instance never
 * changes: {@code set} returns another.
 *
 * <pre>{@code
 * Settings settings = Settings.fromEnvironment().set("interface", "eth0").set("max-stall", "2s");
 * }</pre>
 */
public final class Settings {
  private final boolean fromEnvironment;
  private final List<String> file;
  private final List<String> namesAndValues;

  private Settings(boolean fromEnvironment, List<String> file, List<String> namesAndValues) {
    this.fromEnvironment = fromEnvironment;
    this.file = file;
    this.namesAndValues = namesAndValues;
    // A mistake is reported where it is made.
    values(List.of());
  }

  /** The defaults, whatever the environment says. */
  public static Settings defaults() {
    return new Settings(false, List.of(), List.of());
  }

  /**
   * The defaults, then the file that {@code FANWIRE_CONFIG} names, then the {@code FANWIRE_*} variables.
   *
   * @throws FanwireException {@code SETTING} for a file that cannot be read, an unknown name or a bad value
   */
  public static Settings fromEnvironment() {
    return new Settings(true, List.of(), List.of());
  }

  /**
   * The defaults, then this TOML file, then the {@code FANWIRE_*} variables.
   *
   * @throws FanwireException {@code SETTING} for a file that cannot be read, an unknown name or a bad value
   */
  public static Settings load(Path file) {
    return new Settings(true, List.of(file.toString()), List.of());
  }

  /**
   * Sets a setting from text, such as {@code "250us"}.
   *
   * @throws FanwireException {@code SETTING} for an unknown name or a bad value
   */
  public Settings set(String name, String value) {
    List<String> longer = new ArrayList<>(namesAndValues);
    longer.addAll(List.of(name, value));
    return new Settings(fromEnvironment, file, longer);
  }

  /**
   * Sets a number, or a size in bytes.
   *
   * @throws FanwireException {@code SETTING} for an unknown name or a bad value
   */
  public Settings set(String name, long value) {
    return set(name, Long.toString(value));
  }

  /**
   * Sets a switch.
   *
   * @throws FanwireException {@code SETTING} for an unknown name or a bad value
   */
  public Settings set(String name, boolean value) {
    return set(name, Boolean.toString(value));
  }

  /**
   * Sets a time. One of three centuries or more is {@code never}.
   *
   * @throws FanwireException {@code SETTING} for an unknown name or a bad value
   */
  public Settings set(String name, Duration value) {
    return set(name, asText(value));
  }

  /**
   * A setting's value in a form that {@code set} takes, if it has one.
   *
   * @throws FanwireException {@code SETTING} for an unknown name
   */
  public Optional<String> get(String name) {
    return values(List.of(name)).texts().stream().findFirst();
  }

  private Packed.Reader values(List<String> names) {
    return Native.check(Native.settingValues(pack().texts(names).toBytes()));
  }

  static String asText(Duration time) {
    long nanos = TimeUnit.NANOSECONDS.convert(time);
    return nanos == Wait.FOREVER ? "never" : nanos + "ns";
  }

  Packed pack() {
    return new Packed().number(fromEnvironment ? 1 : 0).texts(file).texts(namesAndValues);
  }
}
