/**
 * Publish/subscribe messaging with no broker and no garbage. Start at {@link fanwire.Node}.
 *
 * <p>For each publishing node and topic, from a start point that the subscriber is told, every
 * message is delivered once, whole and in order, or the subscriber is told exactly which it lost.
 *
 * <p>A call that fails throws {@link fanwire.FanwireException}. Each names its codes, but for those
 * that any call can give: {@code CLOSED}, {@code IN_USE}, {@code FORKED}, {@code SYSTEM},
 * {@code INTERNAL}, and for a wait {@code INTERRUPTED}. A wait ends within 100 ms of its thread being
 * interrupted or its handle being closed, unless it says otherwise. A method that is "as" another throws
 * what that does. No argument may be null.
 *
 * <p>Later releases may add constants to an enum, kinds to a sealed type, and components to a record. So
 * give a switch a default, and read a record by its accessors.
 */
package fanwire;
