package fanwire;

import java.time.Duration;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicBoolean;

/**
 * One participant, with its sockets and memory. A program needs only one, and any thread may use it.
 *
 * <pre>{@code
 * try (Node node = Node.open(); Subscriber prices = node.subscribe("prices.**")) {
 *   Handler print = message -> System.out.println(message.topic() + " " + message.text());
 *   while (true) {
 *     prices.poll(print, 64, Duration.ofSeconds(1));
 *   }
 * }
 * }</pre>
 *
 * <p>By default the node runs on a native thread, which a collector's pause does not stop. With the
 * setting {@code reactor} at {@code caller} it runs only inside the application's calls.
 */
public final class Node implements AutoCloseable {
  private final Handle.Group handles = new Handle.Group();
  private final long handle;
  private final long id;
  private final ExitHook exitHook;
  private final String networkInterface;
  private final List<String> metricsAddress;
  /** Whether somebody has been told how the node's messages fared. */
  private final AtomicBoolean reported = new AtomicBoolean();

  private Node(long handle) {
    this.handle = handle;
    Packed.Reader description = Native.check(Native.describe(handle));
    id = description.number();
    networkInterface = description.text();
    metricsAddress = description.texts();
    exitHook = new ExitHook(handle);
  }

  /**
   * Opens a node with {@link Settings#fromEnvironment}. Unless those name a network, nothing leaves this host.
   *
   * @throws FanwireException {@code SETTING} or {@code INTERFACE}
   * @throws UnsatisfiedLinkError if the native library cannot be loaded
   */
  public static Node open() {
    return open(Settings.fromEnvironment());
  }

  /**
   * Opens a node.
   *
   * @throws FanwireException {@code SETTING} or {@code INTERFACE}
   * @throws UnsatisfiedLinkError if the native library cannot be loaded
   */
  public static Node open(Settings settings) {
    return new Node(Native.check(Native.openNode(settings.pack().toBytes())));
  }

  /** The node's id, which its subscribers see as the source of its messages. */
  public long id() {
    return id;
  }

  /** The interface in use, such as {@code eth0 (10.77.0.1)}. */
  public String networkInterface() {
    return networkInterface;
  }

  /** Where the setting {@code metrics} is served, with the port that was taken if it gave 0. */
  public Optional<String> metricsAddress() {
    return metricsAddress.stream().findFirst();
  }

  /**
   * Opens a publisher. The topic's stream lasts until the node closes, and its publishers share one numbering.
   *
   * @throws FanwireException {@code ARGUMENT} for a bad topic, {@code LIMIT}, or {@code SETTING} if the settings
   *     contradict each other for this topic
   */
  public Publisher publisher(String topic) {
    return publisher(topic, Policy.empty());
  }

  /**
   * Opens a publisher with a policy. A topic keeps the policy that it got from its first publisher.
   *
   * @throws FanwireException {@code ARGUMENT} for a bad topic, {@code LIMIT}, or {@code SETTING} if the policy
   *     contradicts itself, the node's or the topic's
   */
  public Publisher publisher(String topic, Policy policy) {
    long opened = Native.openPublisher(handle, policy.pack().text(topic).toBytes());
    return new Publisher(handles.adopt(opened, Native::closePublisher), topic);
  }

  /**
   * Subscribes to topics or {@linkplain Subscription#of patterns}. More can be
   * {@linkplain Subscriber#addPatterns added} later, so there may be none.
   *
   * @throws FanwireException {@code ARGUMENT} for a bad pattern, or {@code LIMIT}
   */
  public Subscriber subscribe(String... patterns) {
    return subscribe(Subscription.of(patterns));
  }

  /**
   * Subscribes with options.
   *
   * @throws FanwireException {@code ARGUMENT} for a bad pattern or for options that cannot be combined, or
   *     {@code LIMIT}
   */
  public Subscriber subscribe(Subscription subscription) {
    long opened = Native.subscribe(handle, subscription.pack());
    WildcardHints.log(opened, subscription.patterns());
    return new Subscriber(handles.adopt(opened, Native::closeSubscriber), subscription.isLatest());
  }

  /**
   * Sends a request to every {@link Responder} of a topic, and waits for the first reply. After the code
   * {@code NO_RESPONDERS} it was not sent; after {@code NO_REPLY} or {@code TIMED_OUT} it may have been acted on.
   *
   * @throws FanwireException with one of those codes, {@code ARGUMENT} for a bad topic, {@code TOO_LARGE} or
   *     {@code LIMIT}
   */
  public Reply request(String topic, byte[] data, Duration timeout) {
    try (Replies replies = ask(topic, data, timeout)) {
      return replies.next().orElseThrow(() -> new FanwireException(FanwireException.Code.NO_REPLY,
          "the responders on " + topic + " dropped the request or went away; try again"));
    }
  }

  /**
   * Starts a request without waiting. Every responder's reply comes through the result.
   *
   * @throws FanwireException {@code ARGUMENT} for a bad topic, {@code TOO_LARGE}, or {@code LIMIT} if too many
   *     requests are open
   */
  public Replies ask(String topic, byte[] data, Duration timeout) {
    long opened = Native.ask(handle, new Packed().text(topic).data(data).toBytes(), Wait.nanos(timeout));
    return new Replies(handles.adopt(opened, Native::closeReplies));
  }

  /**
   * Waits until the next request on a topic is sure to reach {@code count} responders, and says whether it is.
   *
   * @throws FanwireException {@code ARGUMENT} for a bad topic, or {@code LIMIT}
   */
  public boolean awaitResponders(String topic, int count, Duration timeout) {
    byte[] packed = new Packed().text(topic).number(Math.max(0, count)).toBytes();
    return Wait.until(timeout, slice -> Native.awaitResponders(handle, packed, slice));
  }

  /**
   * Takes the requests on a topic or a pattern. Published messages do not reach it.
   *
   * @throws FanwireException {@code ARGUMENT} for a bad pattern, or {@code LIMIT}
   */
  public Responder responder(String pattern) {
    long opened = Native.openResponder(handle, new Packed().text(pattern).toBytes());
    WildcardHints.log(opened, List.of(pattern));
    return new Responder(handles.adopt(opened, Native::closeResponder));
  }

  /**
   * Joins a map, and waits until its entries have been imported from a member. If there is none, which
   * takes about 250 ms to find out, the map begins here, empty.
   *
   * @throws FanwireException {@code TIMED_OUT}, {@code LEFT}, and as for {@link #map(Binding)}
   */
  public ReplicatedMap map(String name, Duration timeout) {
    return map(Binding.of(name)).imported(timeout);
  }

  /**
   * Joins a map with options, and without waiting: while it is importing it is empty, and writes wait.
   *
   * @throws FanwireException {@code ARGUMENT} for a bad name or if this node has the map with another time for
   *     tombstones, or {@code LIMIT}
   */
  public ReplicatedMap map(Binding binding) {
    return new ReplicatedMap(handles.adopt(Native.openMap(handle, binding.pack()), Native::closeMap));
  }

  /**
   * Watches who publishes a topic and who subscribes to it. Watching makes this node neither.
   *
   * @throws FanwireException {@code ARGUMENT} for a bad topic, or {@code LIMIT}
   */
  public Views watch(String topic) {
    long opened = Native.openViews(handle, new Packed().text(topic).toBytes());
    return new Views(handles.adopt(opened, Native::closeViews));
  }

  /**
   * Waits up to {@code timeout} until one of this node's {@code sources} has something to receive, and returns that
   * one. It takes nothing. Sources that stay ready are returned in turn, so a busy one starves no other.
   *
   * @throws FanwireException {@code ARGUMENT} for a source of another node
   */
  public Optional<Waitable> awaitAny(Duration timeout, Waitable... sources) {
    Packed ids = new Packed().number(sources.length);
    for (Waitable source : sources) {
      if (source instanceof Subscriber subscriber && subscriber.hasFetched()) {
        return Optional.of(source);
      }
      ids.number(handleOf(source).id);
    }
    byte[] packed = ids.toBytes();
    long[] index = new long[1];
    boolean isReady = Wait.until(timeout, slice -> index[0] = Native.awaitAny(handle, packed, slice));
    return isReady ? Optional.of(sources[(int) index[0]]) : Optional.empty();
  }

  private static Handle handleOf(Waitable source) {
    if (source instanceof Subscriber subscriber) {
      return subscriber.handle;
    }
    if (source instanceof Responder responder) {
      return responder.handle;
    }
    return source instanceof Replies replies ? replies.handle : ((Watcher) source).handle;
  }

  /** Gives a caller-driven node one duty cycle, without blocking, as polling and publishing do. */
  public void drive() {
    Native.check(Native.drive(handle));
  }

  /** Waits until everything published so far has been sent once, and returns whether it was in time. */
  public boolean drain(Duration timeout) {
    return Wait.until(timeout, slice -> Native.drain(handle, slice));
  }

  /** What the node has done so far, by names such as {@code messages_lost}. */
  public Map<String, Long> counters() {
    Map<String, Long> counters = new LinkedHashMap<>();
    Native.check(Native.counters(handle)).list(it -> counters.put(it.text(), it.number()));
    return Collections.unmodifiableMap(counters);
  }

  /** Takes the unread sentences that a person should be told, such as that a subscriber was left behind. */
  public List<String> notices() {
    return Native.check(Native.notices(handle)).texts();
  }

  /** How each node that subscribes to this one's topics is faring. */
  public List<SubscriberStats> subscriberStats() {
    return Native.check(Native.subscriberStats(handle)).list(it -> new SubscriberStats(
        it.number(), it.text(), it.text(), it.number(), it.number(), it.number(), it.number(), it.number(),
        it.duration(), it.duration(), it.number()));
  }

  /** Asks the other nodes to announce themselves, and listens for that long. An interrupt does not end it. */
  public List<NodeInfo> survey(Duration listen) {
    return Native.check(Native.survey(handle, Wait.nanos(listen))).list(it ->
        new NodeInfo(it.number(), it.text(), it.text(), it.number(), it.number(), it.texts(), it.texts()));
  }

  /**
   * What the node can see of why nothing arrives for these patterns, the likeliest cause first. Call it
   * while still subscribed. It takes up to about half a second.
   *
   * @throws FanwireException {@code ARGUMENT} for a bad pattern
   */
  public List<String> explainSilence(String... patterns) {
    return Native.check(Native.explainSilence(handle, new Packed().texts(List.of(patterns)).toBytes())).texts();
  }

  /**
   * Stops the node as {@link #close} does, but within {@code limit}, and says how its messages fared.
   * Its subscribers still yield what they have queued, and its counters and notices can be read.
   */
  public Outcome shutDown(Duration limit) {
    return report(Native.shutDown(handle, Wait.nanos(limit)));
  }

  /**
   * As {@link #shutDown}, for a program that stops before its input is done. What has been published is
   * still delivered, and the streams then end as {@linkplain End#aborted aborted}. Of a close and an abort,
   * the first decides that. {@link #close} cannot see an exception, so call this where one is caught.
   */
  public Outcome abort(Duration limit) {
    return report(Native.abort(handle, Wait.nanos(limit)));
  }

  private Outcome report(byte[] answer) {
    Outcome outcome = outcome(Native.check(answer));
    reported.set(true);
    return outcome;
  }

  /**
   * Closes everything that was opened from the node, sends what has been published, and waits until the
   * subscribers have confirmed it or the setting {@code linger} has passed. An interrupt does not end it.
   * If they have not, and {@link #shutDown} has not said so, it warns the {@link System.Logger} "fanwire".
   */
  @Override
  public void close() {
    try {
      handles.close();
      // An empty answer means that another thread has closed the node.
      Native.check(Native.shutDown(handle, Wait.FOREVER), FanwireException.Code.CLOSED)
          .map(Node::outcome).ifPresent(this::warnIfIncomplete);
    } finally {
      exitHook.remove();
      Native.check(Native.closeNode(handle));
    }
  }

  private static Outcome outcome(Packed.Reader it) {
    return new Outcome(it.number(), it.list(Packed.Reader::number), it.number());
  }

  private void warnIfIncomplete(Outcome outcome) {
    if (!outcome.isComplete() && !reported.getAndSet(true)) {
      System.getLogger("fanwire").log(System.Logger.Level.WARNING, "a node closed before its subscribers had "
          + "confirmed everything: " + outcome + "; Node.shutDown returns this report");
    }
  }
}
