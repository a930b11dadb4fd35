package fanwire;

import java.io.ByteArrayOutputStream;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.function.Function;

/** Arguments and answers off the data path, in the form of crates/fanwire-ffi/src/java/packed.rs. */
final class Packed {
  private final ByteArrayOutputStream bytes = new ByteArrayOutputStream();

  Packed number(long number) {
    for (int shift = 0; shift < Long.SIZE; shift += Byte.SIZE) {
      bytes.write((int) (number >>> shift));
    }
    return this;
  }

  Packed data(byte[] data) {
    number(data.length).bytes.writeBytes(data);
    return this;
  }

  Packed text(String text) {
    return data(text.getBytes(StandardCharsets.UTF_8));
  }

  Packed texts(List<String> texts) {
    number(texts.size());
    texts.forEach(this::text);
    return this;
  }

  byte[] toBytes() {
    return bytes.toByteArray();
  }

  static final class Reader {
    private final ByteBuffer bytes;

    Reader(byte[] answer) {
      bytes = ByteBuffer.wrap(answer).order(ByteOrder.LITTLE_ENDIAN);
    }

    long number() {
      return bytes.getLong();
    }

    Duration duration() {
      return Duration.ofNanos(number());
    }

    byte[] data() {
      byte[] data = new byte[Math.toIntExact(number())];
      bytes.get(data);
      return data;
    }

    String text() {
      return new String(data(), StandardCharsets.UTF_8);
    }

    <T> List<T> list(Function<Reader, T> read) {
      List<T> items = new ArrayList<>();
      for (long left = number(); left > 0; left--) {
        items.add(read.apply(this));
      }
      return Collections.unmodifiableList(items);
    }

    List<String> texts() {
      return list(Reader::text);
    }
  }
}
