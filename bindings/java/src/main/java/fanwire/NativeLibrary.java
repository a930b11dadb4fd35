package fanwire;

import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Locale;

/** Loads the native library from the jar, or from where {@code -Dfanwire.library} says. */
final class NativeLibrary {
  private static final String PROPERTY = "fanwire.library";

  private NativeLibrary() {}

  static void load() {
    String given = System.getProperty(PROPERTY);
    if (given != null) {
      loadNamed(Path.of(given).toAbsolutePath());
      return;
    }
    String platform =
        System.getProperty("os.name").toLowerCase(Locale.ROOT) + "-" + System.getProperty("os.arch");
    try (InputStream library = NativeLibrary.class.getResourceAsStream(platform + "/libfanwire.so")) {
      if (library == null) {
        throw new IOException("this jar has none for " + platform + ", so build it on such a Linux host");
      }
      loadCopy(library, temporaryDirectory());
    } catch (IOException | UnsatisfiedLinkError cause) {
      String message = "could not load Fanwire's native library (" + cause + "); it is unpacked in "
          + "java.io.tmpdir, which must be writable and not noexec, unless -D" + PROPERTY + " names a copy";
      throw (UnsatisfiedLinkError) new UnsatisfiedLinkError(message).initCause(cause);
    }
  }

  /** The JVM lets only one class loader have a library's file, so each further one needs a copy. */
  private static void loadNamed(Path file) {
    try {
      System.load(file.toString());
    } catch (UnsatisfiedLinkError refusal) {
      if (!Files.isRegularFile(file)) {
        throw refusal;
      }
      UnsatisfiedLinkError failure = new UnsatisfiedLinkError("could not load the library that -D" + PROPERTY
          + " names (" + refusal.getMessage() + "); a second class loader needs a copy, so java.io.tmpdir or the "
          + "file's own directory must be writable and not noexec, or else the jar must be in a shared class loader");
      for (Path directory : List.of(temporaryDirectory(), file.getParent())) {
        try (InputStream library = Files.newInputStream(file)) {
          loadCopy(library, directory);
          return;
        } catch (IOException | UnsatisfiedLinkError cause) {
          failure.addSuppressed(cause);
        }
      }
      throw failure;
    }
  }

  private static Path temporaryDirectory() {
    return Path.of(System.getProperty("java.io.tmpdir"));
  }

  private static void loadCopy(InputStream library, Path directory) throws IOException {
    Path copy = Files.createTempFile(directory, "libfanwire", ".so");
    try {
      // Written in place, so that it keeps the permissions that shut other users out.
      try (OutputStream file = Files.newOutputStream(copy)) {
        library.transferTo(file);
      }
      System.load(copy.toAbsolutePath().toString());
    } finally {
      Files.delete(copy);
    }
  }
}
