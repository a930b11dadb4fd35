import fanwire.Handler;
import fanwire.Message;
import fanwire.Node;
import fanwire.Subscriber;
import java.time.Duration;

/** Prints COUNT messages that match a pattern. A loss throws, as {@code onLoss} is not overridden. */
public final class Subscribe implements Handler {
  private int printed;

  private Subscribe() {}

  @Override
  public void onMessage(Message message) {
    System.out.println(message.topic() + " " + message.text());
    printed++;
  }

  public static void main(String[] args) {
    if (args.length != 2) {
      System.err.println("usage: subscribe PATTERN COUNT");
      System.exit(2);
    }
    int count = Integer.parseInt(args[1]);
    try (Node node = Node.open(); Subscriber subscriber = node.subscribe(args[0])) {
      System.err.println("ready");
      Subscribe printer = new Subscribe();
      while (printer.printed < count) {
        subscriber.poll(printer, count - printer.printed, Duration.ofSeconds(1));
      }
    }
  }
}
