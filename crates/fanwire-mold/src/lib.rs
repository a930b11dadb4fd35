//! MoldUDP64: publisher, request server and receiver.
