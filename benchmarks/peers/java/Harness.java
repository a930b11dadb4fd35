import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.Locale;
import java.util.concurrent.locks.LockSupport;
import java.util.function.IntConsumer;
import org.agrona.DirectBuffer;
import org.agrona.concurrent.UnsafeBuffer;

/**
 * The workloads, for any {@link Link}; the twin of c/harness.c. The hot methods take the phase as
 * data and never branch on it, so the code compiled in the warm-up is the code that is measured.
 */
public final class Harness {
  private static final int WARMUP = 0, MEASURED = 1, END = 2;
  private static final int SEQUENCE = 0, DUE = 8, PHASE = 16;
  private static final long SECOND = 1_000_000_000L, DRAIN = 4 * SECOND;
  private static final boolean SLEEPY = System.getenv("SLEEPY") != null;

  private final UnsafeBuffer out = new UnsafeBuffer(ByteBuffer.allocateDirect(1472));
  private final Histogram[] latency = {new Histogram(), new Histogram(), new Histogram()};
  private final Histogram[] sendCost = {new Histogram(), new Histogram(), new Histogram()};
  private final Samples[] oneWay = new Samples[3];
  private final long[] count = new long[3], lost = new long[3], disordered = new long[3];
  private final long[] began = new long[3], countWhenBegan = new long[3];
  private final long rate;
  private final int size;
  private long sequence, expected, due, checksum;
  private Link link;

  private Harness(int size, long rate) {
    this.size = size;
    this.rate = rate;
  }

  /** Reads every cache line of a message and returns its sequence number. */
  private long read(DirectBuffer buffer, int offset) {
    for (int at = 64; at < size; at += 64) checksum += buffer.getByte(offset + at);
    return buffer.getLong(offset + SEQUENCE);
  }

  private void account(DirectBuffer buffer, int offset) {
    long seen = read(buffer, offset);
    int phase = (int) buffer.getLong(offset + PHASE);
    if (seen < expected) {
      disordered[phase]++;
      return;
    }
    if (rate != 0) latency[phase].record(System.nanoTime() - buffer.getLong(offset + DUE));
    lost[phase] += seen - expected;
    count[phase]++;
    expected = seen + 1;
  }

  private void echo(DirectBuffer buffer, int offset) {
    link.send(buffer, offset);
    link.flush();
  }

  /** Times a message of {@link #stamp}, whose clock is this host's, and asks for the next. */
  private void clock(DirectBuffer buffer, int offset) {
    read(buffer, offset);
    int phase = (int) buffer.getLong(offset + PHASE);
    oneWay[phase].record(System.nanoTime() - buffer.getLong(offset + DUE));
    count[phase]++;
    echo(buffer, offset);
  }

  private void stamp(int phase) {
    out.putLong(DUE, System.nanoTime());
    sendNext();
    link.flush();
    while (expected != sequence) poll();
  }

  private void sendNext() {
    out.putLong(SEQUENCE, sequence++);
    link.send(out, 0);
  }

  private void poll() {
    if (link.poll() == 0 && SLEEPY) LockSupport.parkNanos(1);
  }

  private void pollMany() {
    for (int i = 0; i < 256; i++) poll();
  }

  private void sendMany(int phase) {
    for (int i = 0; i < 256; i++) sendNext();
  }

  private void ping(int phase) {
    long start = System.nanoTime();
    sendNext();
    link.flush();
    sendCost[phase].record(System.nanoTime() - start);
    for (int polls = 1; expected != sequence; polls++) {
      poll();
      if (polls % 256 == 0 && System.nanoTime() - start > SECOND / 4) {
        lost[phase]++;
        return;
      }
    }
    latency[phase].record(System.nanoTime() - start);
  }

  private void sendPaced(int phase) {
    out.putLong(DUE, due += SECOND / rate);
    long start;
    while ((start = System.nanoTime()) < due) poll();
    sendNext();
    link.flush();
    sendCost[phase].record(System.nanoTime() - start);
  }

  private void drive(IntConsumer step, int phase, long duration) {
    drive(step, phase, duration, Long.MAX_VALUE);
  }

  private void drive(IntConsumer step, int phase, long duration, long most) {
    long first = countWhenBegan[phase] = sequence;
    out.putLong(PHASE, phase);
    long start = due = began[phase] = System.nanoTime();
    while (System.nanoTime() - start < duration && sequence - first < most) step.accept(phase);
    count[phase] = sequence - countWhenBegan[phase];
  }

  private void follow(long duration) {
    long deadline = System.nanoTime() + duration;
    for (int next = MEASURED; next <= END; next++) {
      while (count[next] == 0 && System.nanoTime() < deadline) pollMany();
      began[next] = System.nanoTime();
      countWhenBegan[next] = count[WARMUP] + count[MEASURED] + count[END];
    }
  }

  private void report() {
    Histogram h = latency[MEASURED];
    double perSecond =
        1e9 * (countWhenBegan[END] - countWhenBegan[MEASURED]) / (began[END] - began[MEASURED]);
    System.out.printf(
        Locale.ROOT,
        "{\"count\":%d,\"per_s\":%.0f,\"lost\":%d,\"disordered\":%d,\"complete\":%d,"
            + "\"p50_us\":%.3f,\"p99_us\":%.3f,\"p999_us\":%.3f,\"max_us\":%.3f,"
            + "\"send_us\":%.3f,\"sent_after_warmup\":%d}%n",
        count[MEASURED], perSecond, lost[MEASURED], disordered[MEASURED], Long.signum(count[END]),
        h.quantileUs(.5), h.quantileUs(.99), h.quantileUs(.999), h.quantileUs(1),
        sendCost[MEASURED].quantileUs(.5), Math.max(0, sequence - count[WARMUP]));
  }

  /** The leader reports once its last phase is over, and needs echoes until then. */
  private void reportOneWay() {
    for (long start = System.nanoTime(); System.nanoTime() - start < SECOND / 2; ) pollMany();
    System.out.println(oneWay[MEASURED].toJson());
  }

  /** ping|pong|stamp|clock|send|recv TRANSPORT SIZE RATE WARMUP_S MEASURE_S LOCAL PEER VARIANT */
  public static void main(String[] args) throws Exception {
    String role = args[0];
    boolean leads = role.equals("ping") || role.equals("stamp") || role.equals("send");
    long warmup = (long) (Double.parseDouble(args[4]) * SECOND);
    long measure = (long) (Double.parseDouble(args[5]) * SECOND);
    Harness h = new Harness(Integer.parseInt(args[2]), Long.parseLong(args[3]));
    Link.Options options =
        new Link.Options(
            args[1], h.size, args[6], args[7],
            !role.equals("recv"), !role.equals("send"), leads ? 0 : 1, leads ? 1 : 0);
    Link.Listener listener =
        switch (role) {
          case "ping", "stamp" -> (buffer, offset) -> h.expected = h.read(buffer, offset) + 1;
          case "pong" -> h::echo;
          case "clock" -> h::clock;
          default -> h::account;
        };
    if (role.equals("clock")) Arrays.setAll(h.oneWay, phase -> new Samples());
    Class<? extends Link> link = Class.forName(System.getProperty("link", "AeronLink")).asSubclass(Link.class);
    h.link = link.getDeclaredConstructor(Link.Options.class, Link.Listener.class).newInstance(options, listener);

    if (leads) {
      IntConsumer step =
          switch (role) {
            case "ping" -> h::ping;
            case "stamp" -> h::stamp;
            default -> h.rate != 0 ? h::sendPaced : h::sendMany;
          };
      System.out.println("warming");
      h.drive(step, WARMUP, warmup);
      System.out.println("measuring");
      h.drive(step, MEASURED, measure, role.equals("stamp") ? Samples.MOST : Long.MAX_VALUE);
      h.drive(step, END, SECOND / 10);
      h.report();
      h.drive(step, END, DRAIN);
    } else {
      h.follow(warmup + measure + DRAIN);
      if (role.equals("recv")) h.report();
      if (role.equals("clock")) h.reportOneWay();
      for (long start = System.nanoTime(); System.nanoTime() - start < DRAIN; ) h.pollMany();
    }
    Runtime.getRuntime().halt(0);
  }
}
