package fanwire;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;

/**
 * A copy of a map that every member can write to. It lives while it has a member. Any thread may use it.
 *
 * <p>Reads are local. A write takes effect here at once, and members that can reach each other end
 * identical. Keys and values are bytes; the methods that take text use UTF-8.
 *
 * <p>Each method but {@code close} can throw with the code {@code LEFT}, and with {@code NO_MEMBERS} if the
 * map was {@linkplain Binding#joinOnly only to be joined}.
 */
public final class ReplicatedMap implements AutoCloseable {
  private final Handle handle;

  ReplicatedMap(Handle handle) {
    this.handle = handle;
  }

  /** Returns this map once it has been imported, and closes it if the import fails. */
  ReplicatedMap imported(Duration timeout) {
    try {
      if (!Wait.until(timeout, slice -> Native.awaitImport(handle.id, slice))) {
        throw new FanwireException(FanwireException.Code.TIMED_OUT, "the map was not imported in time; allow longer");
      }
      return this;
    } catch (FanwireException failure) {
      close();
      throw failure;
    }
  }

  /** A key's value in this copy. */
  public Optional<byte[]> get(byte[] key) {
    Objects.requireNonNull(key, "key");
    return Native.check(Native.mapGet(handle.id, key)).list(Packed.Reader::data).stream().findFirst();
  }

  /** As {@link #get(byte[])}. */
  public Optional<String> get(String key) {
    return get(key.getBytes(UTF_8)).map(value -> new String(value, UTF_8));
  }

  /**
   * Gives a key a value. Blocks while the pace holds the node back.
   *
   * @throws FanwireException {@code TOO_LARGE}, or {@code LIMIT} if the map has 512 MiB
   */
  public void put(byte[] key, byte[] value) {
    tryPut(key, value, Wait.NO_LIMIT);
  }

  /** As {@link #put(byte[], byte[])}. */
  public void put(String key, String value) {
    put(key.getBytes(UTF_8), value.getBytes(UTF_8));
  }

  /** As {@link #put(byte[], byte[])}, but returns false after {@code timeout}. */
  public boolean tryPut(byte[] key, byte[] value, Duration timeout) {
    Objects.requireNonNull(key, "key");
    Objects.requireNonNull(value, "value");
    return Wait.until(timeout, slice -> Native.mapPut(handle.id, key, value, slice));
  }

  /**
   * Removes a key. Blocks while the pace holds the node back.
   *
   * @throws FanwireException {@code TOO_LARGE}, or {@code LIMIT} if the map has 512 MiB
   */
  public void remove(byte[] key) {
    tryRemove(key, Wait.NO_LIMIT);
  }

  /** As {@link #remove(byte[])}. */
  public void remove(String key) {
    remove(key.getBytes(UTF_8));
  }

  /** As {@link #remove(byte[])}, but returns false after {@code timeout}. */
  public boolean tryRemove(byte[] key, Duration timeout) {
    Objects.requireNonNull(key, "key");
    return Wait.until(timeout, slice -> Native.mapRemove(handle.id, key, slice));
  }

  /** The keys that have a value. */
  public int size() {
    return (int) Native.check(Native.mapSize(handle.id));
  }

  /** Every key with its value, at one moment, in order of key. */
  public List<Map.Entry<byte[], byte[]>> entries() {
    return Native.check(Native.mapEntries(handle.id)).list(it -> Map.entry(it.data(), it.data()));
  }

  /** As {@link #entries}. */
  public List<Map.Entry<String, String>> textEntries() {
    return Native.check(Native.mapEntries(handle.id)).list(it -> Map.entry(it.text(), it.text()));
  }

  /** How far this copy can be relied on. */
  public Status status() {
    return Status.values()[(int) Native.check(Native.mapStatus(handle.id))];
  }

  /** The members that get this one's writes, itself included. */
  public int members() {
    return (int) Native.check(Native.mapMembers(handle.id));
  }

  /** Waits until this copy is current, and returns whether it is. */
  public boolean awaitCurrent(Duration timeout) {
    return Wait.until(timeout, slice -> Native.awaitCurrent(handle.id, slice));
  }

  /** Waits until there are {@code count} {@linkplain #members members}, and returns whether there are. */
  public boolean awaitMembers(int count, Duration timeout) {
    return Wait.until(timeout, slice -> Native.awaitMembers(handle.id, Math.max(0, count), slice));
  }

  /** Follows the map: every entry as a put, then its status, and from then on each change. */
  public Watcher watch() {
    return new Watcher(handle.adopt(Native.openWatcher(handle.id), Native::closeWatcher));
  }

  /** Frees the handle. The node is a member until its last handle and watcher are closed. */
  @Override
  public void close() {
    handle.close();
  }
}
