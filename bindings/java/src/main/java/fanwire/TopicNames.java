package fanwire;

import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;

/** The topics that a subscriber has seen, found by their bytes, so that each is allocated once. */
final class TopicNames {
  /** Publishers decide how many names there are, so beyond this many bytes it starts afresh. */
  private static final int MAX_BYTES = 16 << 20;

  /** What a name takes beside its two copies: four objects and its slots. */
  private static final int OVERHEAD = 96;

  private record Name(int hash, byte[] bytes, String text) {}

  private Name[] table = new Name[16];
  private int count;
  private int size;

  String find(ByteBuffer buffer, int offset, int length) {
    int hash = 0;
    for (int i = 0; i < length; i++) {
      hash = (hash ^ buffer.get(offset + i)) * 0x01000193;
    }
    hash ^= hash >>> 16;
    for (int slot = hash & table.length - 1; table[slot] != null; slot = slot + 1 & table.length - 1) {
      if (table[slot].hash == hash && matches(table[slot].bytes, buffer, offset, length)) {
        return table[slot].text;
      }
    }
    byte[] bytes = new byte[length];
    buffer.get(offset, bytes);
    Name name = new Name(hash, bytes, new String(bytes, StandardCharsets.UTF_8));
    makeRoom();
    insert(name);
    return name.text;
  }

  private static boolean matches(byte[] known, ByteBuffer buffer, int offset, int length) {
    boolean same = known.length == length;
    for (int i = 0; same && i < length; i++) {
      same = known[i] == buffer.get(offset + i);
    }
    return same;
  }

  private void makeRoom() {
    if (count * 2 < table.length && size < MAX_BYTES) {
      return;
    }
    Name[] kept = size < MAX_BYTES ? table : new Name[0];
    table = new Name[Math.max(16, kept.length * 2)];
    count = 0;
    size = 0;
    for (Name name : kept) {
      if (name != null) {
        insert(name);
      }
    }
  }

  private void insert(Name name) {
    int slot = name.hash & table.length - 1;
    while (table[slot] != null) {
      slot = slot + 1 & table.length - 1;
    }
    table[slot] = name;
    count++;
    size += OVERHEAD + 2 * name.bytes.length;
  }
}
