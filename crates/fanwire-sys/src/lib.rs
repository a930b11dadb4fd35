//! Fanwire's Linux layer: sockets, batching, waiting and queues.
