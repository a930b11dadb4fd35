package fanwire;

import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Locale;

/** Loads the native library from the jar, or from where {@code -Dfanwire.library} says. */
final class NativeLibrary {
  private static final String PROPERTY = "fanwire.library";

  private NativeLibrary() {}

  static void load() {
    String given = System.getProperty(PROPERTY);
    if (given != null) {
      System.load(Path.of(given).toAbsolutePath().toString());
      return;
    }
    String platform =
        System.getProperty("os.name").toLowerCase(Locale.ROOT) + "-" + System.getProperty("os.arch");
    try (InputStream library = NativeLibrary.class.getResourceAsStream(platform + "/libfanwire.so")) {
      if (library == null) {
        throw new IOException("this jar has none for " + platform + ", so build it on such a Linux host");
      }
      loadCopy(library);
    } catch (IOException | UnsatisfiedLinkError cause) {
      String message = "could not load Fanwire's native library (" + cause + "); it is unpacked in "
          + "java.io.tmpdir, which must be writable and not noexec, unless -D" + PROPERTY + " names a copy";
      throw (UnsatisfiedLinkError) new UnsatisfiedLinkError(message).initCause(cause);
    }
  }

  private static void loadCopy(InputStream library) throws IOException {
    Path copy = Files.createTempFile("libfanwire", ".so");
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
