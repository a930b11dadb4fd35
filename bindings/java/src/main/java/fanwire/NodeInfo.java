package fanwire;

import java.util.List;

/**
 * Another node. Its texts come from the network, so escape them before showing them.
 *
 * @param id what events give as their source
 * @param address its own socket, as {@code ADDRESS:PORT}
 * @param name {@code PROGRAM@HOST}
 * @param pid its process
 * @param domain its domain; a node of another is not asked for its lists
 * @param topics what it publishes
 * @param patterns what it subscribes to
 */
public record NodeInfo(
    long id, String address, String name, long pid, long domain, List<String> topics, List<String> patterns) {}
