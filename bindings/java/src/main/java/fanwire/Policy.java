package fanwire;

import java.time.Duration;
import java.util.ArrayList;
import java.util.List;

/**
 * How a node treats one topic: its {@code pace}, {@code max-stall}, {@code retain}, {@code data-limit},
 * {@code traffic-class} and {@code paced-by}. What a policy leaves out comes from the settings file's sections, or
 * else from the node's {@link Settings}. An instance never changes: {@code set} returns another.
 *
 * <pre>{@code
 * Publisher quotes = node.publisher("quotes", Policy.empty().set("pace", "source").set("data-limit", "100Mbit"));
 * }</pre>
 */
public final class Policy {
  private static final Policy EMPTY = new Policy(List.of());

  private final List<String> namesAndValues;

  private Policy(List<String> namesAndValues) {
    this.namesAndValues = namesAndValues;
  }

  /** A policy that gives no setting. */
  public static Policy empty() {
    return EMPTY;
  }

  /**
   * Sets a setting from text, such as {@code "250ms"}.
   *
   * @throws FanwireException {@code SETTING} for a name that a topic does not have, or a bad value
   */
  public Policy set(String name, String value) {
    List<String> longer = new ArrayList<>(namesAndValues);
    longer.addAll(List.of(name, value));
    Policy policy = new Policy(longer);
    Native.check(Native.checkPolicy(policy.pack().toBytes()));
    return policy;
  }

  /**
   * Sets a count.
   *
   * @throws FanwireException {@code SETTING} for a name that a topic does not have, or a bad value
   */
  public Policy set(String name, long value) {
    return set(name, Long.toString(value));
  }

  /**
   * Sets a time. One of three centuries or more is {@code never}.
   *
   * @throws FanwireException {@code SETTING} for a name that a topic does not have, or a bad value
   */
  public Policy set(String name, Duration value) {
    return set(name, Settings.asText(value));
  }

  Packed pack() {
    return new Packed().texts(namesAndValues);
  }
}
