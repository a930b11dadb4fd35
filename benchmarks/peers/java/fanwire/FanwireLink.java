import fanwire.Batch;
import fanwire.Handler;
import fanwire.Message;
import fanwire.Node;
import fanwire.Publisher;
import fanwire.Settings;
import fanwire.Subscriber;
import java.time.Duration;
import org.agrona.DirectBuffer;
import org.agrona.concurrent.UnsafeBuffer;

/** Fanwire's Java library: with default settings if the harness sleeps, or else driven by it. */
final class FanwireLink implements Link {
  private static final int BATCH_BYTES = 16 << 10;
  private static final Duration WAIT = Duration.ofMillis(250);

  private final Batch batch = new Batch(BATCH_BYTES);
  private final UnsafeBuffer received = new UnsafeBuffer(new byte[0]);
  private final Options options;
  private final Node node;
  private final Handler handler;
  private final Subscriber subscriber;
  private final Publisher publisher;
  private final int size, pollLimit;
  private final boolean batches, roundTrips, sleeps;
  private Message current;

  FanwireLink(Options o, Listener listener) {
    this(o, listener, open(o), 0);
  }

  private FanwireLink(Options o, Listener listener, Node node, int stream) {
    this.node = node;
    options = o;
    size = o.size();
    sleeps = o.sleeps();
    roundTrips = o.sends() && o.receives();
    batches = !roundTrips && size <= BATCH_BYTES / 4;
    // The harness reads its clock only between polls.
    pollLimit = Math.max(1, Math.min(1024, (1 << 20) / size));
    handler =
        message -> {
          if (current != message) current = message;
          if (message.isShared()) {
            received.wrap(message.slice());
            listener.onMessage(received, 0);
            return;
          }
          if (received.byteBuffer() != message.buffer()) received.wrap(message.buffer());
          listener.onMessage(received, message.offset());
        };
    subscriber = o.receives() ? node.subscribe("lane." + o.inLane() + ".*") : null;
    publisher = o.sends() ? node.publisher("lane." + o.outLane() + "." + stream) : null;
    if (o.sends() && !publisher.awaitSubscribers(1, Duration.ofSeconds(10))) {
      throw new IllegalStateException("no subscriber");
    }
  }

  private static Node open(Options o) {
    Settings settings =
        Settings.defaults()
            .set("interface", o.local())
            .set("transport", o.transport().equals("ipc") ? "shm" : o.transport());
    return Node.open(o.sleeps() ? settings : settings.set("reactor", "caller").set("idle", "spin"));
  }

  @Override
  public Link forStream(int stream) {
    return new FanwireLink(options, null, node, stream);
  }

  /** The buffer is the message being handled, or else holds exactly one message. */
  @Override
  public void send(DirectBuffer buffer, int offset) {
    if (batches) {
      while (!batch.add(buffer.byteBuffer(), offset, size)) publisher.publishMore(batch);
    } else if (buffer == received) {
      publisher.publish(current);
    } else if (roundTrips) {
      publisher.publish(buffer.byteBuffer().clear());
    } else {
      publisher.publishMore(buffer.byteBuffer().clear());
    }
  }

  @Override
  public void flush() {
    if (batches) publisher.publish(batch);
    else if (!roundTrips) publisher.flush();
  }

  @Override
  public int poll() {
    if (subscriber != null) {
      return sleeps ? subscriber.poll(handler, pollLimit, WAIT) : subscriber.poll(handler, pollLimit);
    }
    if (!sleeps) node.drive();
    return 0;
  }
}
