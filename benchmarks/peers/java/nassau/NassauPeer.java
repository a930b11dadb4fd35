import static java.nio.charset.StandardCharsets.ISO_8859_1;

import com.paritytrading.nassau.moldudp64.MoldUDP64Client;
import com.paritytrading.nassau.moldudp64.MoldUDP64ClientState;
import com.paritytrading.nassau.moldudp64.MoldUDP64ClientStatusListener;
import com.paritytrading.nassau.moldudp64.MoldUDP64DefaultMessageStore;
import com.paritytrading.nassau.moldudp64.MoldUDP64DownstreamPacket;
import com.paritytrading.nassau.moldudp64.MoldUDP64RequestServer;
import com.paritytrading.nassau.moldudp64.MoldUDP64Server;
import java.io.BufferedOutputStream;
import java.io.IOException;
import java.io.PrintStream;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.NetworkInterface;
import java.net.StandardProtocolFamily;
import java.net.StandardSocketOptions;
import java.nio.ByteBuffer;
import java.nio.channels.DatagramChannel;
import java.nio.channels.SelectionKey;
import java.nio.channels.Selector;

/**
 * An independent MoldUDP64 peer for interoperability tests. Nassau does all the protocol work.
 *
 * <pre>
 * export CLASSPATH=$(benchmarks/peers/build-nassau)
 * java NassauPeer publish GROUP:PORT IFACE_IP REQUEST_PORT SESSION COUNT
 * java NassauPeer receive GROUP:PORT IFACE_IP REQUEST_HOST:PORT
 * </pre>
 *
 * Run it inside scripts/netlab. Both modes print "ready" on stderr once their sockets are open.
 * Exit status: 0 done, 1 time-out or error, 2 bad usage.
 */
public class NassauPeer {
    private static final int MESSAGES_PER_PACKET = 10;
    private static final long BEAT_MILLIS = 100;
    private static final long HEARTBEAT_MILLIS = 1_000;
    private static final long LINGER_MILLIS = 3_000;
    private static final long TIMEOUT_MILLIS = 50_000;

    public static void main(String[] args) throws IOException {
        if (args.length == 6 && args[0].equals("publish")) {
            InetSocketAddress requests = new InetSocketAddress(args[2], Integer.parseInt(args[3]));
            publish(address(args[1]), requests, args[4], Integer.parseInt(args[5]));
        } else if (args.length == 4 && args[0].equals("receive")) {
            boolean ended = receive(address(args[1]), InetAddress.getByName(args[2]), address(args[3]));
            System.exit(ended ? 0 : 1);
        } else {
            System.err.println("usage: NassauPeer publish GROUP:PORT IFACE_IP REQUEST_PORT SESSION COUNT");
            System.err.println("       NassauPeer receive GROUP:PORT IFACE_IP REQUEST_HOST:PORT");
            System.exit(2);
        }
    }

    /**
     * Sends msg-1 to msg-COUNT, ten to a packet and about a packet a millisecond, then heartbeats
     * for 1 s, then end of session until no request has come for 3 s (50 s at most).
     */
    private static void publish(InetSocketAddress group, InetSocketAddress requests, String session,
            int count) throws IOException {
        try (DatagramChannel downstream = open();
                DatagramChannel unicast = open();
                Selector selector = Selector.open()) {
            downstream.setOption(StandardSocketOptions.IP_MULTICAST_IF, nic(requests.getAddress()));
            downstream.bind(new InetSocketAddress(requests.getAddress(), 0)).connect(group);
            unicast.bind(requests).configureBlocking(false).register(selector, SelectionKey.OP_READ);
            var server = new MoldUDP64Server(downstream, session);
            var store = new MoldUDP64DefaultMessageStore();
            var repairs = new Repairs(selector, new MoldUDP64RequestServer(unicast), store);
            var packet = new MoldUDP64DownstreamPacket();
            System.err.println("ready");

            for (int n = 1; n <= count; n++) {
                ByteBuffer message = ISO_8859_1.encode("msg-" + n);
                store.put(message.duplicate());
                packet.put(message);
                if (n % MESSAGES_PER_PACKET == 0 || n == count) {
                    server.send(packet);
                    packet.clear();
                    repairs.serveFor(1);
                }
            }
            for (long end = now() + HEARTBEAT_MILLIS; now() < end; ) {
                server.sendHeartbeat();
                repairs.serveFor(BEAT_MILLIS);
            }
            long limit = now() + TIMEOUT_MILLIS;
            for (long end = now() + LINGER_MILLIS; now() < Math.min(end, limit); ) {
                server.sendEndOfSession();
                if (repairs.serveFor(BEAT_MILLIS)) {
                    end = now() + LINGER_MILLIS;
                }
            }
        }
    }

    private record Repairs(Selector selector, MoldUDP64RequestServer server,
            MoldUDP64DefaultMessageStore store) {
        /** Answers requests for a while and tells whether there were any. */
        boolean serveFor(long millis) throws IOException {
            boolean asked = false;
            for (long end = now() + millis, left = millis; left > 0; left = end - now()) {
                if (selector.select(left) > 0) {
                    selector.selectedKeys().clear();
                    server.serve(store);
                    asked = true;
                }
            }
            return asked;
        }
    }

    /** Prints every message from sequence number 1 on; false if the session has not ended in 50 s. */
    private static boolean receive(InetSocketAddress group, InetAddress local,
            InetSocketAddress requestServer) throws IOException {
        var out = new PrintStream(new BufferedOutputStream(System.out), false, ISO_8859_1);
        var status = new Status();
        try (DatagramChannel downstream = open();
                DatagramChannel unicast = open();
                Selector selector = Selector.open()) {
            downstream.setOption(StandardSocketOptions.SO_REUSEADDR, true);
            downstream.bind(group).join(group.getAddress(), nic(local));
            unicast.bind(new InetSocketAddress(local, 0));
            downstream.configureBlocking(false).register(selector, SelectionKey.OP_READ);
            unicast.configureBlocking(false).register(selector, SelectionKey.OP_READ);
            var client = new MoldUDP64Client(downstream, unicast, requestServer,
                    message -> out.println(ISO_8859_1.decode(message)), status);
            System.err.println("ready");

            for (long end = now() + TIMEOUT_MILLIS; !status.ended && now() < end; ) {
                selector.select(BEAT_MILLIS);
                selector.selectedKeys().clear();
                client.receiveResponse();
                client.receive();
                out.flush();
            }
        }
        System.err.println((status.ended ? "end of session" : "timed out") + ", requests=" + status.requests);
        return status.ended;
    }

    static class Status implements MoldUDP64ClientStatusListener {
        boolean ended;
        int requests;

        @Override
        public void state(MoldUDP64Client client, MoldUDP64ClientState next) {}

        @Override
        public void downstream(MoldUDP64Client client, long sequence, int count) {}

        @Override
        public void request(MoldUDP64Client client, long sequence, int count) {
            requests++;
        }

        @Override
        public void endOfSession(MoldUDP64Client client) {
            ended = true;
        }
    }

    static DatagramChannel open() throws IOException {
        return DatagramChannel.open(StandardProtocolFamily.INET);
    }

    static NetworkInterface nic(InetAddress address) throws IOException {
        NetworkInterface nic = NetworkInterface.getByInetAddress(address);
        if (nic == null) {
            throw new IOException("no interface has the address " + address.getHostAddress());
        }
        return nic;
    }

    static InetSocketAddress address(String hostAndPort) {
        int colon = hostAndPort.lastIndexOf(':');
        return new InetSocketAddress(hostAndPort.substring(0, colon),
                Integer.parseInt(hostAndPort.substring(colon + 1)));
    }

    private static long now() {
        return System.nanoTime() / 1_000_000;
    }
}
