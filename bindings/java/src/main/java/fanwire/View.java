package fanwire;

import java.util.List;

/**
 * Who publishes a topic and who subscribes to it, at one point.
 *
 * @param number higher than that of the view before; with etcd it names the same members on every node
 * @param publishers the publishing nodes
 * @param subscribers the subscribing nodes
 * @param afterGap whether views before this one may have been missed; this one is whole all the same
 */
public record View(long number, List<Long> publishers, List<Long> subscribers, boolean afterGap) {}
