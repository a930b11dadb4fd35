package fanwire;

import java.time.Duration;

/**
 * How one subscribing node is faring, as its publisher sees it.
 *
 * @param id the subscribing node
 * @param address its own socket, as {@code ADDRESS:PORT}
 * @param reception how the packets reach it, in words
 * @param lagPackets the packets, sent or waiting to be, from the oldest that it has not confirmed
 * @param naks its requests for repair
 * @param naksRefused those of them that were refused, as over the budget or for packets no longer held
 * @param requestedPackets the packets that it asked for, leaving out repeated requests
 * @param repairPackets the packets sent again at its request
 * @param roundTrip the time that its requests take to be answered
 * @param heldBack the time for which packets waited for its credit
 * @param leftBehind the times that it was left behind
 */
public record SubscriberStats(
    long id, String address, String reception, long lagPackets, long naks, long naksRefused, long requestedPackets,
    long repairPackets, Duration roundTrip, Duration heldBack, long leftBehind) {}
