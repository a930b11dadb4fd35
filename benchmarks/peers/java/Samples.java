import java.util.Arrays;
import java.util.Locale;
import java.util.StringJoiner;

/** The last million times, in nanoseconds, each kept exactly. */
final class Samples {
  static final int MOST = 1_000_000;
  private static final String[] PERCENTILES = {"75", "90", "99", "99.9", "99.99", "99.999"};

  private final long[] times = new long[MOST];
  private long count;

  void record(long ns) {
    times[(int) (count++ % MOST)] = ns;
  }

  /** For each percentile, the average and the longest of the times up to it. */
  String toJson() {
    long[] sorted = Arrays.copyOf(times, (int) Math.min(count, MOST));
    Arrays.sort(sorted);
    StringJoiner json = new StringJoiner(",", "{", "}");
    json.add("\"iterations\":" + sorted.length).add("\"min\":" + sorted[0]).add(upTo("100", sorted));
    for (String percentile : PERCENTILES) json.add(upTo(percentile, sorted));
    return json.toString();
  }

  private static String upTo(String percentile, long[] sorted) {
    int length = (int) Math.max(1, Math.round(sorted.length * Double.parseDouble(percentile) / 100));
    double average = Arrays.stream(sorted, 0, length).average().orElseThrow();
    return String.format(Locale.ROOT, "\"%s\":{\"avg\":%.0f,\"max\":%d}", percentile, average, sorted[length - 1]);
  }
}
