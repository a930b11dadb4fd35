package fanwire;

/**
 * What one responder answered.
 *
 * @param source the responder's node
 * @param data the bytes that it replied with
 */
public record Reply(long source, byte[] data) {}
