/**
 * Publish/subscribe messaging with no broker and no garbage. Start at {@link fanwire.Node}.
 *
 * <p>For each publishing node and topic, from a start point that the subscriber is told, every
 * message is delivered once, whole and in order, or the subscriber is told exactly which it lost.
 *
 * <p>A call that fails throws {@link fanwire.FanwireException}. A wait ends with one too, within
 * 100 ms of its thread being interrupted or its handle being closed, unless it says otherwise.
 */
package fanwire;
