import io.aeron.Aeron;
import io.aeron.Publication;
import io.aeron.Subscription;
import io.aeron.driver.MediaDriver;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import org.agrona.concurrent.UnsafeBuffer;

/** An idle publisher with an embedded driver and default settings; the twin of the example `idle`. */
public final class AeronIdle {
  private static final String CHANNEL = "aeron:udp?endpoint=239.77.0.1:7700|interface=10.77.0.1";

  private AeronIdle() {}

  private static void exchangeOneMessage(Aeron aeron) {
    Publication publication = aeron.addPublication(CHANNEL, 1);
    UnsafeBuffer message = new UnsafeBuffer(new byte[32]);
    try (Subscription subscription = aeron.addSubscription(CHANNEL, 1)) {
      boolean sent = false;
      while (subscription.poll((buffer, offset, length, header) -> {}, 1) == 0) {
        sent = sent || publication.offer(message) > 0;
        Thread.yield();
      }
      System.out.println("first " + ChronoUnit.NANOS.between(Instant.EPOCH, Instant.now()));
    }
  }

  /** TOPICS. Runs until its standard input ends. */
  public static void main(String[] args) throws Exception {
    MediaDriver driver = MediaDriver.launchEmbedded();
    Aeron aeron = Aeron.connect(new Aeron.Context().aeronDirectoryName(driver.aeronDirectoryName()));
    exchangeOneMessage(aeron);
    for (int stream = 2; stream <= Integer.parseInt(args[0]); stream++) aeron.addPublication(CHANNEL, stream);
    System.out.println("idle");
    System.in.readAllBytes();
    Runtime.getRuntime().halt(0);
  }
}
