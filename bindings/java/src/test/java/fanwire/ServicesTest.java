package fanwire;

import static fanwire.FanwireException.Code.CLOSED;
import static fanwire.FanwireException.Code.NO_MEMBERS;
import static fanwire.FanwireException.Code.NO_REPLY;
import static fanwire.FanwireException.Code.NO_RESPONDERS;
import static fanwire.FanwireException.Code.TIMED_OUT;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.Future;
import org.junit.jupiter.api.Test;

final class ServicesTest extends NodeFixture {
  @BothReactors
  void aRequestIsAnsweredDroppedUnansweredOrUnheard(String reactor) throws Exception {
    Node server = node("thread");
    Node client = node(reactor);
    Responder responder = server.responder("ask.*");
    Future<Request> serving = onAnotherThread(() -> {
      Request first = responder.next(TIMEOUT).orElseThrow();
      assertFalse(first.timeLeft().isZero());
      first.reply(bytes(first.topic() + first.source() + first.data().length));
      responder.next(TIMEOUT).orElseThrow().close();
      return first;
    });
    assertTrue(client.awaitResponders("ask.me", 1, TIMEOUT));
    Reply reply = client.request("ask.me", new byte[3], TIMEOUT);
    assertEquals(server.id(), reply.source());
    assertArrayEquals(bytes("ask.me" + client.id() + 3), reply.data());
    assertFails(NO_REPLY, () -> client.request("ask.me", new byte[0], TIMEOUT));
    Request answered = serving.get();
    assertFails(CLOSED, () -> answered.reply(new byte[0]));
    assertFails(TIMED_OUT, () -> client.request("ask.me", new byte[0], Duration.ofMillis(150)));
    assertFails(NO_RESPONDERS, () -> client.request("nobody", new byte[0], TIMEOUT));
  }

  @Test
  void everyRespondersReplyComesAndAForgottenRequestIsDropped() {
    Node client = node("thread");
    List<Responder> responders = List.of(node("thread").responder("all"), node("thread").responder("all"));
    assertTrue(client.awaitResponders("all", 2, TIMEOUT));
    try (Replies replies = client.ask("all", new byte[0], TIMEOUT.multipliedBy(2))) {
      assertFalse(replies.await(Duration.ZERO));
      responders.get(0).next(TIMEOUT).orElseThrow().reply(bytes("one"));
      assertTrue(responders.get(1).next(TIMEOUT).isPresent());
      assertArrayEquals(bytes("one"), replies.next().orElseThrow().data());
      while (!replies.await(Duration.ofMillis(50))) {
        System.gc();
      }
      assertEquals(Optional.empty(), replies.next());
    }
  }

  @BothReactors
  void aMapIsImportedAndFollowed(String reactor) {
    Node founder = node("thread");
    ReplicatedMap first = founder.map("m", TIMEOUT);
    first.put("a", "1");
    ReplicatedMap second = node(reactor).map("m", TIMEOUT);
    assertTrue(second.awaitMembers(2, TIMEOUT));
    Watcher watcher = second.watch();
    assertArrayEquals(bytes("1"), next(watcher, Change.Put.class).value());
    first.put("b", "");
    first.remove("a");
    assertEquals(founder.id(), next(watcher, Change.Put.class).writer());
    assertArrayEquals(bytes("a"), next(watcher, Change.Removed.class).key());
    assertEquals(List.of(Optional.empty(), Optional.of("")), List.of(second.get("a"), second.get("b")));
    assertEquals(List.of(Map.entry("b", "")), second.textEntries());
    assertTrue(second.awaitCurrent(TIMEOUT));
    assertEquals(List.of(Status.CURRENT, 1, 2), List.of(second.status(), second.size(), second.members()));
    second.close();
    assertFails(CLOSED, second::size);
  }

  private static <T extends Change> T next(Watcher watcher, Class<T> kind) {
    Change change = watcher.next(TIMEOUT).orElseThrow();
    return change instanceof Change.StatusChanged ? next(watcher, kind) : kind.cast(change);
  }

  @Test
  void aMapWithNoMemberIsNotBegunByOneWhoOnlyJoins() {
    ReplicatedMap map = node("thread").map(Binding.of("m").joinOnly().tombstones(TIMEOUT));
    assertFails(NO_MEMBERS, () -> map.awaitCurrent(TIMEOUT));
  }

  @BothReactors
  void viewsNameATopicsMembers(String reactor) {
    Node publishing = node("thread");
    Node subscribing = node("thread");
    publishing.publisher("t");
    subscribing.subscribe("*");
    Views views = node(reactor).watch("t");
    View view;
    do {
      view = views.next(TIMEOUT).orElseThrow();
    } while (view.publishers().isEmpty() || view.subscribers().isEmpty());
    assertEquals(new View(view.number(), List.of(publishing.id()), List.of(subscribing.id()), false), view);
  }
}
