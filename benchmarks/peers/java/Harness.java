import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.CompletableFuture;
import java.util.function.IntConsumer;
import org.agrona.DirectBuffer;
import org.agrona.concurrent.UnsafeBuffer;

/**
 * The workloads, for any {@link Link}; the twin of c/harness.c. The hot methods take the phase as
 * data and never branch on it, so the code compiled in the warm-up is the code that is measured.
 */
public final class Harness {
  private static final int WARMUP = 0, MEASURED = 1, END = 2;
  private static final int SEQUENCE = 0, DUE = 8, PHASE = 16, STREAM = 20;
  private static final int MAX_THREADS = 4;
  private static final byte FILLER = 7;
  private static final long SECOND = 1_000_000_000L, DRAIN = 4 * SECOND;

  private final UnsafeBuffer out;
  private final Histogram[] latency = {new Histogram(), new Histogram(), new Histogram()};
  private final Samples[] oneWay = new Samples[3];
  private final long[] count = new long[3], lost = new long[3], disordered = new long[3];
  private final long[] began = new long[3], countWhenBegan = new long[3];
  // With several threads: the sender's other streams, and what the receiver last saw of each.
  private final List<Harness> others = new ArrayList<>();
  private final long[] expectedOf = new long[MAX_THREADS];
  private final int[] phaseOf = new int[MAX_THREADS];
  private final long rate;
  private final int size, burst;
  // Reading the clock would slow a loop that spins, so it is read once in this many polls: 2^n.
  private final int pollsPerLook;
  private long sequence, expected, due;
  private int damage;
  private Link link;

  private Harness(Link.Options options, long rate, int stream) {
    this.rate = rate;
    size = options.size();
    burst = Math.max(1, Math.min(256, (256 << 10) / size));
    pollsPerLook = options.sleeps() || burst < 256 ? 1 : 256;
    out = new UnsafeBuffer(ByteBuffer.allocateDirect(size));
    out.setMemory(0, size, FILLER);
    out.putInt(STREAM, stream);
  }

  /** Checks one byte of every cache line of a message and returns its sequence number. */
  private long read(DirectBuffer buffer, int offset) {
    for (int at = 64; at < size; at += 64) damage |= buffer.getByte(offset + at) ^ FILLER;
    return buffer.getLong(offset + SEQUENCE);
  }

  /** Returns the sequence number that the message's stream should bring next. */
  private long account(DirectBuffer buffer, int offset, long next) {
    long seen = read(buffer, offset);
    int phase = buffer.getInt(offset + PHASE);
    if (seen < next) {
      disordered[phase]++;
      return next;
    }
    if (rate != 0) latency[phase].record(System.nanoTime() - buffer.getLong(offset + DUE));
    lost[phase] += seen - next;
    count[phase]++;
    return seen + 1;
  }

  private void accountOneStream(DirectBuffer buffer, int offset) {
    expected = account(buffer, offset, expected);
  }

  private void accountAnyStream(DirectBuffer buffer, int offset) {
    int stream = buffer.getInt(offset + STREAM);
    expectedOf[stream] = account(buffer, offset, expectedOf[stream]);
    phaseOf[stream] = buffer.getInt(offset + PHASE);
  }

  private void echo(DirectBuffer buffer, int offset) {
    link.send(buffer, offset);
    link.flush();
  }

  /** Times a message of {@link #stamp}, whose clock is this host's, and asks for the next. */
  private void clock(DirectBuffer buffer, int offset) {
    read(buffer, offset);
    int phase = buffer.getInt(offset + PHASE);
    oneWay[phase].record(System.nanoTime() - buffer.getLong(offset + DUE));
    count[phase]++;
    echo(buffer, offset);
  }

  private void stamp(int phase) {
    out.putLong(DUE, System.nanoTime());
    sendNext();
    link.flush();
    while (expected != sequence) link.poll();
  }

  private void sendNext() {
    out.putLong(SEQUENCE, sequence++);
    link.send(out, 0);
  }

  private void pollMany() {
    for (int i = 0; i < pollsPerLook; i++) link.poll();
  }

  private void sendMany(int phase) {
    for (int i = 0; i < burst; i++) sendNext();
  }

  private void ping(int phase) {
    long start = System.nanoTime();
    sendNext();
    link.flush();
    for (int polls = 1; expected != sequence; polls++) {
      link.poll();
      if ((polls & (pollsPerLook - 1)) == 0 && expected != sequence && System.nanoTime() - start > SECOND / 4) {
        lost[phase]++;
        return;
      }
    }
    latency[phase].record(System.nanoTime() - start);
  }

  private void sendPaced(int phase) {
    out.putLong(DUE, due += SECOND / rate);
    while (System.nanoTime() < due) link.poll();
    sendNext();
    link.flush();
  }

  private IntConsumer step(String role) {
    return switch (role) {
      case "ping" -> this::ping;
      case "stamp" -> this::stamp;
      default -> rate != 0 ? this::sendPaced : this::sendMany;
    };
  }

  /** Takes at least one step, and returns the number of messages sent. */
  private long run(IntConsumer step, int phase, long duration, long most) {
    long first = sequence, start = due = System.nanoTime();
    out.putInt(PHASE, phase);
    do step.accept(phase);
    while (System.nanoTime() - start < duration && sequence - first < most);
    return sequence - first;
  }

  /** Runs the first stream on this thread, and each other on its own. */
  private void drive(String role, int phase, long duration) {
    long most = role.equals("stamp") && phase == MEASURED ? Samples.MOST : Long.MAX_VALUE;
    List<CompletableFuture<Long>> running = new ArrayList<>();
    countWhenBegan[phase] = count[WARMUP] + count[MEASURED];
    began[phase] = System.nanoTime();
    for (Harness other : others) {
      running.add(
          CompletableFuture.supplyAsync(
              () -> other.run(other.step(role), phase, duration, most), task -> new Thread(task).start()));
    }
    count[phase] = run(step(role), phase, duration, most);
    for (CompletableFuture<Long> thread : running) count[phase] += thread.join();
  }

  private void follow(long duration, int threads) {
    long deadline = System.nanoTime() + duration;
    for (int next = MEASURED; next <= END; next++) {
      do pollMany();
      while (count[next] == 0 && System.nanoTime() < deadline);
      began[next] = System.nanoTime();
      countWhenBegan[next] = count[WARMUP] + count[MEASURED] + count[END];
    }
    for (int stream = 0; threads > 1 && stream < threads; stream++) {
      while (phaseOf[stream] != END && System.nanoTime() < deadline) pollMany();
    }
  }

  private void report() {
    Histogram h = latency[MEASURED];
    double perSecond =
        1e9 * (countWhenBegan[END] - countWhenBegan[MEASURED]) / (began[END] - began[MEASURED]);
    System.out.printf(
        Locale.ROOT,
        "{\"count\":%d,\"per_s\":%.1f,\"lost\":%d,\"disordered\":%d,\"damaged\":%d,\"complete\":%d,"
            + "\"p50_us\":%.3f,\"p99_us\":%.3f,\"p999_us\":%.3f}%n",
        count[MEASURED], perSecond, lost[MEASURED], disordered[MEASURED], damage == 0 ? 0 : 1,
        Long.signum(count[END]), h.quantileUs(.5), h.quantileUs(.99), h.quantileUs(.999));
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
    List<String> variant = List.of(args[8].split("\\+"));
    int threads = variant.contains("x4") ? MAX_THREADS : 1;
    Link.Options options =
        new Link.Options(
            args[1], Integer.parseInt(args[2]), args[6], args[7],
            !role.equals("recv"), !role.equals("send"), variant.contains("thread"), leads ? 0 : 1, leads ? 1 : 0);
    Harness h = new Harness(options, Long.parseLong(args[3]), 0);
    Link.Listener listener =
        switch (role) {
          case "ping", "stamp" -> (buffer, offset) -> h.expected = h.read(buffer, offset) + 1;
          case "pong" -> h::echo;
          case "clock" -> h::clock;
          default -> threads > 1 ? h::accountAnyStream : h::accountOneStream;
        };
    if (role.equals("clock")) Arrays.setAll(h.oneWay, phase -> new Samples());
    Class<? extends Link> link = Class.forName(System.getProperty("link", "AeronLink")).asSubclass(Link.class);
    h.link = link.getDeclaredConstructor(Link.Options.class, Link.Listener.class).newInstance(options, listener);

    if (leads) {
      for (int stream = 1; stream < threads; stream++) {
        Harness other = new Harness(options, h.rate, stream);
        other.link = h.link.forStream(stream);
        h.others.add(other);
      }
      System.out.println("warming");
      h.drive(role, WARMUP, warmup);
      System.out.println("measuring");
      h.drive(role, MEASURED, measure);
      h.drive(role, END, SECOND / 10);
      h.report();
      h.drive(role, END, DRAIN);
    } else {
      h.follow(warmup + measure + DRAIN, threads);
      if (role.equals("recv")) h.report();
      if (role.equals("clock")) h.reportOneWay();
      for (long start = System.nanoTime(); System.nanoTime() - start < DRAIN; ) h.pollMany();
    }
    Runtime.getRuntime().halt(0);
  }
}
