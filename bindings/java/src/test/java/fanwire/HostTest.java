package fanwire;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.InputStream;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ThreadLocalRandom;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** The library within its JVM: class loaders, the log and the exit. */
class HostTest extends NodeFixture {
  private final long sharedDomain = ThreadLocalRandom.current().nextLong(1, 1L << 32);

  /** Opens a node in each of three class loaders, as an application server would. */
  static final class ThreeLoaders {
    public static void main(String[] arguments) throws Exception {
      URL[] classes = {Node.class.getProtectionDomain().getCodeSource().getLocation()};
      List<AutoCloseable> nodes = new ArrayList<>();
      for (int i = 0; i < 3; i++) {
        Class<?> node = new URLClassLoader(classes, null).loadClass("fanwire.Node");
        nodes.add((AutoCloseable) node.getMethod("open").invoke(null));
      }
      for (AutoCloseable node : nodes) {
        node.close();
      }
    }
  }

  static final class NeverCloses {
    public static void main(String[] arguments) {
      Node node = Node.open(Settings.fromEnvironment().set("min-batch", "64KiB").set("max-batch-delay", "10s"));
      Publisher out = node.publisher("t");
      out.awaitSubscribers(1, TIMEOUT);
      out.publishMore(new byte[] {7});
    }
  }

  static final class ForeignWildcard {
    public static void main(String[] arguments) {
      try (Node node = Node.open()) {
        node.subscribe("robot.>");
      }
    }
  }

  /** Runs a program in a JVM of its own, and returns what it printed. */
  private String run(Class<?> program, String... options) throws Exception {
    List<String> command = new ArrayList<>(List.of(Path.of(System.getProperty("java.home"), "bin/java").toString()));
    command.addAll(List.of(options));
    command.addAll(List.of("-cp", System.getProperty("java.class.path"), program.getName()));
    ProcessBuilder builder = new ProcessBuilder(command).redirectErrorStream(true);
    builder.environment().put("FANWIRE_DOMAIN", Long.toString(sharedDomain));
    Process process = builder.start();
    String printed = new String(process.getInputStream().readAllBytes(), StandardCharsets.UTF_8);
    assertEquals(0, process.waitFor(), printed);
    return printed;
  }

  @Test
  void aNamedLibraryServesSeveralClassLoadersWithoutATemporaryDirectory(@TempDir Path folder) throws Exception {
    Path library = folder.resolve("libfanwire.so");
    String resource = "linux-" + System.getProperty("os.arch") + "/libfanwire.so";
    try (InputStream bytes = Node.class.getResourceAsStream(resource)) {
      Files.copy(bytes, library);
    }
    run(ThreeLoaders.class, "-Dfanwire.library=" + library, "-Djava.io.tmpdir=" + folder.resolve("absent"));
    try (Stream<Path> left = Files.list(folder)) {
      assertEquals(List.of(library), left.toList());
    }
  }

  @Test
  void whatWasPublishedLeavesBeforeTheJvmExits() throws Exception {
    Subscriber in = node("thread", "domain", Long.toString(sharedDomain)).subscribe("t");
    run(NeverCloses.class);
    List<Integer> sizes = new ArrayList<>();
    while (sizes.isEmpty()) {
      assertTrue(in.poll(message -> sizes.add(message.toByteArray().length), 1, TIMEOUT) > 0);
    }
    assertEquals(List.of(1), sizes);
  }

  @Test
  void aWildcardOfAnotherSystemIsLoggedWithWhatToWrite() throws Exception {
    String printed = run(ForeignWildcard.class);
    assertTrue(printed.contains("write \"robot.**\""), printed);
  }
}
