import fanwire.Batch;
import fanwire.Handler;
import fanwire.Node;
import fanwire.Publisher;
import fanwire.Settings;
import fanwire.Subscriber;
import java.time.Duration;
import org.agrona.DirectBuffer;
import org.agrona.concurrent.UnsafeBuffer;

/** Fanwire's Java library, with a node that the harness drives. */
final class FanwireLink implements Link {
  private final Batch batch = new Batch(16 << 10);
  private final UnsafeBuffer received = new UnsafeBuffer(new byte[0]);
  private final Node node;
  private final Handler handler;
  private final Subscriber subscriber;
  private final Publisher publisher;
  private final int size;

  FanwireLink(Options o, Listener listener) {
    size = o.size();
    handler =
        message -> {
          if (received.byteBuffer() != message.buffer()) received.wrap(message.buffer());
          listener.onMessage(received, message.offset());
        };
    node =
        Node.open(
            Settings.defaults()
                .set("interface", o.local())
                .set("transport", o.transport().equals("ipc") ? "shm" : o.transport())
                .set("reactor", "caller")
                .set("idle", "spin"));
    subscriber = o.receives() ? node.subscribe("lane." + o.inLane()) : null;
    publisher = o.sends() ? node.publisher("lane." + o.outLane()) : null;
    if (o.sends() && !publisher.awaitSubscribers(1, Duration.ofSeconds(10))) {
      throw new IllegalStateException("no subscriber");
    }
  }

  @Override
  public void send(DirectBuffer buffer, int offset) {
    while (!batch.add(buffer.byteBuffer(), offset, size)) publisher.publishMore(batch);
  }

  @Override
  public void flush() {
    publisher.publish(batch);
  }

  @Override
  public int poll() {
    if (subscriber != null) return subscriber.poll(handler, 1024);
    node.drive();
    return 0;
  }
}
