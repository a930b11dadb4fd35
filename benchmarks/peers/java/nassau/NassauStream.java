import com.paritytrading.nassau.MessageListener;
import com.paritytrading.nassau.moldudp64.MoldUDP64Client;
import com.paritytrading.nassau.moldudp64.MoldUDP64DownstreamPacket;
import com.paritytrading.nassau.moldudp64.MoldUDP64MessageStore;
import com.paritytrading.nassau.moldudp64.MoldUDP64RequestServer;
import com.paritytrading.nassau.moldudp64.MoldUDP64Server;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.StandardSocketOptions;
import java.nio.ByteBuffer;
import java.nio.channels.DatagramChannel;

/**
 * A MoldUDP64 stream through Nassau, flat out. The example `stream` of fanwire-mold is its twin.
 *
 * <pre>
 * java NassauStream send GROUP:PORT IFACE_IP SERVER:PORT SHORTEST LONGEST SECONDS
 * java NassauStream recv GROUP:PORT IFACE_IP SERVER:PORT WARMUP_SECONDS spin|sleep
 * </pre>
 */
public class NassauStream {
    private static final int SOCKET_BUFFER = 4 << 20;
    /** The sender looks at the clock and for requests this seldom, so that neither slows it. */
    private static final int PACKETS_PER_LOOK = 64;
    private static final int MESSAGES_PER_LOOK = 1024;

    public static void main(String[] args) throws IOException {
        InetSocketAddress group = NassauPeer.address(args[1]);
        InetAddress local = InetAddress.getByName(args[2]);
        InetSocketAddress server = NassauPeer.address(args[3]);
        if (args[0].equals("send")) {
            var messages = new Messages(Integer.parseInt(args[4]), Integer.parseInt(args[5]));
            send(group, local, server, messages, nanos(args[6]));
        } else {
            receive(group, local, server, nanos(args[4]), args[5].equals("sleep"));
        }
    }

    /** Prints its count, and then repeats the end of session until it is killed. */
    private static void send(InetSocketAddress group, InetAddress local, InetSocketAddress requests,
            Messages messages, long duration) throws IOException {
        DatagramChannel downstream = NassauPeer.open();
        downstream.setOption(StandardSocketOptions.IP_MULTICAST_IF, NassauPeer.nic(local));
        downstream.setOption(StandardSocketOptions.SO_SNDBUF, SOCKET_BUFFER);
        downstream.bind(new InetSocketAddress(local, 0)).connect(group);
        DatagramChannel unicast = NassauPeer.open();
        unicast.bind(requests).configureBlocking(false);
        var server = new MoldUDP64Server(downstream, "STREAM");
        var requestServer = new MoldUDP64RequestServer(unicast);
        var packet = new MoldUDP64DownstreamPacket();

        for (long end = System.nanoTime() + duration; System.nanoTime() < end; ) {
            for (int n = 0; n < PACKETS_PER_LOOK; n++) {
                while (packet.remaining() >= messages.length(messages.sent + 1)) {
                    packet.put(messages.numbered(++messages.sent));
                }
                server.send(packet);
                packet.clear();
            }
            requestServer.serve(messages);
        }
        System.out.println("{\"count\": " + messages.sent + "}");
        while (true) {
            server.sendEndOfSession();
            for (long end = System.nanoTime() + nanos("0.01"); System.nanoTime() < end; ) {
                requestServer.serve(messages);
            }
        }
    }

    /** A store that costs nothing: it makes each message again from its number. */
    private static class Messages implements MoldUDP64MessageStore {
        private final ByteBuffer message;
        private final int shortest;
        long sent;

        Messages(int shortest, int longest) {
            this.message = ByteBuffer.allocateDirect(longest);
            this.shortest = shortest;
        }

        int length(long number) {
            long draw = number * number * 0x9E3779B97F4A7C15L >>> 32;
            return shortest + (int) (draw * (message.capacity() - shortest + 1) >>> 32);
        }

        ByteBuffer numbered(long number) {
            return message.clear().limit(length(number)).putLong(0, number);
        }

        @Override
        public int get(ByteBuffer reply, long first, int wanted) {
            int count = 0;
            while (count < wanted && first + count <= sent && reply.remaining() >= 2 + length(first + count)) {
                reply.putShort((short) length(first + count)).put(numbered(first + count++));
            }
            return count;
        }
    }

    private static void receive(InetSocketAddress group, InetAddress local, InetSocketAddress server,
            long warmup, boolean sleeps) throws IOException {
        // One channel for the feed and the replies, so that a packet costs one system call.
        DatagramChannel channel = NassauPeer.open();
        channel.setOption(StandardSocketOptions.SO_RCVBUF, SOCKET_BUFFER);
        channel.bind(new InetSocketAddress(group.getPort())).join(group.getAddress(), NassauPeer.nic(local));
        channel.configureBlocking(sleeps);
        var meter = new Meter(warmup);
        var status = new NassauPeer.Status();
        var client = new MoldUDP64Client(channel, server, meter, status);
        System.out.println("ready");
        while (!status.ended) {
            client.receive();
        }
        System.out.println("{\"count\": " + meter.count + ", \"per_second\": " + meter.perSecond()
                + ", \"requests\": " + status.requests + "}");
    }

    /** Checks each message's number, and times those that come after the warm-up. */
    private static class Meter implements MessageListener {
        private final long warmup;
        private long began;
        private long firstTime;
        private long firstCount;
        private long lastTime;
        private long lastCount;
        long count;

        Meter(long warmup) {
            this.warmup = warmup;
        }

        @Override
        public void message(ByteBuffer message) throws IOException {
            if (message.getLong() != ++count) {
                throw new IOException("message " + count + " has another number");
            }
            if (count % MESSAGES_PER_LOOK == 1) {
                lastTime = System.nanoTime();
                lastCount = count;
                began = count == 1 ? lastTime : began;
                if (lastTime - began <= warmup) {
                    firstTime = lastTime;
                    firstCount = count;
                }
            }
        }

        double perSecond() {
            return (lastCount - firstCount) * 1e9 / (lastTime - firstTime);
        }
    }

    private static long nanos(String seconds) {
        return (long) (Double.parseDouble(seconds) * 1e9);
    }
}
