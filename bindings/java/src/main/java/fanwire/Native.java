package fanwire;

import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.Optional;

/**
 * The entry points of crates/fanwire-ffi/src/java. A negative number or a null array is a failure.
 * Times are in nanoseconds. No argument may be null.
 * An address must be a direct buffer's or a {@link Hold}'s, which is kept reachable.
 */
final class Native {
  static final long TIMED_OUT = -1;

  static {
    NativeLibrary.load();
  }

  private Native() {}

  static long check(long result) {
    if (result < 0) {
      throw failure(result);
    }
    return result;
  }

  static Packed.Reader check(byte[] answer) {
    if (answer == null) {
      throw failure(lastStatus());
    }
    return new Packed.Reader(answer);
  }

  /** As {@code check}, but empty for a failure of the kind that is expected. */
  static Optional<Packed.Reader> check(byte[] answer, FanwireException.Code expected) {
    return answer == null && lastStatus() == expected.status ? Optional.empty() : Optional.of(check(answer));
  }

  private static FanwireException failure(long status) {
    byte[] message = lastError();
    return new FanwireException(FanwireException.Code.of(status), new String(message, StandardCharsets.UTF_8));
  }

  private static native long lastStatus();

  private static native byte[] lastError();

  static native long address(ByteBuffer direct);

  static native byte[] settingValues(byte[] settingsAndNames);

  static native long generateKey(byte[] file);

  static native long openNode(byte[] settings);

  static native byte[] describe(long node);

  static native byte[] counters(long node);

  static native byte[] notices(long node);

  static native byte[] subscriberStats(long node);

  static native byte[] survey(long node, long listen);

  static native byte[] explainSilence(long node, byte[] patterns);

  static native byte[] wildcardHints(byte[] patterns);

  static native long awaitAny(long node, byte[] handles, long timeout);

  static native long drive(long node);

  static native long drain(long node, long timeout);

  static native byte[] shutDown(long node, long limit);

  static native byte[] abort(long node, long limit);

  static native long closeNode(long node);

  static native long checkPolicy(byte[] policy);

  static native long openPublisher(long node, byte[] policyAndTopic);

  static native long publish(long publisher, long address, int length, boolean moreFollows, long timeout);

  static native long publishBatch(long publisher, long address, int length, boolean moreFollows, long timeout);

  static native long flush(long publisher);

  static native long subscribers(long publisher);

  static native long awaitSubscribers(long publisher, int count, long timeout);

  static native long closePublisher(long publisher);

  static native long openHold();

  static native long holdMapping(long hold, long address);

  static native long lend(long publisher, long hold, int length, boolean zeroed);

  static native long releaseHold(long hold);

  static native long closeHold(long hold);

  static native ByteBuffer wrap(long address, int capacity);

  static native long subscribe(long node, byte[] subscription);

  static native long poll(long subscriber, long hold, long address, int capacity, int limit, long timeout);

  static native long closeSubscriber(long subscriber);

  static native long openPatterns(long subscriber);

  static native long addPatterns(long patterns, byte[] list);

  static native long removePatterns(long patterns, byte[] list);

  static native long closePatterns(long patterns);

  static native long ask(long node, byte[] topicAndData, long timeout);

  static native long awaitResponders(long node, byte[] topicAndCount, long timeout);

  static native long awaitReply(long replies, long timeout);

  static native byte[] nextReply(long replies);

  static native long closeReplies(long replies);

  static native long openResponder(long node, byte[] pattern);

  static native byte[] nextRequest(long responder, long timeout);

  static native long closeResponder(long responder);

  static native long reply(long request, byte[] data, long timeout);

  static native long timeLeft(long request);

  static native long closeRequest(long request);

  static native long openMap(long node, byte[] binding);

  static native byte[] mapGet(long map, byte[] key);

  static native byte[] mapEntries(long map);

  static native long mapPut(long map, byte[] key, byte[] value, long timeout);

  static native long mapRemove(long map, byte[] key, long timeout);

  static native long mapSize(long map);

  static native long mapMembers(long map);

  static native long mapStatus(long map);

  static native long awaitImport(long map, long timeout);

  static native long awaitCurrent(long map, long timeout);

  static native long awaitMembers(long map, int count, long timeout);

  static native long closeMap(long map);

  static native long openWatcher(long map);

  static native byte[] nextChange(long watcher, long timeout);

  static native long closeWatcher(long watcher);

  static native long openViews(long node, byte[] topic);

  static native byte[] nextView(long views, long timeout);

  static native long closeViews(long views);
}
